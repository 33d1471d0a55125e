"""Raw loan files to the lake, in three stages: stage, check the gates, commit."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from loanscore.conf.data import GateSettings, LabelSettings
from loanscore.conf.settings import Settings
from loanscore.data.agency.assembly import assemble_delivery
from loanscore.data.agency.conversion import convert_file
from loanscore.data.agency.pairing import Pair, pair_files
from loanscore.data.agency.parts import StoredFile, stored_files
from loanscore.data.agency.recognition import recognise_source
from loanscore.data.agency.sources import Download, Source, file_hash, files_under, open_sources
from loanscore.data.book.mapping import book_table
from loanscore.data.book.staging import stage_book
from loanscore.data.check_libraries import importing_meanwhile
from loanscore.data.deliveries import Delivery, IngestResult, Staging
from loanscore.data.gates import check_gates
from loanscore.data.lake import LakeLedger, commit_deliveries, read_ledger
from loanscore.data.scratch import claim_scratch, dropped_on_failure
from loanscore.errors import InputError
from loanscore.workspace import Workspace

Progress = Callable[[str, int, int], None]
"""Called with a file's name, the bytes of it that are done, and its size."""
Converted = Iterator[tuple[StoredFile, Source]]


def ingest(
    paths: Sequence[Path],
    workspace: Workspace,
    gates: GateSettings | None = None,
    label: LabelSettings | None = None,
    progress: Progress | None = None,
    reading: Settings | None = None,
) -> IngestResult:
    staging = stage_deliveries(paths, workspace, progress, reading)
    staging = check_gates(staging, workspace, gates or GateSettings())
    return commit_deliveries(staging, workspace, label or LabelSettings())


def stage_deliveries(
    paths: Sequence[Path],
    workspace: Workspace,
    progress: Progress | None = None,
    reading: Settings | None = None,
) -> Staging:
    """Convert the files that are new to Parquet in the workspace's scratch, and pair them.

    `reading` is needed only for a lender's book, whose mapping it holds.
    """
    reading, progress = reading or Settings(), progress or (lambda *_: None)
    found = {
        path: files_under(path, skip=workspace.root, with_workbooks=reading.book.is_mapped)
        for path in paths
    }
    tables = {
        f: table for files in found.values() for f in files if (table := book_table(f, reading))
    }
    ledger = read_ledger(workspace)
    staging = Staging(folder=claim_scratch(workspace), deliveries=[], downloads={}, warnings=[])
    new: dict[str, StoredFile] = {}
    with importing_meanwhile() as start_imports, dropped_on_failure(staging.folder):

        def convert(file: Path) -> Converted:
            start_imports()
            return _convert(file, staging, progress)

        for path, files in found.items():
            if not sum(f in tables or _stage(f, staging, ledger, new, convert) for f in files):
                raise InputError(
                    f"{path} holds no loan file of Freddie Mac or Fannie Mae. A lender's own "
                    "tables need the [book] settings."
                )
        given = {content for contents in staging.downloads.values() for content in contents}
        stored = [
            _stored_pair(delivery, workspace)
            for delivery in ledger.deliveries
            if not delivery.revision
        ]
        staging.deliveries = [
            assemble_delivery(pair, staging.folder, staging.warnings)
            for pair in pair_files(list(new.values()), stored, given)
        ]
        if tables:
            stage_book(tables, staging, ledger, workspace.lake, reading, progress)
    return staging


def _stage(
    path: Path,
    staging: Staging,
    ledger: LakeLedger,
    new: dict[str, StoredFile],
    convert: Callable[[Path], Converted],
) -> int:
    """Add the file's unseen texts to `new`, by hash. Returns how many it holds, seen or not."""
    size = path.stat().st_size
    digest = file_hash(path) if size in (*ledger.download_sizes, *staging.download_sizes) else ""
    contents = ledger.downloads.get(digest) or staging.downloads.get(digest) or []
    if not contents:
        for file, source in convert(path):
            contents.append(file.record.content_hash)
            if source.is_plain:
                digest = file.record.content_hash
            if not ledger.has_seen(file.record.content_hash):
                new.setdefault(file.record.content_hash, file)
    if contents:
        staging.downloads[digest or file_hash(path)] = contents
        staging.download_sizes.append(size)
    return len(contents)


def _convert(path: Path, staging: Staging, progress: Progress) -> Converted:
    def report(download: Download) -> None:
        progress(path.name, download.stream.tell(), download.size)

    for source in open_sources(path):
        if file := recognise_source(source):
            folder = staging.folder / f"file-{uuid.uuid4().hex}"
            yield convert_file(file, folder, partial(report, source.download)), source
        else:
            staging.warnings.append(f"{source.name} is not a loan file, and was passed over.")
    progress(path.name, path.stat().st_size, path.stat().st_size)


def _stored_pair(delivery: Delivery, workspace: Workspace) -> Pair:
    files = stored_files(delivery, workspace.lake)
    return Pair(
        originations=[file for file in files if file.record.holds("origination")],
        histories=[file for file in files if file.record.holds("performance")],
    )
