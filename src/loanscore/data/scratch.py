"""Folders for work in progress. A lock, which dies with its process, marks one as in use."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from loanscore.workspace import Workspace, locked

_held: dict[Path, BaseFileLock] = {}


def claim_scratch(workspace: Workspace) -> Path:
    """A new folder. Those that killed runs left behind are removed first."""
    with locked(workspace.scratch / "runs"):
        for leftover in workspace.scratch.glob("run-*"):
            with suppress(Timeout, FileNotFoundError):
                with FileLock(leftover / "lock", timeout=0):
                    pass
                shutil.rmtree(leftover, ignore_errors=True)
        folder = workspace.scratch.absolute() / f"run-{uuid.uuid4().hex}"
        folder.mkdir()
        _held[folder] = FileLock(folder / "lock", thread_local=False)
        _held[folder].acquire()
    return folder


def oldest_work_began(workspace: Workspace) -> datetime:
    """When the oldest command that is still running on the workspace began, or else now."""
    times = []
    with draft_folder(workspace):  # it clears away the dead, and stands for now
        for folder in workspace.scratch.glob("run-*"):
            with suppress(FileNotFoundError):
                times.append(folder.stat().st_mtime)
    return datetime.fromtimestamp(min(times), UTC)


def drop_scratch(folder: Path) -> None:
    if lock := _held.pop(folder, None):
        lock.release()
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def dropped_on_failure(folder: Path) -> Iterator[None]:
    try:
        yield
    except BaseException:
        drop_scratch(folder)
        raise


@contextmanager
def draft_folder(workspace: Workspace) -> Iterator[Path]:
    """An empty folder, which is dropped at the end unless it has been moved away."""
    scratch = claim_scratch(workspace)
    try:
        (scratch / "draft").mkdir()
        yield scratch / "draft"
    finally:
        drop_scratch(scratch)
