"""Converts agency files to checked Parquet, a block at a time."""

import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import polars as pl
import xxhash

from loanscore.data.agency.blocks import Block, read_blocks
from loanscore.data.agency.decoding import (
    FAULT,
    IMPLAUSIBLE,
    decode_originations,
    decode_performance,
)
from loanscore.data.agency.histories import spells_of
from loanscore.data.agency.parts import StoredFile, part_paths, scan_parts, write_part
from loanscore.data.agency.quarantine import count_reasons
from loanscore.data.agency.recognition import AgencyFile, recognise_source
from loanscore.data.agency.sources import Download, file_hash, open_sources
from loanscore.data.check_libraries import import_row_schemas
from loanscore.data.deliveries import SourceFile
from loanscore.parallel import ahead
from loanscore.schemas.canonical import Table, rules

WORKERS = 2
"""Each holds a block, so this bounds memory. Polars spreads their work over any further cores."""

Progress = Callable[[str, int, int], None]
"""Called with a file's name, the bytes of it that are done, and its size."""


@dataclass
class _Counts:
    rows_in: int = 0
    rows_kept: int = 0
    implausible: Counter[str] = field(default_factory=Counter)

    def add(self, other: _Counts) -> None:
        self.rows_in += other.rows_in
        self.rows_kept += other.rows_kept
        self.implausible += other.implausible


@dataclass(frozen=True)
class Converted:
    digest: str
    files: list[StoredFile]
    warnings: list[str]


def convert_download(path: Path, scratch: Path, progress: Progress | None) -> Converted:
    """Every loan file in a file on disk, each into a new folder under `scratch`."""

    def report(download: Download) -> None:
        if progress:
            progress(path.name, download.stream.tell(), download.size)

    import_row_schemas()
    digest, files, warnings = "", [], []
    for source in open_sources(path):
        if file := recognise_source(source):
            folder = scratch / f"file-{uuid.uuid4().hex}"
            files.append(_convert_file(file, folder, partial(report, source.download)))
            digest = files[-1].record.content_hash if source.is_plain else ""
        else:
            warnings.append(f"{source.name} is not a loan file, and was passed over.")
    return Converted(digest or file_hash(path), files, warnings)


def _convert_file(file: AgencyFile, folder: Path, on_block: Callable[[], None]) -> StoredFile:
    folder.mkdir()
    digest = xxhash.xxh3_128()
    counts = _Counts()

    def blocks() -> Iterator[Block]:
        # Every field of an origination row is filled and decoded, which takes more memory.
        pieces = 1 if "performance" in file.layout.holds else 4
        for block in read_blocks(file, digest.update, pieces):
            yield block
            on_block()

    convert = partial(_convert_block, folder=folder)
    for of_block in ahead(convert, blocks(), workers=WORKERS, lead=WORKERS):
        counts.add(of_block)
    reasons = count_reasons(folder)
    record = SourceFile(
        name=file.source.name,
        location=str(file.source.download.path.absolute().parent / file.source.name),
        content_hash=digest.hexdigest(),
        layout=file.layout_name,
        width=sum(name in file.layout.fields.values() for name in file.names),
        rows_in=counts.rows_in,
        rows_kept=counts.rows_kept,
        rows_quarantined=sum(reasons.values()),
        quarantine_reasons=reasons,
        implausible_monthly=counts.implausible,
        id_range=_id_range(file, folder),
    )
    return StoredFile(record, folder)


def count_implausible(notes: pl.Series) -> Counter[str]:
    return Counter(dict(notes.drop_nulls().str.split(", ").explode().value_counts().rows()))


def _convert_block(block: Block, folder: Path) -> _Counts:
    file, name = block.file, f"{block.first_line:012}"
    is_monthly = "performance" in file.layout.holds
    terms = [field for field in file.names if is_monthly and field not in rules("performance")]
    frames, ragged = block.split(leave_out=terms)
    counts = _Counts(rows_in=len(ragged) + sum(map(len, frames)))
    faults = [ragged]
    if is_monthly and frames:
        decoded = [decode_performance(text, file.layout) for text in frames]
        frames = _sound_frames(decoded, "performance", faults)
        if "origination" in file.layout.holds:
            loans, frames = _take_originations(block, frames, faults)
            write_part(loans, folder, "origination", name)
        for number, rows in enumerate(frames):
            if IMPLAUSIBLE in rows:
                counts.implausible += count_implausible(rows.drop_in_place(IMPLAUSIBLE))
            write_part(rows, folder, "performance", f"{name}-{number}")
            write_part(spells_of(rows), folder, "spells", f"{name}-{number}")
            counts.rows_kept += len(rows)
    elif frames:
        text = pl.concat(frames, how="diagonal").sort("line")
        loans = sound_rows(
            decode_originations(text, file.layout, file.names), "origination", faults
        )
        write_part(loans, folder, "origination", name)
        counts.rows_kept += len(loans)
    if any(map(len, faults)):
        faulty = pl.concat(faults).unique("line", keep="first").sort("line")
        write_part(faulty.with_columns(text=block.text(faulty["line"])), folder, "quarantine", name)
    return counts


def sound_rows(
    rows: pl.DataFrame, table: Table, faults: list[pl.DataFrame], *, any_id: bool = False
) -> pl.DataFrame:
    """The rows that were readable and pass their schema. The others are added to `faults`."""
    return _sound_frames([rows], table, faults, any_id=any_id)[0]


def _sound_frames(
    frames: list[pl.DataFrame], table: Table, faults: list[pl.DataFrame], *, any_id: bool = False
) -> list[pl.DataFrame]:
    """They are checked together, as most of a check's cost is the same for any number of rows."""
    from loanscore.schemas.rows import failed_rows

    found = [rows.select("line", reason=FAULT).drop_nulls() for rows in frames if FAULT in rows]
    frames = [rows.drop(FAULT, strict=False) for rows in frames]
    found.append(failed_rows(frames, table, any_id=any_id))
    if not any(map(len, found)):
        return frames
    faults += found
    is_faulty = pl.col("line").is_in(pl.concat(found)["line"].implode())
    return [rows.filter(~is_faulty) for rows in frames]


def _take_originations(
    block: Block, frames: list[pl.DataFrame], faults: list[pl.DataFrame]
) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """Each loan's terms, from its earliest sound row in each frame, and the rows that remain."""

    def loans_on(chosen: pl.DataFrame) -> pl.DataFrame:
        file, fields = block.file, block.fields(chosen["line"])
        loans = sound_rows(
            decode_originations(fields, file.layout, file.names), "origination", faults
        )
        return loans.join(chosen.drop("loan_id"), on="line", maintain_order="left")

    keys = [rows.select("line", "loan_id", "month", frame=n) for n, rows in enumerate(frames)]
    is_earliest = pl.col("month") == pl.col("month").min().over("loan_id")
    earliest = pl.concat(rows.filter(is_earliest) for rows in keys)
    loans = loans_on(earliest)
    if len(loans) < len(earliest):
        troubled = pl.concat(keys).join(loans, on=["loan_id", "frame"], how="anti")
        loans = pl.concat([loans, loans_on(troubled)]).sort("line")
        faulty = pl.concat(faults)
        frames = [
            rows.join(faulty, on="line", how="anti", maintain_order="left") for rows in frames
        ]
    return loans.drop("frame"), frames


def _id_range(file: AgencyFile, folder: Path) -> tuple[str, str] | None:
    """Lets pairing pass over most stored files without opening them."""
    if "origination" not in file.layout.holds:
        return None
    ids = scan_parts(part_paths(folder, "origination"), "origination")
    low, high = ids.select(low=pl.min("loan_id"), high=pl.max("loan_id")).collect().row(0)
    return (low, high) if low else None
