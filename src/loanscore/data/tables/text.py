"""A table in a text file. DuckDB finds the delimiter, and Arrow parses it in blocks."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from loanscore.conf.table_files import TableOptions
from loanscore.data.agency import sources as archives
from loanscore.data.tables import sniffer
from loanscore.data.tables.header import OPENING_ROWS, find_header
from loanscore.data.tables.rows import Batch, Row, Source, is_blank, records
from loanscore.errors import InputError

MAX_LINE_CHARACTERS = 1_000_000
BLOCK_CHARACTERS = 8_000_000


class _Lines:
    """Whole lines of decoded text, within the limits on a line and on an archive."""

    def __init__(self, packed: archives.Source, encoding: str) -> None:
        self._download, self._text = packed.download, io.TextIOWrapper(packed.stream, encoding)
        self._lines_read = 0

    def __iter__(self) -> Iterator[str]:
        return iter(self._read, "")

    def blocks(self) -> Iterator[str]:
        step = min(BLOCK_CHARACTERS, MAX_LINE_CHARACTERS)
        while block := "".join(self._read(step) for _ in range(BLOCK_CHARACTERS // step)):
            # A quoted cell may hold line breaks, so go on until its quote is closed.
            quotes, rest = block.count('"'), io.StringIO()
            while quotes % 2 and rest.tell() < MAX_LINE_CHARACTERS and (line := self._read()):
                quotes += line.count('"')
                rest.write(line)
            yield block + rest.getvalue()

    def _read(self, characters: int = 0) -> str:
        """So many characters, and then to the end of the line."""
        text = self._text.read(characters) + self._text.readline(MAX_LINE_CHARACTERS)
        self._download.count(len(text))
        last = text.rfind("\n", 0, characters) + 1
        if len(text) - last >= MAX_LINE_CHARACTERS:
            line = self._lines_read + text.count("\n", 0, last) + 1
            raise InputError(f"row {line} reaches the limit of {MAX_LINE_CHARACTERS:,} characters.")
        self._lines_read += text.count("\n")
        return text.replace("\ufeff", "")


def text_source(path: Path, options: TableOptions) -> Source:
    with _opened(path, options.encoding) as lines:
        sample = "".join(islice(filter(str.strip, lines), 2 * OPENING_ROWS))
    if not sample:
        raise InputError("it is empty.")
    delimiter = options.delimiter or sniffer.delimiter(sample)
    with _opened(path, options.encoding) as lines:
        header = find_header(_rows(lines, delimiter), options.header_row)

    def body() -> Iterator[Batch]:
        with _opened(path, options.encoding) as lines:
            deque(islice(_rows(lines, delimiter), header[0]), 0)
            first = header[0] + 1
            for block in lines.blocks():
                batch, first = _parsed(block, first, header, delimiter, options.short_rows)
                yield batch

    return Source(
        list(header[1]),
        lambda positions: records(body(), positions),
        "doubtful" if delimiter == ";" else "usual",
    )


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[_Lines]:
    if len([packed.name for packed in archives.open_sources(path)]) != 1:
        raise InputError("a zip must hold one text table. Unpack the table.")
    with closing(archives.open_sources(path)) as found, archives.reading("it"):
        try:
            yield _Lines(next(found), encoding)
        except (UnicodeError, LookupError) as error:
            raise InputError(
                f'it is not {encoding} text. Save it as "CSV UTF-8", or set `encoding` '
                '(Excel also writes "cp1252" and "utf-16").'
            ) from error


def _rows(lines: Iterable[str], delimiter: str, first: int = 1) -> Iterator[Row]:
    """Rows of any width, which Arrow cannot give, and with their quotes checked."""
    number = first
    try:
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True):
            yield number, cells
            number += 1
    except csv.Error as error:
        raise InputError(f"row {number} is malformed ({error}). Check its quotes.") from error


def _parsed(
    block: str, first: int, header: Row, delimiter: str, may_be_short: bool
) -> tuple[Batch, int]:
    """The block's rows, which start at number `first`, and the number of the next."""
    import pyarrow
    from pyarrow import csv as arrow

    names = [str(position) for position in range(len(header[1]))]
    if '"' in block and ' "' in block:  # Arrow takes a quote only at the very start of a field.
        mark = re.escape(delimiter)
        block = re.sub(rf'{mark} +"(?!"[^{mark}\n])', lambda _: delimiter + '"', block)
    # An open quote on the last row swallows this empty one, and is noticed like any other.
    block = block.removesuffix("\n") + "\n\n"
    data, ragged = block.encode(), {}

    def note(row: Any) -> str:
        ragged[first + row.number - 1] = row
        is_allowed = may_be_short and row.actual_columns < len(names)
        return (
            "skip"
            if is_allowed or is_blank(row.text.replace('"', "").split(delimiter))
            else "error"
        )

    try:
        table = arrow.read_csv(
            pyarrow.py_buffer(data),
            arrow.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            arrow.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, "string")),
        )
    except pyarrow.ArrowInvalid as error:
        number = max(ragged, default=first)
        *_, (_, cells) = islice(_rows(io.StringIO(block), delimiter, first), number - first + 1)
        raise InputError(
            f"row {number} has {len(cells)} fields, but the header in row {header[0]} has "
            f"{len(names)}. Mend the row, or set `header_row`, `delimiter` or `short_rows`."
        ) from error
    count = len(table) + len(ragged)
    if '"' in block and count < block.count("\n"):
        # A cell holds a line break, or else a stray quote has swallowed rows.
        deque(_rows(io.StringIO(block), delimiter, first), 0)
    rows = pl.int_range(first, first + count, eager=True)
    rows = rows.filter(~rows.is_in(list(ragged)))
    batch = Batch(pl.DataFrame(table).head(-1), rows.head(-1))
    if may_be_short and ragged:
        batch = _with_padded(batch, {number: row.text for number, row in ragged.items()}, delimiter)
    return batch, first + count - 1


def _with_padded(batch: Batch, short: dict[int, str], delimiter: str) -> Batch:
    width = batch.cells.width
    padded = [[*cells, *[""] * width][:width] for _, cells in _rows(short.values(), delimiter)]
    cells = pl.concat([batch.cells, pl.DataFrame(padded, batch.cells.schema, orient="row")])
    rows = pl.concat([batch.rows, pl.Series(list(short))])
    return Batch(cells[rows.arg_sort()], rows.sort())
