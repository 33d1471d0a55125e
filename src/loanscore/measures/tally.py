"""Good and bad loans at each distinct score, from which every measure is computed."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from loanscore.errors import InputError


@dataclass(frozen=True)
class Tally:
    """Weighted counts by ascending score. Ties are grouped, so row order never matters.

    The `*_squares` hold what each cell adds to the variance of a weighted count: the weights
    themselves when they are frequencies, and their squares when they are sampling weights.
    """

    scores: np.ndarray
    bads: np.ndarray
    goods: np.ndarray
    bad_squares: np.ndarray
    good_squares: np.ndarray
    cell_of_row: np.ndarray

    @property
    def loans(self) -> np.ndarray:
        return self.bads + self.goods

    @property
    def has_both_outcomes(self) -> bool:
        return bool(self.bads.sum() > 0 and self.goods.sum() > 0)

    @property
    def effective_bads(self) -> float:
        """The number of unweighted bads that would be as informative."""
        return float(self.bads.sum() ** 2 / self.bad_squares.sum()) if self.bads.any() else 0.0

    @property
    def effective_goods(self) -> float:
        return float(self.goods.sum() ** 2 / self.good_squares.sum()) if self.goods.any() else 0.0


def tally(
    is_bad: ArrayLike,
    score: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    frequency: bool = False,
) -> Tally:
    """Group loans by score. Weights are sampling weights unless `frequency` is set."""
    outcome, risk = np.asarray(is_bad, dtype=float), np.asarray(score, dtype=float)
    if outcome.shape != risk.shape or not outcome.size:
        raise InputError("Outcomes and scores must be of one length, and not empty.")
    if np.isnan(risk).any() or not ((outcome >= 0) & (outcome <= 1)).all():
        raise InputError("Every loan needs a score, and an outcome from 0 (good) to 1 (bad).")
    scores, cell = np.unique(risk, return_inverse=True)
    counted = np.ones_like(risk) if weight is None else np.asarray(weight, dtype=float)
    bads, goods = np.bincount(cell, counted * outcome), np.bincount(cell, counted * (1 - outcome))
    if weight is None or frequency:
        return Tally(scores, bads, goods, bads, goods, cell)
    bad_squares = np.bincount(cell, counted**2 * outcome)
    good_squares = np.bincount(cell, counted**2 * (1 - outcome))
    return Tally(scores, bads, goods, bad_squares, good_squares, cell)


def quantiles(values: np.ndarray, shares: ArrayLike, weight: np.ndarray | None) -> np.ndarray:
    """Inverse-CDF quantiles, which are always values that occur."""
    if weight is None:
        ordered, cumulative = np.sort(values), np.arange(1.0, len(values) + 1)
    else:
        order = np.argsort(values)
        ordered, cumulative = values[order], np.cumsum(weight[order])
    # The allowance keeps rounding, and so the scale of the weights, from moving a quantile.
    wanted = np.asarray(shares) * cumulative[-1] * (1 - 1e-11)
    return ordered[np.searchsorted(cumulative, wanted)]
