"""Where things are stored: atomic writes, locks and format versions."""

import errno
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from filelock import FileLock
from pydantic import BaseModel, ConfigDict

from loanscore.errors import GateError, InputError, StoredFileError

FORMAT_VERSION = 1
_NEARLY_FULL_BYTES = 1 << 20
_CLAIM = ".loanscore-part"


class Claim:
    """A new folder for work in progress. A lock, which dies with its process, marks it as in use.

    Making one removes those that killed processes left in the same place.
    """

    def __init__(self, parent: Path) -> None:
        parent.mkdir(parents=True, exist_ok=True)
        for lock in parent.glob(f"{_CLAIM}-*.lock"):
            with suppress(OSError):  # it is in use, or another user's
                with FileLock(lock, timeout=0):
                    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
                lock.unlink()
        self.folder = parent.absolute() / f"{_CLAIM}-{time.time_ns()}-{uuid.uuid4().hex[:12]}"
        self._lock = FileLock(f"{self.folder}.lock", thread_local=False)
        self._lock.acquire()
        self.folder.mkdir()

    def drop(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self._lock.release()
        Path(self._lock.lock_file).unlink(missing_ok=True)

    @staticmethod
    def times_made(parent: Path) -> list[float]:
        return [int(lock.name.split("-")[-2]) / 1e9 for lock in parent.glob(f"{_CLAIM}-*.lock")]


@contextmanager
def naming_full_disk(folder: Path) -> Iterator[None]:
    """Polars and Prefect's server can meet a full disk and not say so. Look before clearing up."""
    try:
        yield
    except InputError, GateError, OSError:
        raise
    except Exception as error:
        if folder.exists() and shutil.disk_usage(folder).free < _NEARLY_FULL_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
        raise


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    try:
        claim = Claim(path.parent)
        try:
            with naming_full_disk(claim.folder):
                yield claim.folder / path.name
            commit(claim.folder / path.name, path)
        finally:
            claim.drop()
    except OSError as error:
        if _CLAIM in str(error.filename):
            error.filename = str(path)  # the name that the user knows
        raise


def commit(draft: Path, target: Path) -> Path:
    """Put a finished file or folder in its place with one rename, which a power cut cannot undo."""
    for path in [*draft.rglob("*"), draft]:
        _flush(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(target)
    _flush(target.parent)
    return target


def commit_once(draft: Path, target: Path) -> Path:
    """For a folder named after its contents: one that is there already stays as it is."""
    try:
        return commit(draft, target)
    except OSError:
        if not (draft.is_dir() and target.is_dir()):
            raise
        return target


def _flush(path: Path) -> None:
    if path.is_file():
        with path.open("rb+") as written:
            os.fsync(written.fileno())
        return
    with suppress(OSError):  # Windows and some shares cannot flush a folder
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_text(path: Path, text: str) -> Path:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return path


@contextmanager
def locked(path: Path, timeout: float = -1) -> Iterator[None]:
    """Hold a lock beside `path`. The system releases it if the process dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock"), timeout=timeout):
        yield


class Record(BaseModel):
    """A JSON file that carries its format version and is always replaced whole."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote. A damaged file, or one of a newer format, is refused."""
        try:
            content = json.loads(Path(path).read_bytes())
            version = content["format_version"]
            if version > FORMAT_VERSION:
                raise StoredFileError(
                    f"{path} has format version {version}, and this loanscore reads up to "
                    f"{FORMAT_VERSION}. Upgrade loanscore."
                )
            return cls.model_validate(content)
        except StoredFileError:
            raise
        except OSError as error:
            raise StoredFileError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise StoredFileError(
                f"{path} is damaged, or is not a loanscore {cls.__name__.lower()} file."
            ) from error

    def save(self, path: str | Path) -> Path:
        return write_text(Path(path), self._text())

    def rounded(self) -> object:
        """Its contents less the last digits, which differ from run to run in a parallel sum."""
        return json.loads(self._text(), parse_float=lambda text: f"{float(text):.9g}")

    def _text(self) -> str:
        return self.model_copy(update={"format_version": FORMAT_VERSION}).model_dump_json(indent=1)


class ModelFile(Record):
    """A model, which loans may have been priced with, and so is not lost to a slip."""

    def save(self, path: str | Path, *, overwrite: bool = False) -> Path:
        """Write it as JSON. A file that holds anything else is replaced only with `overwrite`."""
        path, text = Path(path), self._text()
        if path.is_file() and not (overwrite or _CLAIM in str(path)):
            if path.read_text("utf-8", "replace") == text:
                return path
            if path.stat().st_size:
                raise InputError(
                    f"{path} exists, and is not this model. Choose another name, or in Python "
                    "pass overwrite=True."
                )
        return write_text(path, text)


class Ledger(Record):
    """A record of what is done. Every field has a default, so an absent ledger is an empty one."""

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.load(path) if path.exists() else cls()

    @classmethod
    @contextmanager
    def update(cls, path: Path) -> Iterator[Self]:
        """Change the ledger under its lock; one swap commits the change."""
        with locked(path):
            ledger = cls.read(path)
            yield ledger
            ledger.save(path)


class FolderLedger(Ledger):
    """The ledger that says which of the folders beside it count.

    It is written before the first of them, so folders with no ledger mean that it was lost.
    """

    folder_pattern: ClassVar[str]

    @classmethod
    def read(cls, path: Path) -> Self:
        if any(path.parent.glob(cls.folder_pattern)) and not path.exists():
            raise StoredFileError(
                f"{path} is missing. Restore it from a backup, or move {path.parent} aside to "
                "start afresh."
            )
        return super().read(path)

    @classmethod
    @contextmanager
    def update(cls, path: Path) -> Iterator[Self]:
        with super().update(path) as ledger:
            if not path.exists():
                ledger.save(path)
            yield ledger


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def own_folders(self) -> tuple[Path, ...]:
        """Where nothing but loanscore's own records may go."""
        results = (self.models, self.validations, self.forecasts, self.monitoring)
        intake = (self.lake, self.quarantine, self.set_aside, self.service)
        return (*results, *intake, self.scratch, self.prefect_home)

    @property
    def lake(self) -> Path:
        return self.root / "lake"

    @property
    def quarantine(self) -> Path:
        return self.root / "quarantine"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def validations(self) -> Path:
        return self.root / "validations"

    @property
    def forecasts(self) -> Path:
        return self.root / "forecasts"

    @property
    def panels(self) -> Path:
        """The reports on panels, and on models assessed on them."""
        return self.root / "panels"

    @property
    def monitoring(self) -> Path:
        return self.root / "monitoring"

    @property
    def inbox(self) -> Path:
        return self.root / "inbox"

    @property
    def set_aside(self) -> Path:
        """Files from the inbox that could not be used, each with its reason."""
        return self.root / "set-aside"

    @property
    def service(self) -> Path:
        """The ledgers of the inbox and of alerts, and the server's address and password."""
        return self.root / "service"

    @property
    def scratch(self) -> Path:
        """Work in progress. On the workspace's own disk, so that a rename can commit it."""
        return self.root / ".scratch"

    @property
    def prefect_home(self) -> Path:
        return self.root / ".prefect"
