"""Read a lender's file or frame, as the settings and a model need it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from loanscore.conf.modelling import TableSettings
from loanscore.conf.settings import Settings
from loanscore.conf.table_files import TableOptions
from loanscore.data.tables import as_frame, column_names, iter_table, read_table
from loanscore.errors import InputError
from loanscore.models.variables import Category
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.loans import DESCRIBING_FIELDS, Keying
from loanscore.scorecard.macro_fields import with_macro_fields
from loanscore.scorecard.reading_plan import ReadingPlan, Use, reading_plan


def columns_of(data: Any, options: TableOptions) -> list[str]:
    """The column names of a file, or of a Polars, pandas or Arrow frame."""
    if isinstance(data, str | Path):
        return column_names(Path(data), options)
    if isinstance(data, pl.LazyFrame):
        return data.collect_schema().names()
    names = getattr(data, "column_names", None) or getattr(data, "columns", None)
    if not isinstance(names, Iterable):
        raise InputError(
            f"Give a file or a Polars, pandas or Arrow frame, not {type(data).__name__}."
        )
    return [str(name).strip() for name in names]


@contextmanager
def blamed_on(data: Any) -> Iterator[None]:
    """Put a file's name in front of any complaint about its contents."""
    try:
        yield
    except InputError as error:
        if isinstance(data, str | Path) and str(data) not in str(error):
            raise InputError(f"{data}: {error}") from error
        raise


def read_for_models(
    data: Any, settings: Settings, table: TableSettings, *cards: Scorecard
) -> pl.DataFrame:
    """A table for finished models to be graded on, by this account of the `table`."""
    return read_lenders_table(data, *_for_models(settings, table, cards))


def iter_for_model(
    path: Path, settings: Settings, table: TableSettings, card: Scorecard
) -> Iterator[pl.DataFrame]:
    """The file in batches, each as `read_for_models` would give the whole."""
    plan = reading_plan(columns_of(path, settings.files), *_for_models(settings, table, [card]))
    return iter_table(path, plan.options, columns=plan.columns)


def plan_for_scoring(
    columns: Sequence[str], settings: Settings, table: TableSettings, card: Scorecard
) -> ReadingPlan:
    settings, use = _for_models(settings, table, [card])
    return reading_plan(columns, settings, replace(use, keying=Keying()))


def _for_models(
    settings: Settings, table: TableSettings, cards: Sequence[Scorecard]
) -> tuple[Settings, Use]:
    inputs = [variable for card in cards for variable in card.equation.inputs]
    # One infinite value is then flagged as implausible, and does not refuse the whole table.
    files = settings.files.model_copy(update={"keep_infinite": True})
    # What the settings say of variables is for the next model. These have their own.
    return (
        settings.model_copy(update={"table": table, "files": files, "variables": {}}),
        Use(
            inputs=[variable.name for variable in inputs],
            categories=[variable.name for variable in inputs if isinstance(variable, Category)],
            others=[*DESCRIBING_FIELDS, *cards[0].fitted.keying.columns],
            keying=cards[0].fitted.keying,
        ),
    )


def read_columns(path: Path, settings: Settings, columns: Sequence[str]) -> pl.DataFrame:
    """Only these, typed as `read_lenders_table` types them."""
    plan = reading_plan(columns_of(path, settings.files), settings)
    return read_table(path, plan.options, columns=columns)


def read_lenders_table(
    data: Any, settings: Settings, use: Use | None = None, *, rows: pl.Series | None = None
) -> pl.DataFrame:
    """The table under its own names: all of it, unless its `use` is known yet.

    `rows` marks those of a file to keep. The others are checked, but never held.
    """
    plan = reading_plan(columns_of(data, settings.files), settings, use)
    if not isinstance(data, str | Path):
        frame = as_frame(data, plan.options, columns=plan.columns)
    elif rows is None:
        frame = read_table(Path(data), plan.options, columns=plan.columns)
    else:
        batches = iter_table(Path(data), plan.options, columns=plan.columns)
        frame = pl.concat(_marked(batches, rows), rechunk=True)
    for theirs in (column for column in frame.columns if column in plan.forced_out):
        with suppress(InputError):  # typed if it can be, to measure what leaving it out costs
            frame = frame.with_columns(as_frame(frame[theirs].to_frame(), settings.files))
    with blamed_on(data):
        return with_macro_fields(frame, settings, use.inputs if use else None, settings.table)


def _marked(batches: Iterable[pl.DataFrame], rows: pl.Series) -> Iterator[pl.DataFrame]:
    first = 0
    for batch in batches:
        yield batch.filter(rows.slice(first, batch.height))
        first += batch.height
