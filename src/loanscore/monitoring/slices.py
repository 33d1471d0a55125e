"""Search for readable slices of loans whose bads differ most from their PDs.

Every pair of conditions is tried. A model that was fitted to each variable leaves no trace of a
missed interaction in either variable alone, so a tree that splits on one at a time can miss it.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg, sparse, special

from loanscore.measures.tally import quantiles
from loanscore.models.variables import Category, Number
from loanscore.monitoring.scored import ScoredLoans
from loanscore.monitoring.spots import Condition, in_slice

SMALLEST_SHARE = 0.01
_LARGEST_SHARES = (0.08, 0.5, 0.5)
"""Of each slice in turn. A small one comes first, or a broad, mild miss would swallow it."""
FEWEST_EXPECTED = 10
_CUTS = 20
_MOST_LEVELS = 20
_WEAKEST = 7.0
"""The smallest deviance, which is about z squared, that makes a slice a candidate."""
_PRICE_OF_SECOND, _PRICE_OF_THIRD = 2.0, 10.0
"""The deviance that another condition must add. Less is usually a trim that fits the noise."""

Slice = tuple[Condition, ...]


def search_slices(loans: ScoredLoans) -> Iterator[Slice]:
    """The worst slice, then the worst among the loans left, for too many bads and too few."""
    grid = _Grid(loans)
    everything = grid.pair_totals(np.arange(len(loans)))
    for direction in (1, -1):
        totals, is_left = everything, np.ones(len(loans), bool)
        for largest in _LARGEST_SHARES:
            if not (found := grid.best_slice(totals, is_left, direction, largest)):
                continue
            yield found
            is_taken = is_left & in_slice(found, loans.values)
            totals = totals - grid.pair_totals(np.flatnonzero(is_taken))
            is_left &= ~is_taken


class _Grid:
    """The loans in cells, of which every condition is a union."""

    def __init__(self, loans: ScoredLoans) -> None:
        self._values = loans.values
        self._conditions: list[Condition] = []
        cells, unions, width = [], [], 0
        for variable in loans.variables:
            conditions, cell, examples = _cells(variable, loans)
            self._conditions += conditions
            holds = [condition.holds(examples) for condition in conditions]
            unions.append(np.array(holds, float).reshape(len(conditions), len(examples)))
            cells.append(width + cell)
            width += len(examples)
        self._unions = linalg.block_diag(*unions)
        columns = np.column_stack(cells).ravel()
        starts = np.arange(len(loans) + 1) * len(cells)
        self._cells = sparse.csr_array(
            (np.ones(len(columns)), columns, starts), (len(loans), width)
        )
        # On the scale of the evidence, whatever the unit of the weights.
        weight = loans.weights / loans.weight_of_a_bad
        self._amounts = np.array(
            [weight * loans.is_bad, weight * loans.risk, weight / weight.sum()]
        )
        self._mean_weight = weight.sum()

    def pair_totals(self, rows: np.ndarray) -> np.ndarray:
        """Actual bads, expected bads and share of loans, for each pair of conditions."""
        cells = self._cells[rows]
        across = cells.T.tocsr()
        by_cell = [(across @ cells.multiply(x[rows, None])).toarray() for x in self._amounts]
        return self._unions @ np.array(by_cell) @ self._unions.T

    def best_slice(
        self, totals: np.ndarray, is_left: np.ndarray, direction: int, largest: float
    ) -> Slice:
        if not self._conditions:
            return ()
        merit = self._deviance(totals, direction) - _PRICE_OF_SECOND * (1 - np.eye(totals.shape[1]))
        merit[totals[2] > largest] = 0
        first, second = np.unravel_index(merit.argmax(), merit.shape)
        if merit[first, second] < _WEAKEST:
            return ()
        found = tuple(self._conditions[position] for position in sorted({first, second}))
        rows = np.flatnonzero(is_left & in_slice(found, self._values))
        third = self._deviance(
            self._amounts[:, rows] @ self._cells[rows] @ self._unions.T, direction
        )
        if third.max() > self._deviance(totals[:, first, second], direction) + _PRICE_OF_THIRD:
            return (*found, self._conditions[third.argmax()])
        return found

    def _deviance(self, totals: np.ndarray, direction: int) -> np.ndarray:
        """The binomial deviance of slices that miss in this direction, and are of a usable size."""
        actual, expected, share = totals.clip(min=0)
        loans = share * self._mean_weight
        is_usable = share >= SMALLEST_SHARE
        is_usable &= (expected >= FEWEST_EXPECTED) & (direction * (actual - expected) > 0)
        goods, expected_goods = (loans - actual).clip(min=0), (loans - expected).clip(min=1e-9)
        deviance = special.kl_div(actual, expected) + special.kl_div(goods, expected_goods)
        return np.where(is_usable, 2 * deviance, 0)


def _cells(
    variable: Number | Category, loans: ScoredLoans
) -> tuple[list[Condition], np.ndarray, np.ndarray]:
    """The variable's conditions, each loan's cell, and a value from each cell."""
    name, values = variable.name, loans.values[variable.name]
    if isinstance(variable, Category):
        levels = range(min(len(variable.levels), _MOST_LEVELS))
        conditions = [Condition(variable=name, test="=", value=level) for level in levels]
        if len(levels) > 2:
            conditions += [Condition(variable=name, test="<>", value=level) for level in levels]
        return conditions, np.minimum(values, len(levels)), np.arange(len(levels) + 1)
    codes, is_amount = variable.special_codes, variable.is_ordinary(values)
    cuts = _round_cuts(values[is_amount], loans.weights[is_amount])
    conditions = [
        Condition(variable=name, test=test, value=cut, special_codes=codes)
        for cut in cuts
        for test in ("<=", ">")
    ]
    conditions += [Condition(variable=name, test="=", value=code) for code in codes]
    if variable.has_missing:
        conditions.append(Condition(variable=name, test="missing"))
    cell = np.searchsorted(cuts, values)
    for position, code in enumerate(codes, len(cuts) + 1):
        cell[values == code] = position
    cell[np.isnan(values)] = len(cuts) + 1 + len(codes)
    # A cut may equal a special code, so the value just under it speaks for its cell.
    return conditions, cell, np.array([*np.nextafter(cuts, -np.inf), np.inf, *codes, np.nan])


def _round_cuts(amounts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The roundest number within half a step of each of twenty quantiles."""
    if not len(amounts):
        return np.empty(0)
    shares = np.array([0.02, *(np.arange(1, _CUTS) / _CUTS), 0.98])
    reach = np.minimum(0.5 / _CUTS, np.minimum(shares, 1 - shares) / 2)
    spans = quantiles(amounts, np.array([shares - reach, shares, shares + reach]), weights)
    cuts = set()
    for low, middle, high in spans.T.tolist():
        figures = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
        cuts.add(next(figure for figure in figures if low <= figure <= high))
    return np.array(sorted(cut for cut in cuts if cut < amounts.max()))
