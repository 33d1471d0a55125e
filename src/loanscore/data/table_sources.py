"""Each kind of table file, opened as batches of cells that are not yet interpreted."""

import csv
import gzip
import io
import re
import struct
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import polars as pl

from loanscore.conf.table_files import TableOptions
from loanscore.data.table_spellings import DecimalPoint
from loanscore.errors import InputError

MAX_COLUMNS = 10_000
MAX_LINE_CHARACTERS = 1_000_000
BATCH_CELLS = 1_000_000
_OPENING_ROWS = 50
_BLANK = " \t\u00a0-="
"""A row of nothing else is empty, or a rule under the header."""

Row = tuple[int, Sequence[str]]


@dataclass(frozen=True)
class Batch:
    cells: pl.DataFrame
    rows: pl.Series
    """Each row's number, as the user's editor or spreadsheet shows it."""


@dataclass(frozen=True)
class Source:
    names: list[str]
    """Empty where a column has no name."""
    batches: Callable[[], Iterable[Batch]]
    """Reads from the start on each call. Columns come in the order of `names`."""
    decimal_point: DecimalPoint = "usual"


def open_source(path: Path, options: TableOptions) -> Source:
    suffix = path.suffix.lower()
    path.open("rb").close()  # So that an absent file gets one message, whatever its kind.
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        return _workbook(path, options)
    if suffix == ".dta":
        return _stata(path)
    return _delimited(path, options)


def frame_source(data: Any) -> Source:
    """A Polars, pandas or Arrow frame."""
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if isinstance(data, pl.DataFrame):
        names, frame = data.columns, data
    elif type(data).__module__.startswith("pandas") and data.ndim == 2:
        names = [str(name) for name in data.columns]
        frame = pl.DataFrame({str(n): _from_pandas(data.iloc[:, n]) for n in range(len(names))})
    elif hasattr(data, "__arrow_c_stream__"):
        with _expecting("a table", pl.exceptions.PolarsError):
            frame = pl.DataFrame(data)
        names = frame.columns
    else:
        raise InputError(f"it is a {type(data).__name__}, not a Polars, pandas or Arrow frame.")
    return Source(names, lambda: _numbered([frame]))


def _from_pandas(column: Any) -> pl.Series:
    import pandas

    is_mixed = pandas.api.types.infer_dtype(column) in ("mixed", "mixed-integer")
    if column.dtype == "category":
        return pl.Series(column.astype(object).astype("string")).cast(pl.Categorical)
    if isinstance(column.dtype, pandas.PeriodDtype):
        return pl.Series(column.dt.to_timestamp())
    return pl.Series(column.astype("string") if is_mixed else column)


def _numbered(frames: Iterable[pl.DataFrame]) -> Iterator[Batch]:
    first = 1
    for frame in frames:
        yield Batch(frame, pl.int_range(first, first + len(frame), eager=True))
        first += len(frame)


@contextmanager
def _expecting(kind: str, *failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except failures as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"it is damaged, or is not {kind} ({cause}).") from error


def _parquet(path: Path) -> Source:
    from pyarrow import ArrowException, parquet

    def frames() -> Iterator[pl.DataFrame]:
        with (
            _expecting("a Parquet file", ArrowException, OSError, pl.exceptions.PolarsError),
            parquet.ParquetFile(path, pre_buffer=False) as file,
        ):
            for batch in file.iter_batches(max(BATCH_CELLS // max(len(names), 1), 1)):
                yield pl.DataFrame(batch)

    with _expecting("a Parquet file", ArrowException, OSError):
        names = parquet.read_schema(path).names
    return Source(names, lambda: _numbered(frames()))


def _stata(path: Path) -> Source:
    from pandas.io.stata import StataReader

    with (
        _expecting("a Stata file", ValueError, struct.error, KeyError),
        StataReader(path, convert_categoricals=False) as reader,
    ):
        table = reader.read()
        label_sets = reader.value_labels()
        # pandas' own conversion fails when two values share a label.
        labels = [label_sets.get(name, {}) for name in reader._lbllist]
    columns = (_from_pandas(table[name]).alias(name) for name in table.columns)
    return frame_source(pl.DataFrame(list(map(_as_stata_exports, columns, labels))))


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

    with _expecting("an Excel workbook", fastexcel.FastExcelError):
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
    cells = pl.DataFrame(list(map(_with_every_digit, pl.DataFrame(texts), numbers))).fill_null("")
    for error in errors.errors if errors else ():
        # A failed formula is not a missing value, unless it is a look-up that found nothing.
        if "Error(NA)" not in error.detail:
            cells[error.offset_position] = "#ERROR!"
    return _grid(lambda: enumerate(cells.iter_rows(), 1), options, "certain")


def _with_every_digit(text: pl.Series, number: pl.Series) -> pl.Series:
    """fastexcel rounds a number to nine decimals when it gives it as text."""
    rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
    return number.cast(pl.String).zip_with(rounded, text)


def _delimited(path: Path, options: TableOptions) -> Source:
    delimiter = options.delimiter or _sniff_delimiter(_lines(path, options.encoding))

    def rows() -> Iterator[Row]:
        lines = _lines(path, options.encoding)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        number = 1
        try:
            for cells in reader:
                yield number, cells
                number = reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"row {number} is malformed ({error}). Check its quotes.") from error

    return _grid(rows, options, "doubtful" if delimiter == ";" else "usual")


def _lines(path: Path, encoding: str) -> Iterator[str]:
    with (
        _expecting("a whole archive", zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError),
        ExitStack() as stack,
    ):
        try:
            text = stack.enter_context(io.TextIOWrapper(_unpacked(path, stack), encoding))
            for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"row {number} reaches the limit of {MAX_LINE_CHARACTERS:,} characters."
                    )
                yield line.removeprefix("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f'it is not {encoding} text. Save it as "CSV UTF-8", or set `encoding` '
                '(Excel also writes "cp1252" and "utf-16").'
            ) from error


def _unpacked(path: Path, stack: ExitStack) -> IO[bytes] | gzip.GzipFile:
    if path.suffix.lower() == ".gz":
        return stack.enter_context(gzip.open(path))
    if path.suffix.lower() != ".zip":
        return stack.enter_context(path.open("rb"))
    archive = stack.enter_context(zipfile.ZipFile(path))
    members = [m for m in archive.infolist() if not m.is_dir() and "__MACOSX" not in m.filename]
    if len(members) != 1 or not members[0].filename.lower().endswith((".csv", ".tsv", ".txt")):
        raise InputError("a zip must hold one .csv, .tsv or .txt table. Unpack the table.")
    try:
        return stack.enter_context(archive.open(members[0]))
    except RuntimeError as error:
        raise InputError(f"{error}. Unpack the table.") from error


def _sniff_delimiter(lines: Iterator[str]) -> str:
    import duckdb

    sample = "".join(islice(filter(str.strip, lines), 2 * _OPENING_ROWS))
    if not sample:
        raise InputError("it is empty.")
    offline = {"autoload_known_extensions": False, "autoinstall_known_extensions": False}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect(config={**offline}) as database:
        copy = Path(folder, "sample.csv")
        # Decimal commas would pass for delimiters; the header still shows the real ones.
        copy.write_text(re.sub(r"(?<=\d),(?=\d+\b)", ".", sample), encoding="utf-8", newline="")
        # Lenient, because faulty rows are reported later. A bound parameter would import pandas.
        quoted = str(copy).replace("'", "''")
        query = (
            f"FROM sniff_csv('{quoted}', all_varchar=true, null_padding=true, strict_mode=false)"
        )
        try:
            return str(database.sql(query).fetchall()[0][0])
        except duckdb.Error as error:
            raise InputError("its fields cannot be told apart. Set `delimiter`.") from error


def _grid(
    rows: Callable[[], Iterable[Row]], options: TableOptions, decimal_point: DecimalPoint
) -> Source:
    """Rows as a person lays them out: perhaps a title, then a header, then data and empty rows."""

    def filled_rows() -> Iterator[Row]:
        return (row for row in rows() if any(cell.strip(_BLANK) for cell in row[1]))

    header_row, names = _header(filled_rows(), options.header_row)

    def batches() -> Iterator[Batch]:
        width = len(names)
        body = (row for row in filled_rows() if row[0] > header_row)
        last: Row | None = None
        while True:
            numbers: list[int] = []
            flat: list[str] = []
            for number, cells in islice(body, max(BATCH_CELLS // width, 1)):
                if len(cells) != width:
                    raise InputError(
                        f"row {number} has {len(cells)} fields, but the header in row {header_row} "
                        f"has {width}. Mend the row, or set `header_row` or `delimiter`."
                    )
                numbers.append(number)
                flat += cells
            if not numbers:
                break
            last = numbers[-1], flat[-width:]
            text = pl.Series(flat, dtype=pl.String)
            columns = {str(n): text.gather_every(width, n) for n in range(width)}
            yield Batch(pl.DataFrame(columns), pl.Series(numbers))
        if last:
            _refuse_totals(*last)

    return Source(list(names), batches, decimal_point)


def _header(rows: Iterator[Row], header_row: int | None) -> Row:
    opening = list(islice((row for row in rows if row[0] >= (header_row or 1)), _OPENING_ROWS))
    if not opening:
        raise InputError("it has no rows.")
    if header_row:
        return opening[0]
    # A title fills few cells; a header fills most of those that a typical row does.
    counts = [sum(map(bool, map(str.strip, cells))) for _, cells in opening]
    typical = sorted(counts)[len(counts) * 3 // 4]
    number, names = next(row for row, n in zip(opening, counts, strict=True) if 2 * n > typical)
    for name in names:
        if re.fullmatch(r"\s*-?\d[\d.,/-]*\s*", name):
            raise InputError(
                f"row {number} should name the columns, but holds {name!r}. Add a header, or set "
                "`header_row`."
            )
    return number, names


def _refuse_totals(number: int, cells: Sequence[str]) -> None:
    label = next(filter(None, map(str.strip, cells)), "")
    if re.fullmatch(r"(grand )?totals?:?|sum:?", label, re.IGNORECASE):
        raise InputError(f"row {number} starts with {label!r}, so it is not a record. Delete it.")
