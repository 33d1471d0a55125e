"""Macro series as grids of area by month, in which a million look-ups are one gather."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import reduce

import numpy as np
import polars as pl
from pydantic import BaseModel

from loanscore.data.macro.months import date_of
from loanscore.schemas.macro import LEVELS, MARKET_RATES, SERIES, Level

Places = dict[Level, np.ndarray]
"""Each row's area at each level, as a position in `Macro.areas`. Zero is an unknown area."""


class SeriesSource(BaseModel):
    series: str
    levels: list[Level]
    first_month: date | None
    last_month: date | None
    files: list[str]


@dataclass(frozen=True)
class Found:
    """One series for some rows, each from a single area."""

    values: list[np.ndarray]
    """One array for each date asked for, with NaN where the series has nothing."""
    row: np.ndarray
    level: np.ndarray
    """A position in `LEVELS`, or one past its end where no area has any of the dates."""


@dataclass(frozen=True)
class Grid:
    values: np.ndarray
    """The first row is blank, and so are the first and last columns unless it is a rule."""
    is_carried: np.ndarray
    first_month: int
    rows: dict[Level, np.ndarray]
    """For the levels that it is given at, the row of each of `Macro.areas`."""

    def cells(self, row: np.ndarray, month: np.ndarray | int) -> np.ndarray:
        width = self.values.shape[1]
        return row * width + np.clip(month - self.first_month, 0, width - 1)

    def at(self, row: np.ndarray, month: np.ndarray | int) -> np.ndarray:
        return self.values.take(self.cells(row, month))

    def look_up(self, places: Places, months: Sequence[np.ndarray]) -> Found:
        """From the finest area that has the most of a row's dates.

        Areas' indexes have different bases, so a row must not mix them.
        """
        (finest, rows), *coarser = self.rows.items()
        row = rows[places[finest]]
        values = [self.at(row, month) for month in months]
        lacking = _blanks(values)
        level = np.full(len(row), LEVELS.index(finest), np.int8)
        for name, rows in coarser:
            short = np.flatnonzero(lacking)
            other = rows[places[name][short]]
            tried = [self.at(other, month[short]) for month in months]
            lacks = _blanks(tried)
            better = lacks < lacking[short]
            moved = short[better]
            row[moved], level[moved] = other[better], LEVELS.index(name)
            lacking[moved] = lacks[better]
            for kept, new in zip(values, tried, strict=True):
                kept[moved] = new[better]
        level[lacking == len(months)] = len(LEVELS)
        return Found(values, row, level)

    def continued(self, month: int, factors: np.ndarray, shifts: np.ndarray) -> Grid:
        """The series up to `month`, and then its value there times `factors` plus `shifts`."""
        rows = np.arange(len(self.values))[:, None]
        past = self.at(rows, np.arange(min(self.first_month, month), month + 1))
        future = np.maximum(past[:, -1:] * factors + shifts, np.minimum(past[:, -1:], 0.5))
        values = np.hstack([past, future, np.full((len(rows), 1), np.nan)])
        return Grid(values, np.zeros(values.shape, bool), min(self.first_month, month), self.rows)


@dataclass(frozen=True)
class Macro:
    grids: dict[str, Grid] = field(default_factory=dict)
    areas: dict[Level, list[str]] = field(default_factory=dict)
    sources: list[SeriesSource] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, rows: pl.DataFrame, notes: Sequence[str] = ()) -> Macro:
        """`rows` are observations, with the `file` that each came from."""
        areas = {level: sorted(rows.filter(level=level)["area"].unique()) for level in LEVELS}
        given = rows.partition_by("series", as_dict=True)
        parts = {name: given[name,] for name in SERIES if (name,) in given}
        return cls(
            {name: _grid(part, SERIES[name].carry_months, areas) for name, part in parts.items()},
            areas,
            [_source(name, part) for name, part in parts.items()],
            list(notes),
        )

    @property
    def is_synthetic(self) -> bool:
        return any("synthetic" in file.lower() for s in self.sources for file in s.files)

    def places(self, loans: pl.DataFrame) -> Places:
        """`loans` has whichever of zip3, msa and state are known."""
        places: Places = {"nation": np.full(loans.height, len(self.areas["nation"]))}
        for level in LEVELS[:-1]:
            codes = loans[level] if level in loans else pl.repeat(None, loans.height, eager=True)
            if level == "zip3":  # a lender's table may hold all five digits, or lose the zeros
                text = codes.cast(pl.String)
                codes = (
                    text.str.zfill(5)
                    .str.head(3)
                    .zip_with(text.str.len_chars() > 3, text.str.zfill(3))
                )
            known = (
                codes.cast(pl.String)
                .str.to_uppercase()
                .cast(pl.Enum(self.areas[level]), strict=False)
            )
            places[level] = known.to_physical().cast(pl.Int64).fill_null(-1).to_numpy() + 1
        return places

    def market_rate(self, places: Places, month: np.ndarray, term: np.ndarray) -> np.ndarray:
        thirty, fifteen = (self.grids[n].look_up(places, [month]).values[0] for n in MARKET_RATES)
        return blended_rate(thirty, fifteen, term)

    def with_grids(self, grids: Mapping[str, Grid]) -> Macro:
        return replace(self, grids=self.grids | dict(grids))


def blended_rate(thirty: np.ndarray, fifteen: np.ndarray, term: np.ndarray) -> np.ndarray:
    """The market rate for a term in months, on a straight line between 15 and 30 years."""
    short = np.clip((360 - term) / 180, 0, 1)
    return np.where(short == 0, thirty, short * fifteen + (1 - short) * thirty)


def _blanks(values: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(np.add, (np.isnan(v).view(np.int8) for v in values))


def _grid(part: pl.DataFrame, carry: int | None, areas: dict[Level, list[str]]) -> Grid:
    rows: dict[Level, np.ndarray] = {}
    row, count = np.zeros(part.height, np.intp), 0
    for level in LEVELS:
        here = (part["level"] == level).to_numpy()
        if here.any():
            codes = part["area"].filter(here).cast(pl.Enum(areas[level])).to_physical().to_numpy()
            present, rank = np.unique(codes, return_inverse=True)
            rows[level] = np.zeros(len(areas[level]) + 1, np.intp)
            rows[level][present.astype(np.intp) + 1] = count + 1 + np.arange(len(present))
            row[here], count = count + 1 + rank, count + len(present)
    month = part["month"].to_numpy()
    first, last = int(month.min()) - 1, int(month.max()) + (carry or 0) + 1
    values = np.full((count + 1, last - first + 1), np.nan)
    values[row, month - first] = part["value"].to_numpy()
    column, is_given = np.arange(values.shape[1]), ~np.isnan(values)
    latest = np.maximum.accumulate(np.where(is_given, column, 0), axis=1)
    if carry is None:
        latest = np.maximum(latest, is_given.argmax(axis=1)[:, None])
        return Grid(np.take_along_axis(values, latest, 1), np.zeros_like(is_given), first, rows)
    values = np.where(column - latest <= carry, np.take_along_axis(values, latest, 1), np.nan)
    return Grid(values, ~is_given & ~np.isnan(values), first, rows)


def _source(name: str, part: pl.DataFrame) -> SeriesSource:
    months, is_rule = part["month"].to_numpy(), SERIES[name].carry_months is None
    return SeriesSource(
        series=name,
        levels=[level for level in LEVELS if level in part["level"]],
        first_month=None if is_rule else date_of(int(months.min())),
        last_month=None if is_rule else date_of(int(months.max())),
        files=sorted(part["file"].drop_nulls().unique()),
    )
