"""The agencies' file layouts, each a data file in `layouts/`."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from loanscore.schemas.canonical import LOAN_ID_PATTERNS, Table
from loanscore.schemas.data_files import FOLDER, read_toml

Agency = Literal["freddie", "fannie", "lender"]
LENDER: Agency = "lender"
"""Stands in the place of an agency for a lender's own book."""


class Layout(BaseModel):
    """A file with `based_on` starts from that layout, and gives only the positions that differ."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    title: str
    agency: Agency
    holds: tuple[Table, ...]
    widths: tuple[int, ...] = ()
    """Numbers of fields. A narrower file lacks the last fields."""
    signature: dict[int, str] = {}
    """Patterns, by position from 1, that tell this layout from others of the same width."""
    fields: dict[int, str] = {}
    month_format: Literal["YYYYMM", "MMYYYY", "MM/YYYY"]
    """MM/YYYY also covers MM/DD/YYYY."""
    zip_digits: int = 3
    codes: dict[str, dict[str, str]] = {}
    """By field, the canonical spelling of this layout's own codes."""
    negated: tuple[str, ...] = ()

    def names(self, width: int) -> list[str]:
        return [self.fields[position] for position in range(1, width + 1)]

    @property
    def id_position(self) -> int:
        return next(position for position, name in self.fields.items() if name == "loan_id")

    def fits(self, row: Sequence[str]) -> bool:
        return len(row) in self.widths and not self.misfits(row)

    def misfits(self, row: Sequence[str]) -> list[int]:
        """The positions of the fields that lack their form."""
        patterns = {self.id_position: LOAN_ID_PATTERNS[self.agency]} | self.signature
        return [
            position
            for position, pattern in patterns.items()
            if position <= len(row) and not re.fullmatch(pattern, row[position - 1])
        ]


@cache
def layouts() -> dict[str, Layout]:
    written = {
        file.name.removesuffix(".toml"): read_toml(f"layouts/{file.name}")
        for file in FOLDER.joinpath("layouts").iterdir()
        if file.name.endswith(".toml")
    }

    def resolve(name: str) -> dict[str, Any]:
        own = dict(written[name])
        if "based_on" not in own:
            return own
        base = resolve(own.pop("based_on"))
        return base | own | {"fields": base["fields"] | own["fields"]}

    return {name: Layout(**resolve(name)) for name in sorted(written)}
