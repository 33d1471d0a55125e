"""A term is a product of bases: one for a main effect, more for an interaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise, product
from math import prod

import numpy as np

from loanscore.models.bases import Basis, Bins, Entry, Ramps
from loanscore.models.plain import Plain
from loanscore.models.variables import Number, Values

_BLOCK_ROWS = 32_768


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
        return reduce(np.kron, [basis.table for basis in self.bases])

    @property
    def width(self) -> int:
        return prod(basis.table.shape[1] for basis in self.bases)

    def effect(self, coefficients: np.ndarray) -> "Effect":
        shape = [len(basis.table) for basis in self.bases]
        # Summed cell by cell, since a matrix product's rounding depends on the machine.
        return Effect(self.bases, (self.table * coefficients).sum(axis=1).reshape(shape))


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


def blocks_of(rows: int) -> list[slice]:
    """Few enough loans at a time to stay in the processor's cache."""
    return [slice(start, start + _BLOCK_ROWS) for start in range(0, rows, _BLOCK_ROWS)]


class Locator:
    """Locates the same loans on many bases, once for each."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self._found: dict[Basis, list[Entry]] = {}

    def entries(self, bases: Sequence[Basis]) -> list[Entry]:
        """The loans' weights on the grid of the bases' nodes, flattened."""
        joint: list[Entry] = []
        for basis in bases:
            if basis not in self._found:
                self._found[basis] = basis.locate(self._values[basis.variable])
            nodes = len(basis.table)
            joint = [
                Entry(outer.node * nodes + inner.node, outer.weight * inner.weight)
                for outer in joint
                for inner in self._found[basis]
            ] or self._found[basis]
        return joint or [Entry(0)]


@dataclass(frozen=True)
class Effect:
    """A fitted term: its part of the index at each node, with an axis for each basis."""

    bases: tuple[Basis, ...]
    at_nodes: np.ndarray

    def of(self, loans: Locator) -> np.ndarray:
        """Worked out loan by loan, so that the size of the batch cannot change a digit."""
        flat = self.at_nodes.ravel()
        return reduce(np.add, [flat[e.node] * e.weight for e in loans.entries(self.bases)])

    def averaged(self, axis: int, means: Sequence[float]) -> "Effect":
        """The effect with one basis held at the development loans' mean."""
        bases = self.bases[:axis] + self.bases[axis + 1 :]
        return Effect(bases, (np.moveaxis(self.at_nodes, axis, -1) * means).sum(axis=-1))
