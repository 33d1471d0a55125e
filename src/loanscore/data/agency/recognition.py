"""Tells the layout of a source from its first lines."""

import codecs
import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import product
from pathlib import PurePath

from loanscore.data.agency.decoding import GROUPED, may_be_grouped, ungrouped
from loanscore.data.agency.headers import Rows, misplaced, named_columns
from loanscore.data.agency.nearest import nearest_layout
from loanscore.data.agency.sources import Source
from loanscore.errors import InputError
from loanscore.schemas.layout import Layout, layouts

MAX_LINE_BYTES = 20_000
HEAD_BYTES = 1 << 16
HEAD_ROWS = 100
SEPARATORS = "|,;\t"
R_BLANK = "NA"
"""How R writes an empty field when it saves a file again."""
MIN_DATA_FIELDS = 6
"""Text whose lines mostly have this many fields is data, not a note."""


class UnknownLayoutError(InputError):
    """A source looks like data, but has none of the agencies' layouts."""


@dataclass(frozen=True)
class AgencyFile:
    """A recognised source. `head` has been read from it already."""

    source: Source
    head: bytes
    layout_name: str
    names: list[str]
    """Of every column, in the file's order."""
    separator: str
    is_quoted: bool
    header_lines: int
    has_r_blanks: bool
    has_decimal_commas: bool
    extra_fields: tuple[int, int]
    """Whether each line starts with a row number or a separator, and whether it ends with one."""

    @property
    def layout(self) -> Layout:
        return layouts()[self.layout_name]

    @property
    def width(self) -> int:
        return len(self.names)

    def as_published(self, data: bytes) -> bytes:
        """Whole lines as the agencies write them: pipes, points, no quotes, Unix line ends."""
        if not data.endswith(b"\n"):
            data += b"\n"
        if not data.isascii():
            data = data.replace(codecs.BOM_UTF8, b"").decode(errors="replace").encode()
        if b"\r" in data:
            data = data.replace(b"\r", b"")
        if self.is_quoted and b'"' in data:
            lines = data.decode().split("\n")
            data = "\n".join("|".join(split_line(x, self.separator, True)) for x in lines).encode()
        elif self.separator != "|":
            data = data.replace(self.separator.encode(), b"|")
        if self.has_decimal_commas:
            data = re.sub(rb"\.(?=\d{3}\D)(?<=\d\.)", b"", data)
            data = re.sub(rb",(?=\d)(?<=\d,)", b".", data)
        is_numbered, is_closed = self.extra_fields
        if is_numbered:
            data = re.sub(rb"(?m)^\d*\|", b"", data)
        return data.replace(b"|\n", b"\n") if is_closed else data


def recognise_source(source: Source) -> AgencyFile | None:
    """None for a source that is not data at all, such as a README."""
    head = source.read_lines(HEAD_BYTES, MAX_LINE_BYTES)
    text = head.removeprefix(codecs.BOM_UTF8).decode(errors="replace")
    lines = text.split("\n")[:HEAD_ROWS]
    widest: tuple[Rows, Rows] = [], [[]]
    for separator in SEPARATORS:
        is_quoted = separator != "|" or any('|"' in line or line[:1] == '"' for line in lines)
        rows = [split_line(line, separator, is_quoted) for line in lines]
        header_lines = next((i for i, row in enumerate(rows) if _has_number(row)), len(rows))
        written = [row for row in rows[header_lines:] if "".join(row).strip()]
        if not written:
            continue
        headers = [row for row in rows[:header_lines] if "".join(row).strip()]
        data = [[_as_published(field) for field in row] for row in written]
        width, count = Counter(map(len, data)).most_common(1)[0]
        if 2 * count > len(data) and width > len(widest[1][0]):
            widest = headers, [row for row in data if len(row) == width]
        if found := _layout_of(headers, data):
            layout_name, names, extra = found
            cells = {
                (name, field.strip())
                for row in written
                if len(row) == len(names) + sum(extra)
                for name, field in zip(names, row[extra[0] :], strict=False)
                if field
            }
            return AgencyFile(
                source=source,
                head=head,
                layout_name=layout_name,
                names=names,
                separator=separator,
                is_quoted=is_quoted,
                header_lines=header_lines,
                has_r_blanks=any(field == R_BLANK for _, field in cells),
                has_decimal_commas={_decimal_mark(*cell) for cell in cells} - {""} == {","},
                extra_fields=extra,
            )
    _refuse_data(source.name, head, lines, *widest)
    return None


def _decimal_mark(name: str, field: str) -> str:
    """The one that a field shows, if any. An amount of 241,000 shows that it is the point."""
    if not (marked := re.fullmatch(r"-?\$?\d[\d.,'\u2019\s]*?([.,])\d+", field)):
        return ""
    if may_be_grouped(name) and re.fullmatch(GROUPED.format(mark=f"[{marked[1]}]"), field):
        return "." if marked[1] == "," else ","
    return marked[1]


def _layout_of(headers: Rows, data: Rows) -> tuple[str, list[str], tuple[int, int]] | None:
    """Its name, its columns' fields, and the extra ones that a program has put around them."""
    counted = [int(row[0]) for row in data if row[0].isdecimal() and len(row[0]) < 10]
    # R and pandas write row numbers, which never repeat.
    is_opened = len(set(counted)) == len(data) or not any(row[0] for row in data)
    is_closed = not any(row[-1] for row in data)
    trimmed = {
        (before, after): [[r[before : len(r) - after] for r in part] for part in (headers, data)]
        for before, after in product(range(1 + is_opened), range(1 + is_closed))
    }
    trials = list(product(trimmed.items(), layouts().items()))
    for (extra, (titles, rows)), (name, layout) in trials:
        if titles and not extra[1] and (names := named_columns(titles[-1], rows, layout)):
            return name, names, extra
    for (extra, (titles, rows)), (name, layout) in trials:
        fitting = Counter(len(row) for row in rows if layout.fits(row))
        # A table with the same fields in another order must not be read by position.
        if 4 * fitting.total() >= len(rows) and not misplaced(titles, layout):
            return name, layout.names(fitting.most_common(1)[0][0]), extra
    return None


def split_line(line: str, separator: str, is_quoted: bool) -> list[str]:
    """Each line stands alone, so that one open quote cannot swallow the lines after it."""
    line = line.replace("\r", "")[:MAX_LINE_BYTES]
    if is_quoted and '"' in line:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def _as_published(field: str) -> str:
    """Near enough to tell a layout by."""
    field = "" if field == R_BLANK else field.strip().removesuffix(".0")
    return field if not field or field.isalnum() else ungrouped(field.replace(".", ","))


def _has_number(row: list[str]) -> bool:
    return any(_as_published(field).isdigit() for field in row)


def _refuse_data(name: str, head: bytes, lines: list[str], headers: Rows, rows: Rows) -> None:
    path = PurePath(name.lower().removesuffix(".gz"))
    is_text = path.suffix in (".txt", ".csv", ".tsv", ".dat")
    if path.name.startswith(("readme", "licen")):
        return
    if is_text and head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UnknownLayoutError(f"{name} is UTF-16 text. Save it as UTF-8.")
    if is_text and not head.strip():
        raise UnknownLayoutError(f"{name} is empty.")
    if is_text and b"\r" in head.strip() and b"\n" not in head.strip():
        raise UnknownLayoutError(f'{name} has old Macintosh line ends. Save it as "CSV UTF-8".')
    if is_text and max(map(len, lines)) > MAX_LINE_BYTES:
        raise UnknownLayoutError(f"{name} has a line of more than {MAX_LINE_BYTES:,} bytes.")
    width = max(len(rows[0]), lines[0].count("|") + 1)
    if width >= MIN_DATA_FIELDS and b"\0" not in head:
        raise UnknownLayoutError(
            f"{name} has an unknown layout: its rows have {width} fields, and do not match "
            "any file of Freddie Mac or Fannie Mae in number, order and form."
            + nearest_layout(headers, rows)
        )
