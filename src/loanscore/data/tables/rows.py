"""Rows as a person lays them out: perhaps a title, then a header, then records and empty rows."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from loanscore.data.tables.spellings import DecimalPoint
from loanscore.errors import InputError

BATCH_CELLS = 2_000_000
BATCH_ROWS = 131_072
"""However narrow the table, what is made from a row, such as its reasons, takes memory."""
_CLOSING_ROWS = 5
"""Notes may follow a row of totals."""
_BLANK = " \t\u00a0\x1a-="
"""A row of nothing else is empty, or a rule under the header."""

Row = tuple[int, Sequence[str]]


@dataclass(frozen=True)
class Batch:
    cells: pl.DataFrame
    rows: pl.Series
    """Each row's number, as a spreadsheet shows it."""


@dataclass(frozen=True)
class Source:
    """A table whose cells are not yet interpreted."""

    names: list[str]
    """Empty where a column has no name."""
    batches: Callable[[Sequence[int]], Iterable[Batch]]
    """The columns at these positions, read from the start on each call."""
    decimal_point: DecimalPoint = "usual"


def batch_rows(width: int) -> int:
    return min(max(BATCH_CELLS // max(width, 1), 1), BATCH_ROWS)


def numbered(frames: Iterable[pl.DataFrame], first: int = 1) -> Iterator[Batch]:
    for frame in frames:
        if len(frame):
            yield Batch(frame, pl.int_range(first, first + len(frame), eager=True))
        first += len(frame)


def is_blank(cells: Iterable[str]) -> bool:
    return not any(cell.strip(_BLANK) for cell in cells)


def records(body: Iterable[Batch], positions: Sequence[int]) -> Iterator[Batch]:
    """The rows of text under a header, without the empty ones."""
    closing: deque[Row] = deque(maxlen=_CLOSING_ROWS)
    for whole in map(_without_blank_rows, body):
        size = batch_rows(len(positions))
        for start in range(0, len(whole.rows), size):
            yield Batch(whole.cells[start : start + size, positions], whole.rows.slice(start, size))
        last = slice(-_CLOSING_ROWS, None)
        closing.extend(zip(whole.rows[last], whole.cells[last].rows(), strict=True))
    for row in closing:
        _refuse_totals(*row)


def _without_blank_rows(batch: Batch) -> Batch:
    blank = pl.int_range(len(batch.rows), eager=True)
    for column in batch.cells:
        blank = blank.filter(column.gather(blank).str.strip_chars(_BLANK) == "")
        if blank.is_empty():
            return batch
    is_filled = ~batch.rows.is_in(batch.rows.gather(blank).implode())
    return Batch(batch.cells.filter(is_filled), batch.rows.filter(is_filled))


def _refuse_totals(number: int, cells: Sequence[str]) -> None:
    label = next(filter(None, map(str.strip, cells)), "")
    if re.fullmatch(r"(grand )?totals?:?|sum:?", label, re.IGNORECASE):
        raise InputError(f"row {number} starts with {label!r}, so it is not a record. Delete it.")


@contextmanager
def expecting(kind: str, *failures: type[Exception]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except failures as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"it is damaged, or is not {kind} ({cause}).") from error
