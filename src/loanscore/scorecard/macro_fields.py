"""Add to loans the macro fields that were published by the time each was made."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache

import polars as pl

from loanscore.conf.modelling import TableSettings
from loanscore.conf.settings import Settings
from loanscore.conf.table_files import TableOptions
from loanscore.data.macro import Macro, read_macro
from loanscore.data.macro.files import macro_files
from loanscore.data.macro.origination import (
    DATE_LAGS,
    LOAN_COLUMNS,
    ORIGINATION_FIELDS,
    published_fields,
)
from loanscore.errors import InputError
from loanscore.scorecard.columns import find, model_names, their_names, translated

_CANONICAL = TableSettings()


def macro_sources(columns: Sequence[str], table: TableSettings) -> dict[str, str]:
    """A table's columns of dates, terms and places, by their canonical names."""
    theirs = their_names(columns, table)
    found = {name: find(name, list(theirs)) for name in LOAN_COLUMNS}
    return {name: theirs[column] for name, column in found.items() if column}


def lacking_macro_fields(
    needed: Collection[str], columns: Sequence[str], table: TableSettings
) -> list[str]:
    held = list(model_names(columns, table).values())
    return [name for name in ORIGINATION_FIELDS if name in needed and not find(name, held)]


def with_macro_fields(
    loans: pl.DataFrame,
    settings: Settings,
    needed: Collection[str] | None = None,
    table: TableSettings = _CANONICAL,
) -> pl.DataFrame:
    """With those among `needed` that the loans lack, or with all that the macro files allow."""
    (found,) = batches_with_macro_fields([loans], settings, needed, table)
    return found


def batches_with_macro_fields(
    batches: Iterable[pl.DataFrame],
    settings: Settings,
    needed: Collection[str] | None = None,
    table: TableSettings = _CANONICAL,
) -> Iterator[pl.DataFrame]:
    """Loans of which none has a date are refused after the last batch."""
    rows, is_dated, dates = 0, False, list[str]()
    for loans in batches:
        extended = _extended(loans, settings, needed, table)
        if extended.width > loans.width and not is_dated:
            sources = macro_sources(loans.columns, table)
            dates = [sources[name] for name in DATE_LAGS if name in sources]
            rows, is_dated = rows + loans.height, any(loans[name].count() for name in dates)
        yield extended
    # One loan cannot show that a column was lost. It is flagged, as it would be among others.
    if rows > 1 and not is_dated:
        raise InputError(
            f"Macro fields need each loan's date, but all {rows:,} loans are blank in "
            f"{' and '.join(map(repr, dates))}."
        )


def _extended(
    loans: pl.DataFrame, settings: Settings, needed: Collection[str] | None, table: TableSettings
) -> pl.DataFrame:
    wanted = lacking_macro_fields(
        ORIGINATION_FIELDS if needed is None else needed, loans.columns, table
    )
    found = pl.DataFrame()
    if wanted and settings.macro.paths:
        sources = macro_sources(loans.columns, table).items()
        columns = [translated(loans[column].alias(name), table) for name, column in sources]
        found = published_fields(pl.DataFrame(columns, height=loans.height), _macro(settings))
    if needed is not None and (absent := [name for name in wanted if name not in found]):
        series = dict.fromkeys(series for name in absent for series in ORIGINATION_FIELDS[name])
        raise InputError(
            f"The model needs {', '.join(absent)}. Give the files of {', '.join(series)} with "
            "--macro, or under [macro] in the settings."
        )
    return loans.hstack([found[name] for name in wanted if name in found])


def _macro(settings: Settings) -> Macro:
    """Read once, however many batches are scored, and again if a file changes."""
    files = (path for path, _ in macro_files(settings.macro.paths) if path.exists())
    stamps = tuple((path.absolute(), path.stat().st_mtime_ns) for path in files)
    return _read(settings.macro.paths, settings.files, stamps)


@lru_cache(maxsize=1)
def _read(paths: tuple[str, ...], options: TableOptions, _stamps: tuple[object, ...]) -> Macro:
    return read_macro(paths, options)
