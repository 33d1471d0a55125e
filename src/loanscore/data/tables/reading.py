"""Read a whole table or its batches: survey every column, and then convert it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from operator import call
from pathlib import Path
from typing import Any

import polars as pl

from loanscore.conf.table_files import TableOptions
from loanscore.data.tables.columns import ColumnSurvey
from loanscore.data.tables.rows import Batch, Source
from loanscore.data.tables.sources import frame_source, open_source
from loanscore.data.tables.spellings import tidy
from loanscore.errors import InputError
from loanscore.parallel import ahead
from loanscore.schemas.fields import name_key

MAX_COLUMNS = 10_000
_ROWS_FOR_THREADS = 10_000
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
        wanted = _wanted(source, columns)
        convert = _plan(source, wanted, source.batches(list(wanted)), options)
        yield from ahead(convert, source.batches(list(wanted)), workers=1, lead=1)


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
        names_setting = any(f"`{key}`" in str(error) for key in TableOptions.model_fields)
        where = " Such settings go under [files]." * names_setting
        raise InputError(f"Cannot read {table}: {error}{where}") from error
    except OSError as error:
        raise InputError(f"Cannot read {table}: {error.strerror or error}.") from error


def _whole(
    source: Source, options: TableOptions, columns: Collection[str] | None
) -> tuple[pl.DataFrame, pl.Series]:
    wanted = _wanted(source, columns)
    batches = list(source.batches(list(wanted)))
    convert = _plan(source, wanted, batches, options)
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


def _wanted(source: Source, columns: Collection[str] | None) -> dict[int, str]:
    """The names of the columns to read, by their positions."""
    names = _names(source)
    keys = {name_key(name) for name in (names if columns is None else columns)}
    wanted = {position: name for position, name in enumerate(names) if name_key(name) in keys}
    if not wanted:
        raise InputError(f"it has none of the columns needed. It has: {', '.join(names[:50])}.")
    return wanted


def _plan(
    source: Source, wanted: dict[int, str], batches: Iterable[Batch], options: TableOptions
) -> Callable[[Batch], pl.DataFrame]:
    """Survey the whole table, and return the conversion that suits every batch of it."""
    surveys = [ColumnSurvey(name, options) for name in wanted.values()]

    def see(batch: Batch) -> None:
        _by_column(batch, [partial(survey.see, rows=batch.rows) for survey in surveys])

    if not list(ahead(see, batches, workers=1, lead=1)):
        raise InputError("it has column names but no rows.")
    for survey in surveys:
        survey.finish()

    marks = {mark for survey in surveys for mark in survey.decimal_marks}
    converters = [survey.converter(marks, source.decimal_point) for survey in surveys]
    unwanted = [
        survey.name
        for position, survey in zip(wanted, surveys, strict=True)
        if survey.is_empty and not source.names[position].strip()
    ]

    def converted(batch: Batch) -> pl.DataFrame:
        columns = zip(wanted.values(), _by_column(batch, converters), strict=True)
        return pl.DataFrame({name: column for name, column in columns if name not in unwanted})

    return converted


def _by_column[R](batch: Batch, works: Sequence[Callable[[pl.Series], R]]) -> list[R]:
    jobs = [partial(work, cells) for work, cells in zip(works, batch.cells, strict=True)]
    if len(batch.rows) < _ROWS_FOR_THREADS:
        return [job() for job in jobs]
    return list(ahead(call, jobs, workers=2, lead=len(jobs)))
