"""Arguments that commands share, and the checks on them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loanscore.errors import InputError

if TYPE_CHECKING:
    from loanscore.conf.settings import Settings

DEFAULT_WORKSPACE = Path("loanscore-workspace")

WorkspaceDir = Annotated[
    Path,
    typer.Option(
        "--workspace",
        "-w",
        envvar="LOANSCORE_WORKSPACE",
        metavar="DIR",
        help="Where data, models and reports are kept.",
    ),
]
Config = Annotated[
    Path | None, typer.Option("--config", "-c", metavar="FILE.toml", help="Settings.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Paths = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[PATH]...", help="Files, folders or zips. Without any, the workspace's loans."
    ),
]
Model = Annotated[
    str | None,
    typer.Option(metavar="FILE|ID", help="A model file or id. The champion if not given."),
]
Out = Annotated[
    Path, typer.Option("--out", "-o", metavar="FILE", help="A .csv, .parquet or .xlsx file.")
]
Vintages = Annotated[str | None, typer.Option(help="As in 2005, 2005..2006Q2 or 2003,2005.")]
Days = Annotated[int | None, typer.Option(help="Days past due at which a loan is bad (60).")]
Window = Annotated[int | None, typer.Option(help="Months within which that counts (48).")]
Target = Annotated[str | None, typer.Option(metavar="COLUMN", help="A table's outcome column.")]
BadValues = Annotated[
    list[str] | None, typer.Option("--bad-value", help="A value of the target that means bad.")
]
IdColumn = Annotated[str | None, typer.Option("--id", metavar="COLUMN", help="A table's loan id.")]
DateColumn = Annotated[
    str | None, typer.Option("--date", metavar="COLUMN", help="A table's origination date.")
]
Weight = Annotated[
    str | None, typer.Option("--weight", "--weights", metavar="COLUMN", help="A table's weights.")
]
WeightKind = Annotated[
    str | None, typer.Option(help="sampling (the default), frequency or amount.")
]
Group = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Groups to compare outcomes across.")
]
MacroPaths = Annotated[
    list[Path] | None,
    typer.Option("--macro", metavar="PATH", help="A macro file or a folder of them. Repeatable."),
]


def macro_paths(paths: Sequence[Path] | None) -> dict[str, list[str] | None]:
    """The option, as a change to the [macro] settings."""
    return {"paths": [str(path) for path in existing(paths)] or None}


def existing(paths: Sequence[Path] | None) -> list[Path]:
    """Checked before anything slow starts."""
    for path in paths or ():
        if not path.exists():
            raise InputError(f"{path} does not exist.")
    return [path.absolute() for path in paths or ()]


def lenders_table(paths: Sequence[Path], settings: "Settings") -> Path | None:
    """The path, if it is one file, and neither an agency's nor a part of the lender's book."""
    from loanscore.data.book.mapping import is_book_file
    from loanscore.scorecard.scoring import is_agency_path

    if len(paths) != 1 or not paths[0].is_file() or is_agency_path(paths[0]):
        return None
    return paths[0] if settings.table.target or not is_book_file(paths[0], settings) else None


def safe_output(out: Path, workspace: Path, inputs: Sequence[Path | None]) -> Path:
    """An output may replace an earlier output, but never an input or the workspace's own files."""
    from loanscore.workspace import Workspace

    target, stored = out.resolve(), Workspace(workspace.resolve())
    for path in filter(None, inputs):
        if target == path.resolve() or (target.exists() and target.is_relative_to(path.resolve())):
            raise InputError(f"{out} is one of the inputs. Choose another name for the output.")
    if target.is_relative_to(stored.models) or target.is_relative_to(stored.lake):
        raise InputError(f"{out} is among the workspace's own files. Choose another place.")
    return out
