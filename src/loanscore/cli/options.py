"""Arguments that commands share, and the one way in which options become settings."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loanscore.cli.slips import path_hint, suggesting_workspaces
from loanscore.errors import InputError

if TYPE_CHECKING:
    from loanscore.conf.settings import Settings

DEFAULT_WORKSPACE = Path("loanscore-workspace")
DEFAULT_SETTINGS = Path("loanscore.toml")


def setting(
    key: str, metavar: str | None, help: str, *names: str, parse: Callable[[Any], Any] | None = None
) -> Any:
    """An option that overrides the setting `key`. A command gets it through `settings_of`."""

    def note(context: typer.Context, option: typer.CallbackParam, value: Any) -> Any:
        if value is not None and value is not False and value not in ([], ()):
            overrides(context)[key] = parse(value) if parse else value
            _flags(context)[key] = option.opts[0]
        return value

    return typer.Option(*names, metavar=metavar, help=f"{help}  [{key}]", callback=note)


def overrides(context: typer.Context) -> dict[str, Any]:
    """What the options that were given say, by `section.key`."""
    return context.meta.setdefault("loanscore.overrides", {})


def _flags(context: typer.Context) -> dict[str, str]:
    """The names of those options, by the same keys."""
    return context.meta.setdefault("loanscore.flags", {})


def settings_of(context: typer.Context, *, on_later_loans: bool = False) -> Settings:
    """The file's settings, overridden. Its vintages are for building, not for later loans."""
    from loanscore.conf.settings import load_settings

    settings = load_settings(context.params["config"])
    if not context.params["config"] and _says_something(DEFAULT_SETTINGS):
        logging.getLogger("loanscore").warning(
            "%s is not read unless you give -c %s.", DEFAULT_SETTINGS, DEFAULT_SETTINGS
        )
    if on_later_loans:
        settings = settings.model_copy(update={"sample": type(settings.sample)()})
    sections: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in overrides(context).items():
        section, name = key.split(".")
        sections[section][name] = value
    try:
        return settings.changed(**sections) if sections else settings
    except InputError as error:
        for key, flag in _flags(context).items():
            if (cause := str(error).removeprefix(f"The options: {key}:")) != str(error):
                raise InputError(f"{flag} ({key}):{cause}") from error
        raise


def _says_something(file: Path) -> bool:
    from loanscore.conf.settings import load_settings

    with suppress(InputError):
        return file.is_file() and load_settings(file).model_dump() != load_settings().model_dump()
    return True


def refuse_idle_options(context: typer.Context, table: Path | None) -> None:
    """Options for the other kind of loans would do nothing. A settings file may serve both."""
    for key, flag in _flags(context).items():
        if table and key.startswith("label."):
            raise InputError(
                f"{flag} is for payment histories. The outcomes of {table.name} are those in its "
                "target column."
            )
        is_own_label = key == "table.target" and overrides(context)[key] == "is_bad"
        if not table and key.startswith("table.") and not is_own_label:
            raise InputError(
                f"{flag} is for one table of your own, and not for payment histories. "
                "`loanscore label` makes a table of those."
            )


def listed(given: Iterable[str] | None) -> list[str]:
    """An option may be repeated, or hold several names with commas between them."""
    return [name.strip() for text in given or () for name in text.split(",") if name.strip()]


def numbers_by_name(given: Iterable[str] | None) -> dict[str, float]:
    try:
        pairs = [part.rsplit("=", 1) for part in listed(given)]
        return {name.strip(): float(number) for name, number in pairs}
    except ValueError as error:
        raise InputError(f"Write NAME=NUMBER, not {','.join(given or ())!r}.") from error


def existing(paths: Sequence[Path | str] | None) -> list[Path]:
    """Checked before anything slow starts."""
    for path in paths or ():
        if not Path(path).exists():
            raise InputError(f"{path} does not exist.{path_hint(Path(path))}")
        if Path(path).suffix == ".toml":
            raise InputError(f"{path} is a file of settings, which goes after -c.")
    return [Path(path).absolute() for path in paths or ()]


def loan_paths(paths: Sequence[Path] | None, workspace: Path) -> list[Path]:
    """For a command that takes the workspace's loans if it is given no others."""
    if not paths:
        from loanscore.data.lake import choose_deliveries
        from loanscore.workspace import Workspace

        with suggesting_workspaces(workspace):
            choose_deliveries(Workspace(workspace), None)
    return existing(paths)


def model_file(workspace: Path, model: str | None) -> Path:
    """`model` is a file, a model's folder, an id or "champion"."""
    from loanscore.scorecard.registry import ModelFolder, model_path
    from loanscore.workspace import Workspace

    if model and (inside := ModelFolder(Path(model)).model).is_file():
        return inside.absolute()
    with suggesting_workspaces(workspace):
        file = model_path(Workspace(workspace), None if model == "champion" else model)
    return existing([file])[0]


def lenders_table(paths: Sequence[Path], settings: Settings) -> Path | None:
    """The path, if it is one file, and neither an agency's nor a part of the lender's book."""
    from loanscore.data.book.mapping import is_book_file
    from loanscore.scorecard.inputs import is_agency_path

    if len(paths) != 1 or not paths[0].is_file() or is_agency_path(paths[0]):
        return None
    return paths[0] if settings.table.target or not is_book_file(paths[0], settings) else None


def workspace_option(help: str, envvar: str | None = None) -> Any:
    return typer.Option(
        "--workspace", "-w", metavar="DIR", help=help, envvar=envvar, file_okay=False
    )


def out_option(metavar: str, help: str) -> Any:
    return typer.Option("--out", "-o", metavar=metavar, help=help)


def column(key: str, help: str, *names: str) -> Any:
    return setting(f"table.{key}", "COLUMN", help, *names)


WorkspaceDir = Annotated[
    Path, workspace_option("Where data, models and reports are kept.", "LOANSCORE_WORKSPACE")
]
Config = Annotated[
    Path | None,
    typer.Option(
        "--config", "-c", metavar="FILE.toml",
        help="Settings, as `init` writes them. An option overrides the one in its brackets.",
    ),
]  # fmt: skip
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Paths = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="PATH", help="Files, folders or zips. Without any, the workspace's loans."
    ),
]
Model = Annotated[
    str | None,
    typer.Option(metavar="FILE|ID", help="A model file or id. The champion if not given."),
]
Out = Annotated[Path, out_option("FILE", "The .csv, .parquet or .xlsx file to write.")]
Vintages = Annotated[
    str | None,
    setting(
        "sample.vintages", "VINTAGES", "Use only these, as in 2005, 2005..2006Q2 or 2003,2005."
    ),
]
Days = Annotated[
    int | None, setting("label.days", "N", "Days past due at which a loan is bad (60).")
]
Window = Annotated[
    int | None, setting("label.window_months", "MONTHS", "The age up to which it can go bad (48).")
]
Target = Annotated[str | None, column("target", "A table's outcome column.")]
BadValues = Annotated[
    list[str] | None,
    setting(
        "table.bad_values",
        "VALUE",
        "A value of the target that means bad. Repeatable.",
        "--bad-value",
    ),
]
IdColumn = Annotated[str | None, column("id", "A table's loan id.", "--id")]
DateColumn = Annotated[str | None, column("date", "A table's origination date.", "--date")]
Weight = Annotated[str | None, column("weight", "A table's weights.")]
WeightKind = Annotated[
    str | None, setting("table.weight_kind", "KIND", "sampling (the default), frequency or amount.")
]
Group = Annotated[str | None, column("group", "Groups to compare outcomes across.")]
MacroPaths = Annotated[
    list[Path] | None,
    setting(
        "macro.paths", "PATH", "A macro file or a folder of them. Repeatable.", "--macro",
        parse=lambda paths: list(map(str, existing(paths))),
    ),
]  # fmt: skip
