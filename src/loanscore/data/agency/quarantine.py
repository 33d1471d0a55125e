"""The rows that were set aside, each with its file, line and reason."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from loanscore.data.agency.parts import StoredFile, part_paths, scan_parts
from loanscore.workspace import atomic_path


def count_reasons(folder: Path) -> dict[str, int]:
    """The commonest reason comes first."""
    rows = scan_parts(part_paths(folder, "quarantine"), "quarantine")
    counts = rows.group_by("reason").len().sort("len", "reason", descending=[True, False])
    return dict(counts.collect().rows())


def write_quarantine(files: Iterable[StoredFile], path: Path) -> None:
    rows = pl.concat(
        file.scan("quarantine").select(pl.lit(file.record.name).alias("file"), pl.all())
        for file in files
    )
    # A spreadsheet would run such text as a formula.
    inert = pl.col("file", "text").str.replace(r"^([=+\-@\t])", "'$1")
    with atomic_path(path) as scratch:
        rows.with_columns(inert).sink_csv(scratch)
