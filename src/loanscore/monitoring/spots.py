"""Blind spots as a model file keeps them, and which loans fall in them."""

import operator
from typing import Literal

import numpy as np

from loanscore.measures.ranking import Estimate
from loanscore.models.plain import Plain
from loanscore.models.variables import Values, take

_BLOCK_ROWS = 8192


class Condition(Plain):
    """A test of one cleaned value. A category's value is its position among the levels."""

    variable: str
    test: Literal["<=", ">", "=", "<>", "missing"]
    value: float = 0
    special_codes: tuple[float, ...] = ()
    """Not amounts, so neither above nor below anything."""

    def holds(self, values: np.ndarray) -> np.ndarray:
        if self.test == "missing":
            return np.isnan(values)
        compare = {"<=": operator.le, ">": operator.gt, "=": operator.eq, "<>": operator.ne}
        return compare[self.test](values, self.value) & ~np.isin(values, self.special_codes)


class Axis(Plain):
    """One standardised input of the clustering: a number, or whether a category has a level."""

    variable: str
    level: int | None = None
    low: float = 0
    high: float = 1
    special_codes: tuple[float, ...] = ()
    mean: float = 0
    scale: float = 1

    def amounts(self, values: Values) -> np.ndarray:
        """With outliers drawn in, and NaN for what is not an amount."""
        column = values[self.variable]
        if self.level is not None:
            return (column == self.level).astype(float)
        is_code = np.isin(column, self.special_codes)
        return np.where(is_code, np.nan, column.clip(self.low, self.high))

    def of(self, values: Values) -> np.ndarray:
        standard = (self.amounts(values) - self.mean) / self.scale
        return np.where(np.isnan(standard), 0, standard)


class Clusters(Plain):
    axes: tuple[Axis, ...]
    centres: tuple[tuple[float, ...], ...]

    def nearest(self, values: Values) -> np.ndarray:
        centres, rows = np.array(self.centres), len(values[self.axes[0].variable])
        nearest = np.empty(rows, np.intp)
        for block in (slice(first, first + _BLOCK_ROWS) for first in range(0, rows, _BLOCK_ROWS)):
            some = take(values, block)
            points = np.array([axis.of(some) for axis in self.axes]).T
            nearest[block] = ((centres**2).sum(axis=1) / 2 - points @ centres.T).argmin(axis=1)
        return nearest


class Miss(Plain):
    """Actual against expected bads in a set of loans, once each vintage's level is taken out."""

    loans: int
    actual: float
    expected: float
    ratio: Estimate
    p_too_many: float
    p_too_few: float


class Spot(Plain):
    """A slice or a cluster where the PDs are wrong. Its figures are from the confirming loans."""

    name: str
    conditions: tuple[Condition, ...] = ()
    cluster: int | None = None
    variables: tuple[str, ...]
    """The labels of the variables that set it apart."""
    share: float
    miss: Miss
    p_value: float
    """With Holm's correction for every candidate."""

    @property
    def words(self) -> str:
        return f"{self.name}: {self.miss.ratio.value:.2g} times the expected bads"


def in_slice(conditions: tuple[Condition, ...], values: Values) -> np.ndarray:
    return np.logical_and.reduce([part.holds(values[part.variable]) for part in conditions])


class BlindSpots(Plain):
    clusters: Clusters
    spots: tuple[Spot, ...]
    candidates: int

    def members(self, values: Values) -> list[np.ndarray]:
        """For each spot, which loans are in it. Spots may overlap."""
        has_cluster = any(spot.cluster is not None for spot in self.spots)
        nearest = self.clusters.nearest(values) if has_cluster else np.empty(0)
        return [
            in_slice(spot.conditions, values) if spot.conditions else nearest == spot.cluster
            for spot in self.spots
        ]

    def first_spot(self, values: Values, rows: int) -> np.ndarray:
        """The number, from 1, of the first spot that holds each loan; 0 if none does."""
        number = np.zeros(rows, np.intp)
        for position, is_member in enumerate(self.members(values), 1):
            number[is_member & (number == 0)] = position
        return number
