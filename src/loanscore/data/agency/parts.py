"""How one text file is stored: a folder for each table, holding Parquet parts."""

import os
import shutil
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Literal

import polars as pl

from loanscore.data.agency.decoding import IMPLAUSIBLE
from loanscore.data.deliveries import Delivery, SourceFile
from loanscore.schemas.canonical import schema

PartKind = Literal["origination", "performance", "spells", "quarantine"]
LOANS_FILE = "loans.parquet"
"""Lies in a delivery's folder, beside the folders of its files."""
PAGE_ROWS = 1 << 16


@dataclass(frozen=True)
class StoredFile:
    record: SourceFile
    folder: Path

    def scan(self, kind: PartKind) -> pl.LazyFrame:
        return scan_parts(part_paths(self.folder, kind), kind)

    def loan_ids(self, kind: PartKind) -> pl.Series:
        return self.scan(kind).select(pl.col("loan_id").unique()).collect().to_series()

    def linked_into(self, delivery: Path) -> StoredFile:
        """The same parts in another delivery's folder, with a record of their own."""
        folder = delivery / self.record.content_hash
        shutil.copytree(self.folder, folder, copy_function=_link_or_copy)
        return StoredFile(self.record.model_copy(deep=True), folder)


def _link_or_copy(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def stored_files(delivery: Delivery, root: Path) -> list[StoredFile]:
    """`root` is the lake, or the scratch folder of a delivery that is not committed yet."""
    return [StoredFile(r, root / delivery.folder / r.content_hash) for r in delivery.sources]


def stored_loans(delivery: Delivery, root: Path) -> pl.LazyFrame:
    path = root / delivery.folder / LOANS_FILE
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def stored_performance(delivery: Delivery, root: Path) -> pl.LazyFrame:
    return pl.concat(f.scan("performance") for f in stored_files(delivery, root)).drop("line")


class MonthlyRows:
    """A delivery's monthly rows by number. A slice of `stored_performance` reads all before it."""

    def __init__(self, delivery: Delivery, root: Path) -> None:
        from pyarrow import parquet

        folders = (file.folder for file in stored_files(delivery, root))
        self._paths = [path for folder in folders for path in part_paths(folder, "performance")]
        self._starts = [0, *accumulate(parquet.read_metadata(p).num_rows for p in self._paths)]

    def read(self, columns: Iterable[str], first: int, end: int) -> pl.DataFrame:
        low, high = bisect_right(self._starts, first) - 1, bisect_left(self._starts, end)
        rows = scan_parts(self._paths[low:high], "performance").select(columns)
        return rows.collect(engine="in-memory").slice(first - self._starts[low], end - first)


def part_schema(kind: PartKind) -> dict[str, pl.DataType]:
    line: dict[str, pl.DataType] = {"line": pl.Int64()}
    match kind:
        case "origination":
            return line | schema(kind) | {"month": pl.Date(), IMPLAUSIBLE: pl.String()}
        case "performance":
            return line | schema(kind)
        case "spells":
            return schema("performance") | {"first_month": pl.Date(), "months": pl.Int32()}
        case "quarantine":
            return line | {"reason": pl.String(), "text": pl.String()}


def part_paths(folder: Path, kind: PartKind) -> list[Path]:
    return sorted((folder / kind).glob("*.parquet"))


def scan_parts(paths: Iterable[Path], kind: PartKind) -> pl.LazyFrame:
    """A part leaves out the columns that are empty in it."""
    if not (paths := list(paths)):
        return pl.LazyFrame(schema=part_schema(kind))
    return pl.scan_parquet(
        paths,
        schema=part_schema(kind),
        missing_columns="insert",
        glob=False,
        hive_partitioning=False,
    )


def write_part(rows: pl.DataFrame, folder: Path, kind: PartKind, name: str) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    path = folder / kind / f"{name}.parquet"
    path.unlink(missing_ok=True)  # it may be a link to a part in the lake
    if rows.is_empty():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    filled = pl.DataFrame([column for column in rows if column.null_count() < len(rows)])
    table = filled.to_arrow(compat_level=pl.CompatLevel.newest())
    # Each choice saves time. LZ4 shrinks repeated values as well as a dictionary does.
    fields = [field.with_nullable(table[field.name].null_count > 0) for field in table.schema]
    parquet.write_table(
        pa.table(table.columns, schema=pa.schema(fields)),
        path,
        row_group_size=len(rows),
        compression="lz4",
        use_dictionary=False,
        column_encoding={"line": "DELTA_BINARY_PACKED"},
        max_rows_per_page=PAGE_ROWS,
        write_batch_size=PAGE_ROWS,
        write_statistics=["loan_id"] if kind == "spells" else False,
        store_schema=False,
    )
