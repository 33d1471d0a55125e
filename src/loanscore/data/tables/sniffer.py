"""What DuckDB's CSV sniffer makes of a table's opening rows."""

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from loanscore.data.tables.spellings import MISSING, MISSING_AMONG_NUMBERS
from loanscore.errors import InputError

_MISLEADING = re.compile(r'"[^"]*"|\'|(?<![^;\t|\n])[^,;\t|\n"]*\d,\d[^,;\t|\n"]*(?![^;\t|\n])')
"""Quoted text, apostrophes and decimal commas, in which the sniffer would see a dialect."""
_DIALECT = """delim=',', quote='"', escape='"', comment='', new_line='\\n'"""
_UNTYPED = "all_varchar=true"
_SHOWN_CELLS = 200
_SHOWN_CHARACTERS = 40


def delimiter(opening: str) -> str:
    lenient = "null_padding=true, strict_mode=false"  # Faulty rows are reported later.
    return str(_sniffed("Delimiter", _MISLEADING.sub("x", opening), f"{_UNTYPED}, {lenient}"))


def title_length(rows: Sequence[Sequence[str]]) -> int:
    """How many of these rows stand above the table."""
    # The sniffer knows no title that a spreadsheet has padded, so empty cells are left out.
    # The first stays, because pandas and R leave their index unnamed.
    unpadded = ([first, *filter(str.strip, rest)] for first, *rest in rows)
    return int(_sniffed("SkipRows", _as_csv(unpadded), f"{_UNTYPED}, {_DIALECT}"))


def heads_figures(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row names two or more columns of numbers, dates or booleans."""
    named = "[c FOR c IN Columns IF c.type <> 'VARCHAR' AND c.name NOT SIMILAR TO 'column[0-9]+']"
    missing = sorted(MISSING | MISSING_AMONG_NUMBERS)
    options = f"{_DIALECT}, nullstr={missing}"
    return bool(_sniffed(f"len({named}) > 1", _as_csv(rows).lower(), options))


def _as_csv(rows: Iterable[Sequence[str]]) -> str:
    sample, width = io.StringIO(), 0
    writer = csv.writer(sample, quoting=csv.QUOTE_ALL, lineterminator="\n")
    for row in rows:
        cells = [cell.strip()[:_SHOWN_CHARACTERS] for cell in row[:_SHOWN_CELLS]]
        width = max(width, len(cells))  # The sniffer gives up at a row shorter than one above.
        writer.writerow(cells + [""] * (width - len(cells)))
    return sample.getvalue()


@lru_cache(maxsize=4)
def _sniffed(answer: str, sample: str, options: str) -> Any:
    """`answer` is an expression in the columns of `sniff_csv`."""
    import duckdb

    with tempfile.TemporaryDirectory() as folder, _database().cursor() as cursor:
        copy = Path(folder, "sample.csv")
        copy.write_text(sample, encoding="utf-8", newline="")
        quoted = str(copy).replace("'", "''")  # A bound parameter would import pandas.
        query = f"SELECT {answer} FROM sniff_csv('{quoted}', {options})"
        try:
            return cursor.sql(query).fetchall()[0][0]
        except duckdb.Error as error:
            raise InputError("its fields cannot be told apart. Set `delimiter`.") from error


@cache
def _database() -> Any:
    import duckdb

    offline = {"autoload_known_extensions": False, "autoinstall_known_extensions": False}
    return duckdb.connect(config={"threads": 1, **offline})
