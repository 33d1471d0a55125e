"""What the simulator must know to write one of the agencies' layouts."""

from collections.abc import Mapping
from typing import Protocol

import polars as pl

SERVICER = "SYNTHETIC CO"


class Layout(Protocol):
    @property
    def agency(self) -> str: ...

    def loan_id(self, vintage: str, serial: pl.Expr) -> pl.Expr: ...

    def delivery_lag(self) -> pl.Expr:
        """0 for a loan in the files of its own quarter, 1 for one in the next quarter's."""

    def zip_name(self, quarter: str) -> str: ...

    def origination_files(self, quarter: str) -> dict[str, list[pl.Expr]]:
        """File names and their fields, in order, from a frame of loans."""

    def performance_files(self, quarter: str, cutoff: int) -> dict[str, list[pl.Expr]]:
        """The same, from a frame of loan-months."""


def in_positions(width: int, fields: Mapping[int, pl.Expr | str]) -> list[pl.Expr]:
    """Lay out fields, or columns by name, at positions counted from 1. The rest stay blank."""
    chosen = (fields.get(position, pl.lit(None, pl.String)) for position in range(1, width + 1))
    return [
        (pl.col(field) if isinstance(field, str) else field).alias(str(position))
        for position, field in enumerate(chosen, 1)
    ]


def padded(number: pl.Expr, digits: int) -> pl.Expr:
    return number.cast(pl.String).str.zfill(digits)


def three_decimals(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Decimal(6, 3))


def text_if(condition: pl.Expr, text: str, otherwise: pl.Expr | str | None = None) -> pl.Expr:
    rest = otherwise if isinstance(otherwise, pl.Expr) else pl.lit(otherwise, pl.String)
    return pl.when(condition).then(pl.lit(text)).otherwise(rest)
