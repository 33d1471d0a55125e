"""Times ingest against DuckDB's unchecked conversion to Parquet, from text and from a zip.

    uv run python benchmarks/ingest.py --loans 400000

Each run is a process of its own, so imports count. DuckDB is given the column types.
"""

import argparse
import os
import subprocess
import tempfile
import zipfile
from pathlib import Path

from processes import measure, step

DUCKDB_TYPES = {
    "text": "VARCHAR",
    "category": "VARCHAR",
    "integer": "INTEGER",
    "decimal": "DOUBLE",
    "month": "INTEGER",
}


def run_loanscore(source: Path, target: Path) -> None:
    from loanscore.data.ingest import ingest
    from loanscore.workspace import Workspace

    ingest([source], Workspace(target))


def run_duckdb(source: Path, target: Path, types: list[str]) -> None:
    """`types` has the columns of the origination file and of the performance file."""
    import duckdb

    if source.suffix == ".zip":
        with zipfile.ZipFile(source) as archive:
            archive.extractall(target)
        source = target
    by_size = sorted(source.glob("*.txt"), key=lambda path: path.stat().st_size)
    duckdb.sql("SET enable_progress_bar = false")
    for path, names in zip(by_size, types, strict=True):
        columns = {f"c{number}": name for number, name in enumerate(names.split(","))}
        duckdb.sql(
            f"COPY (FROM read_csv('{path}', delim='|', quote='', header=false, auto_detect=false,"
            f" columns={columns})) TO '{target / path.stem}.parquet' (COMPRESSION zstd)"
        )


def prepare(folder: Path, loans: int) -> None:
    from loanscore.data.simulator import simulate

    (packed,) = simulate(folder / "zip", vintages=["2005Q1"], loans_per_vintage=loans)
    with zipfile.ZipFile(packed) as archive:
        archive.extractall(folder / "text")


def print_duckdb_types(text: Path) -> None:
    from loanscore.data.agency.recognition import recognise_source
    from loanscore.data.agency.sources import open_sources
    from loanscore.schemas.canonical import rules

    for path in sorted(text.glob("*.txt"), key=lambda path: path.stat().st_size):
        for file in filter(None, map(recognise_source, open_sources(path))):
            known = rules("origination") | rules("performance")
            # These two mix letters with numbers.
            mixed = ("months_delinquent", "sale_proceeds_usd")
            kinds = ["text" if name in mixed else known[name].kind for name in file.names]
            print(",".join(DUCKDB_TYPES[kind] for kind in kinds))


def converting(tool: str, source: Path, types: list[str]) -> tuple[float, float, float]:
    with tempfile.TemporaryDirectory(dir=source.parent) as target:
        return measure(tool, source, target, *types)


def compare(folder: Path, loans: int, repeats: int) -> None:
    text = folder / "text"
    if not text.exists():
        subprocess.run(step("prepare", folder, loans), check=True)
    types = subprocess.check_output(step("types", text), text=True).split()
    megabytes = sum(path.stat().st_size for path in text.iterdir()) / 1e6
    print(f"{megabytes:,.0f} MB of text, {os.cpu_count()} cores, best of {repeats}\n")
    print("| From | Tool | Wall s | CPU s | Peak MB | Speed against DuckDB |\n" + "|---" * 6 + "|")
    for name, source in (("text", text), ("zip", next((folder / "zip").glob("*.zip")))):
        best = {
            tool: min(converting(tool, source, types) for _ in range(repeats))
            for tool in ("DuckDB", "loanscore")
        }
        for tool, (wall, cpu, peak) in best.items():
            ratio = best["DuckDB"][0] / wall
            print(f"| {name} | {tool} | {wall:.1f} | {cpu:.1f} | {peak:,.0f} | {ratio:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loans", type=int, default=400_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--folder", type=Path, help="keep the simulated files here, and reuse them")
    parser.add_argument("--step", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    match options.step:
        case ["prepare", folder, loans]:
            prepare(Path(folder), int(loans))
        case ["types", text]:
            print_duckdb_types(Path(text))
        case ["loanscore", source, target, *_]:
            run_loanscore(Path(source), Path(target))
        case ["DuckDB", source, target, *types]:
            run_duckdb(Path(source), Path(target), types)
        case _:
            with tempfile.TemporaryDirectory() as scratch:
                compare(options.folder or Path(scratch), options.loans, options.repeats)


if __name__ == "__main__":
    main()
