"""Reads the book's files that are new, and stages the book as it would be with them."""

from collections.abc import Callable, Mapping
from pathlib import Path

from loanscore.conf.settings import Settings
from loanscore.data.agency.parts import StoredFile, stored_files
from loanscore.data.agency.sources import file_hash
from loanscore.data.book.assembly import assemble_book, reach_of
from loanscore.data.book.mapping import is_outdated
from loanscore.data.book.reading import convert_table, month_in_name
from loanscore.data.deliveries import Staging
from loanscore.data.lake import LakeLedger
from loanscore.schemas.canonical import Table


def stage_book(
    tables: Mapping[Path, Table],
    staging: Staging,
    ledger: LakeLedger,
    lake: Path,
    settings: Settings,
    progress: Callable[[str, int, int], None],
) -> None:
    book, base = settings.book, ledger.book
    kept = {f.record.content_hash: f for f in stored_files(base, lake)} if base else {}
    new: list[StoredFile] = []
    for path, table in tables.items():
        # Two months' files may be alike in all but their names.
        digest = file_hash(path) + month_in_name(path, book, table)
        if digest in staging.downloads:
            continue
        (seen,) = ledger.downloads.get(digest, [""])
        if seen and not (seen in kept and is_outdated(kept[seen].record, book)):
            staging.downloads[digest] = [seen]
            continue
        progress(path.name, 0, path.stat().st_size)
        file = convert_table(path, table, digest, settings, staging.folder)
        staging.downloads[digest] = [file.record.content_hash]
        if seen:
            kept[seen] = file  # it keeps its place in the order of arrival
        new.append(file)
    months = [file.record.month for file in kept.values() if file.record.month]
    if new or (base and reach_of(months, book)[0] != base.cutoff):
        files = [*kept.values(), *(file for file in new if file not in kept.values())]
        staging.deliveries.append(
            assemble_book(files, new, base, book, staging.folder, staging.warnings)
        )
