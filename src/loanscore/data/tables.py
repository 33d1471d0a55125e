"""The one way in for a user's own table, as a file or a frame.

The result holds only Int64, Float64, Boolean, String and Date columns. Missing values are null.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from loanscore.conf.table_files import TableOptions
from loanscore.data.table_columns import ColumnSurvey
from loanscore.data.table_output import write_table
from loanscore.data.table_sources import MAX_COLUMNS, Batch, Source, frame_source, open_source
from loanscore.data.table_spellings import tidy
from loanscore.errors import InputError
from loanscore.schemas.fields import name_key

__all__ = [
    "TableOptions",
    "as_frame",
    "column_names",
    "iter_table",
    "read_numbered_table",
    "read_table",
    "write_table",
]

_DEFAULTS = TableOptions()


def read_table(
    path: Path, options: TableOptions = _DEFAULTS, *, columns: Collection[str] | None = None
) -> pl.DataFrame:
    """Read a text, Parquet, Excel or Stata table.

    With `columns`, the others are left out and cannot cause an error. Names match whatever their
    letter case and punctuation, and those that the table lacks are passed over.
    """
    return read_numbered_table(path, options, columns=columns)[0]


def read_numbered_table(
    path: Path, options: TableOptions = _DEFAULTS, *, columns: Collection[str] | None = None
) -> tuple[pl.DataFrame, pl.Series]:
    """`read_table`, and each row's number as the user's editor or spreadsheet shows it."""
    with _reading(path):
        return _whole(open_source(Path(path), options), options, columns)


def iter_table(
    path: Path, options: TableOptions = _DEFAULTS, *, columns: Collection[str] | None = None
) -> Iterator[pl.DataFrame]:
    """`read_table` in batches. It reads the file twice, first to check it and settle the types."""
    with _reading(path):
        source = open_source(Path(path), options)
        convert = _plan(source, source.batches(), options, columns)
        yield from map(convert, source.batches())


def as_frame(
    data: Any, options: TableOptions = _DEFAULTS, *, columns: Collection[str] | None = None
) -> pl.DataFrame:
    """`read_table` for a Polars, pandas or Arrow frame."""
    with _reading("the table"):
        return _whole(frame_source(data), options, columns)[0]


def column_names(path: Path, options: TableOptions = _DEFAULTS) -> list[str]:
    with _reading(path):
        return _names(open_source(Path(path), options))


@contextmanager
def _reading(table: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {table}: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {table}: {error.strerror or error}.") from error


def _whole(
    source: Source, options: TableOptions, columns: Collection[str] | None
) -> tuple[pl.DataFrame, pl.Series]:
    batches: list[Batch] = []

    def kept() -> Iterator[Batch]:
        for batch in source.batches():
            batches.append(batch)
            yield batch

    convert = _plan(source, kept(), options, columns)
    return pl.concat(map(convert, batches), rechunk=True), pl.concat(b.rows for b in batches)


def _names(source: Source) -> list[str]:
    if len(source.names) > MAX_COLUMNS:
        raise InputError(f"it has {len(source.names):,} columns; the limit is {MAX_COLUMNS:,}.")
    given = tidy(pl.Series(source.names, dtype=pl.String))
    names = [name or f"column_{position}" for position, name in enumerate(given, 1)]
    for name, count in Counter(names).items():
        if name == "*" or (name.startswith("^") and name.endswith("$")):  # Polars' patterns
            raise InputError(f"a column cannot be named {name!r}. Rename it.")
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}. Rename all but one.")
    return names


def _plan(
    source: Source, batches: Iterable[Batch], options: TableOptions, columns: Collection[str] | None
) -> Callable[[Batch], pl.DataFrame]:
    """Survey the whole table, and return the conversion that suits every batch of it."""
    names = _names(source)
    wanted = {name_key(name) for name in (names if columns is None else columns)}
    surveys = {
        n: ColumnSurvey(name, options) for n, name in enumerate(names) if name_key(name) in wanted
    }
    if not surveys:
        raise InputError(f"it has none of the columns needed. It has: {', '.join(names[:50])}.")
    has_rows = False
    for batch in batches:
        has_rows = True
        for position, survey in surveys.items():
            survey.see(batch.cells.to_series(position), batch.rows)
    if not has_rows:
        raise InputError("it has column names but no rows.")

    marks = {mark for survey in surveys.values() for mark in survey.decimal_marks}
    converters = {
        position: survey.converter(marks, source.decimal_point)
        for position, survey in surveys.items()
        if source.names[position].strip() or not survey.is_empty
    }
    return lambda batch: pl.DataFrame(
        {names[n]: convert(batch.cells.to_series(n)) for n, convert in converters.items()}
    )
