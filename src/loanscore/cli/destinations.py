"""What `--out` may replace: an earlier output of the same kind, and nothing else."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from loanscore.errors import InputError

if TYPE_CHECKING:
    from loanscore.conf.settings import Settings


def safe_output(
    out: Path,
    workspace: Path,
    inputs: Iterable[Path | None],
    is_earlier_output: Callable[[Path], bool] = lambda _: False,
) -> Path:
    """Checked before anything slow starts. Links are followed, to inputs and to the workspace."""
    from loanscore.workspace import Workspace

    target, stored = out.resolve(), Workspace(workspace.resolve())
    is_taken = target.exists()
    sources = [path.resolve() for path in filter(None, [*inputs, stored.inbox]) if path.exists()]
    if is_taken and any(target.samefile(s) or target.is_relative_to(s) for s in sources):
        raise InputError(f"{out} is one of the inputs. Choose another name for the output.")
    if any(target.is_relative_to(folder.resolve()) for folder in stored.own_folders):
        raise InputError(f"{out} is among the workspace's own files. Choose another place.")
    if not is_taken:
        return out
    with suppress(InputError):
        if target.is_file() and (not target.stat().st_size or is_earlier_output(out)):
            return out
    raise InputError(
        f"{out} exists, and is not something that this command may replace. Choose another name, "
        "or delete it."
    )


def safe_table(
    out: Path,
    workspace: Path,
    inputs: Iterable[Path | None],
    settings: Settings,
    has_our_columns: Callable[[list[str]], bool],
) -> Path:
    def is_earlier_output(path: Path) -> bool:
        from loanscore.data.tables import column_names

        return has_our_columns(column_names(path))

    safe_output(out, workspace, [*inputs, *map(Path, settings.macro.paths)], is_earlier_output)
    if out.suffix.lower() not in (".csv", ".parquet", ".xlsx"):
        raise InputError(f"Cannot write {out}: its name must end in .csv, .parquet or .xlsx.")
    return out


def is_earlier_export(path: Path) -> bool:
    if path.suffix.lower() == ".sql":
        with path.open("rb") as file:
            return file.readline(100).startswith(b"-- A loanscore model")
    import fastexcel

    with suppress(fastexcel.FastExcelError):
        return {"About", "Coefficients"} <= set(fastexcel.read_excel(path).sheet_names)
    return False
