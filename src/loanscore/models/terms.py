"""A term is a product of bases: one for a main effect, more for an interaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import accumulate, pairwise, product
from math import prod

import numpy as np

from loanscore.measures.threads import blocks_of, in_parallel
from loanscore.models.bases import Basis, Bins, Entry, Linear, Ramps
from loanscore.models.plain import Plain
from loanscore.models.variables import Number, Values, take


class Term(Plain):
    bases: tuple[Basis, ...]

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(basis.variable for basis in self.bases)

    @property
    def name(self) -> str:
        return ":".join(self.variables)

    @property
    def labels(self) -> list[str]:
        return [":".join(parts) for parts in product(*(basis.labels for basis in self.bases))]

    @property
    def table(self) -> np.ndarray:
        return table_of(self.bases)

    @property
    def width(self) -> int:
        return prod(basis.width for basis in self.bases)

    def effect(self, coefficients: np.ndarray) -> Effect:
        shape = [basis.nodes for basis in self.bases]
        # Summed cell by cell, since a matrix product's rounding depends on the machine.
        return Effect(self.bases, (self.table * coefficients).sum(axis=1).reshape(shape))


@lru_cache(512)
def table_of(bases: tuple[Basis, ...]) -> np.ndarray:
    table = reduce(np.kron, [basis.table for basis in bases])
    table.flags.writeable = False
    return table


def labels_of(terms: Sequence[Term]) -> list[str]:
    return ["Intercept", *(label for term in terms for label in term.labels)]


def spans(terms: Sequence[Term]) -> list[slice]:
    """Where each term's coefficients lie. The intercept comes first."""
    ends = list(accumulate((term.width for term in terms), initial=1))
    return [slice(start, end) for start, end in pairwise(ends)]


def turning_points(variable: Number, terms: Sequence[Term]) -> np.ndarray:
    """A number's development quantiles, its knots, and both sides of each of its cuts."""
    points = [np.array(variable.quantiles)]
    for basis in (b for term in terms for b in term.bases if b.variable == variable.name):
        if isinstance(basis, Ramps):
            points.append(np.array(basis.knots))
        elif isinstance(basis, Bins):
            points += [np.array(basis.cuts), np.nextafter(basis.cuts, np.inf)]
    return np.unique(np.concatenate(points))


class Locator:
    """Locates the same loans on many bases, once for each."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._entries: dict[Basis, list[Entry]] = {}
        self._columns: dict[Basis, np.ndarray] = {}

    def entries(self, bases: Sequence[Basis]) -> list[Entry]:
        """The loans' weights on the grid of the bases' nodes, flattened."""
        joint: list[Entry] = []
        for basis in bases:
            if (found := self._entries.get(basis)) is None:
                found = self._entries[basis] = basis.locate(self._values[basis.variable])
            outers = [Entry(outer.node * basis.nodes, outer.weight) for outer in joint]
            joint = [
                Entry(outer.node + inner.node, outer.weight * inner.weight)
                for outer in outers
                for inner in found
            ] or found
        return joint or [Entry(0)]

    def columns(self, bases: Sequence[Basis]) -> np.ndarray:
        """A term's columns of the design, each as a row."""
        return reduce(
            lambda outer, inner: (outer[:, None] * inner).reshape(-1, inner.shape[1]),
            map(self._own_columns, bases),
        )

    def _own_columns(self, basis: Basis) -> np.ndarray:
        if isinstance(basis, Linear):
            return basis.column(self._values[basis.variable])[None]
        if basis not in self._columns:
            self._columns[basis] = _weighted_sum(table_of((basis,)).T, self.entries([basis]))
        return self._columns[basis]


def _weighted_sum(at_nodes: np.ndarray, entries: Sequence[Entry]) -> np.ndarray:
    total = at_nodes.take(entries[0].node, axis=-1) * entries[0].weight
    for entry in entries[1:]:
        total += at_nodes.take(entry.node, axis=-1) * entry.weight
    return total


@dataclass(frozen=True)
class Effect:
    """A fitted term: its part of the index at each node, with an axis for each basis."""

    bases: tuple[Basis, ...]
    at_nodes: np.ndarray

    def of(self, loans: Locator) -> np.ndarray:
        """Worked out loan by loan, so that the size of the batch cannot change a digit."""
        return _weighted_sum(self.at_nodes.ravel(), loans.entries(self.bases))

    def averaged(self, axis: int, means: Sequence[float]) -> Effect:
        """The effect with one basis held at the development loans' mean."""
        bases = self.bases[:axis] + self.bases[axis + 1 :]
        return Effect(bases, (np.moveaxis(self.at_nodes, axis, -1) * means).sum(axis=-1))


def sums_of(
    groups: Sequence[Sequence[Effect]], values: Values, rows: int, first: float = 0
) -> np.ndarray:
    """A row for each group of effects: `first`, plus each of them in turn, for every loan."""
    totals = np.full((len(groups), rows), float(first))

    def add_up(block: slice) -> None:
        loans = Locator(take(values, block))
        for total, effects in zip(totals, groups, strict=True):
            for effect in effects:
                total[block] += effect.of(loans)

    list(in_parallel(add_up, blocks_of(rows), rows))
    return totals
