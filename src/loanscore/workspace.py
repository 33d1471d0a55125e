"""Where things are stored: atomic writes, locks and format versions."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from loanscore.errors import InputError

FORMAT_VERSION = 1


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> Path:
    with atomic_path(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    return path


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock beside `path`. The system releases it if the process dies."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield


class Record(BaseModel):
    """A JSON file that carries its format version and is always replaced whole."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            content = json.loads(Path(path).read_bytes())
            version = content["format_version"]
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, and this loanscore reads up to "
                    f"{FORMAT_VERSION}. Upgrade loanscore."
                )
            return cls.model_validate(content)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError, ValidationError) as error:
            raise InputError(
                f"{path} is damaged, or is not a loanscore {cls.__name__.lower()} file."
            ) from error

    def save(self, path: str | Path) -> Path:
        return write_text(Path(path), self.model_dump_json(indent=1))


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


@dataclass(frozen=True)
class Workspace:
    root: Path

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
