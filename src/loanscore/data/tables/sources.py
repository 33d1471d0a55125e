"""Each kind of table file, opened as batches of cells that are not yet interpreted."""

import re
import struct
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from loanscore.conf.table_files import TableOptions
from loanscore.data.agency.sources import refuse_expansion
from loanscore.data.tables.header import find_header
from loanscore.data.tables.rows import Batch, Source, batch_rows, expecting, numbered, records
from loanscore.data.tables.text import text_source
from loanscore.errors import InputError

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TYPED_SUFFIXES = (*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES, ".dta")
"""A file with any other name is taken for text."""
MAX_SHEET_CELLS = 100_000_000
_PARQUET_BUFFER_BYTES = 1 << 20


def open_source(path: Path, options: TableOptions) -> Source:
    suffix = path.suffix.lower()
    path.open("rb").close()  # So that an absent file gets one message, whatever its kind.
    if suffix in PARQUET_SUFFIXES:
        return _parquet(path)
    if suffix in WORKBOOK_SUFFIXES:
        return _workbook(path, options)
    if suffix == ".dta":
        return _stata(path)
    return text_source(path, options)


def frame_source(data: Any) -> Source:
    """A Polars, pandas or Arrow frame."""
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        frame = data
    elif type(data).__module__.startswith("pandas") and data.ndim == 2:

        def converted(positions: Sequence[int]) -> Iterator[Batch]:
            columns = {str(n): _from_pandas(data.iloc[:, n]) for n in positions}
            return numbered([pl.DataFrame(columns)])

        return Source([str(name) for name in data.columns], converted)
    elif hasattr(data, "__arrow_c_stream__"):
        with expecting("a table", pl.exceptions.PolarsError):
            frame = pl.DataFrame(data)
    else:
        raise InputError(f"it is a {type(data).__name__}, not a Polars, pandas or Arrow frame.")
    return Source(frame.columns, lambda positions: numbered([frame[:, positions]]))


def _from_pandas(column: Any) -> pl.Series:
    import pandas

    is_mixed = pandas.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
    if column.dtype == "category":
        return pl.Series(column.astype(object).astype("string")).cast(pl.Categorical)
    if isinstance(column.dtype, pandas.PeriodDtype):
        return pl.Series(column.dt.to_timestamp())
    return pl.Series(column.astype("string") if is_mixed else column)


def _parquet(path: Path) -> Source:
    from pyarrow import ArrowException, parquet

    def frames(positions: Sequence[int]) -> Iterator[pl.DataFrame]:
        # With a buffer, Arrow reads pages as it needs them, and not a whole row group.
        with (
            expecting("a Parquet file", ArrowException, OSError, pl.exceptions.PolarsError),
            parquet.ParquetFile(path, pre_buffer=False, buffer_size=_PARQUET_BUFFER_BYTES) as file,
        ):
            wanted = [names[position] for position in positions]
            for batch in file.iter_batches(batch_rows(len(wanted)), columns=wanted):
                yield pl.DataFrame(batch).select(pl.selectors.by_name(wanted))

    with expecting("a Parquet file", ArrowException, OSError):
        names = parquet.read_schema(path).names
    return Source(names, lambda positions: numbered(frames(positions)))


def _stata(path: Path) -> Source:
    from pandas.io.stata import StataReader

    with (
        expecting("a Stata file", ValueError, struct.error, KeyError),
        StataReader(path, convert_categoricals=False) as reader,
    ):
        table = reader.read()
        label_sets = reader.value_labels()
        # pandas' own conversion fails when two values share a label.
        labels = [label_sets.get(name, {}) for name in reader._lbllist]
    columns = (_from_pandas(table[name]).alias(name) for name in table.columns)
    return frame_source(pl.DataFrame(list(map(_as_stata_exports, columns, labels, strict=True))))


def _as_stata_exports(column: pl.Series, labels: dict[Any, str]) -> pl.Series:
    if column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**53)).all():
        column = column.cast(pl.Int64)
    words = {int(value): label for value, label in labels.items()}
    # Labels on only a few values, such as 9999, annotate a number and do not make it a category.
    if words and column.dtype.is_integer() and set(column.drop_nulls().unique()) <= set(words):
        return column.cast(pl.Int64).replace_strict(words, default=None).cast(pl.Categorical)
    return column


def _workbook(path: Path, options: TableOptions) -> Source:
    import fastexcel

    with expecting("an Excel workbook", fastexcel.FastExcelError, zipfile.BadZipFile):
        _refuse_oversized(path)
        book = fastexcel.read_excel(path)
        load = partial(book.load_sheet, header_row=None, skip_rows=0)
        sheets = {n: load(n, dtypes="string") for n in book.sheet_names}
        filled = [name for name, s in sheets.items() if s.width and s.visible == "visible"]
        # A sheet of one column, beside a wider one, holds notes.
        tables = [name for name in filled if sheets[name].width > 1] or filled
        chosen = [options.sheet] if options.sheet else tables
        if len(chosen) != 1 or chosen[0] not in sheets:
            raise InputError(f"set `sheet` to one of its sheets: {', '.join(filled or sheets)}.")
        texts, errors = sheets[chosen[0]].to_arrow_with_errors()
        numbers = load(chosen[0], dtypes="float").to_polars()
    cells = pl.DataFrame(
        list(map(_with_every_digit, pl.DataFrame(texts), numbers, strict=True))
    ).fill_null("")
    for error in errors.errors if errors else ():
        # A failed formula is not a missing value, unless it is a look-up that found nothing.
        if "Error(NA)" not in error.detail:
            cells[error.offset_position] = "#ERROR!"
    row, names = find_header(enumerate(cells.iter_rows(), 1), options.header_row)
    body = list(numbered([cells.slice(row)], row + 1))
    return Source(list(names), partial(records, body), "certain")


def _refuse_oversized(path: Path) -> None:
    """fastexcel holds a sheet's whole rectangle, so one far-off cell can exhaust the memory."""
    from xlsxwriter.utility import xl_cell_to_rowcol

    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        refuse_expansion("it", path.stat().st_size, sum(member.file_size for member in members))
        for member in (m for m in members if m.filename.startswith("xl/worksheets/")):
            with archive.open(member) as sheet:
                opening = sheet.read(4096).decode(errors="replace")
            for corner in re.findall(r'dimension ref="\w+:([A-Z]{1,3}\d+)"', opening):
                row, column = xl_cell_to_rowcol(corner)
                if (row + 1) * (column + 1) > MAX_SHEET_CELLS:
                    raise InputError(
                        f"a sheet reaches cell {corner}, past the limit of {MAX_SHEET_CELLS:,} "
                        "cells. Delete what lies outside the table, or save it as CSV."
                    )


def _with_every_digit(text: pl.Series, number: pl.Series) -> pl.Series:
    """fastexcel rounds a number to nine decimals when it gives it as text."""
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    return number.cast(pl.String).zip_with(rounded, text)
