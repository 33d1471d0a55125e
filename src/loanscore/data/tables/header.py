"""The row that names the columns. The sniffer chooses it, and a doubtful choice is refused."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from loanscore.data.agency.nearest import nearest_layout
from loanscore.data.tables import sniffer
from loanscore.data.tables.rows import Row, is_blank
from loanscore.errors import InputError

OPENING_ROWS = 50
_FIGURE = re.compile(r"\s*-?[$€£¥]?\d[\d.,/-]*\s*")


def find_header(rows: Iterable[Row], header_row: int | None) -> Row:
    filled = (row for row in rows if row[0] >= (header_row or 1) and not is_blank(row[1]))
    opening = list(islice(filled, 1 if header_row else OPENING_ROWS))
    if not opening:
        raise InputError("it has no rows.")
    if header_row:
        return opening[0]
    # Left to itself, the sniffer would take `NA,2,3` for names.
    worded = [row for row in opening if not _first_figure(row)] or opening
    header = worded[sniffer.title_length([cells for _, cells in worded])]
    _refuse_doubtful(header, opening)
    return header


def _refuse_doubtful(header: Row, opening: Sequence[Row]) -> None:
    """The sniffer passes over all that is above its widest row, be it a title or the table."""
    table = [cells for number, cells in opening if number >= header[0]]
    counts = [sum(map(bool, map(str.strip, cells))) for _, cells in opening]
    usual = sorted(counts)[len(counts) * 3 // 4]
    full = [row for row, count in zip(opening, counts, strict=True) if 2 * count > usual]
    # One full row may be a title. Two could be a header and its record.
    if header in full[1:2] and not _first_figure(header) and sniffer.heads_figures(table):
        return
    if position := _first_figure(full[0]):
        alike = [list(cells) for _, cells in opening if len(cells) == len(full[0][1])]
        raise InputError(
            f"row {full[0][0]} should name the columns, but its field {position} is a number or a "
            f"date. Add a header, or set `header_row`.{nearest_layout([], alike)}"
        )
    if header != full[0]:
        first, second = sorted((full[0][0], header[0]))
        raise InputError(f"row {first} or row {second} may be its header. Set `header_row`.")


def _first_figure(row: Row) -> int:
    """Its position from 1, or 0."""
    return next((n for n, cell in enumerate(row[1], 1) if _FIGURE.fullmatch(cell)), 0)
