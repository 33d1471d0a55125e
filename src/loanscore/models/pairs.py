"""Find the few interactions for which the data give evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from loanscore.models.bases import Basis
from loanscore.models.design import Design
from loanscore.models.terms import Term, spans
from loanscore.models.variables import Values

_STRENGTHS = np.logspace(-2, 6, 33)
_SHORTLIST = 2
"""How many pairs are examined exactly, for each that may be kept."""


@dataclass(frozen=True)
class Pair:
    term: Term
    gain: float
    """The rise in log marginal likelihood."""
    strength: float
    is_kept: bool


def _gain(slopes: np.ndarray, curvatures: np.ndarray) -> tuple[float, float]:
    """The best ridge's gain, ½ Σ [u² / (h + λ) − ln(1 + h / λ)], and that ridge."""
    ridge = _STRENGTHS[:, None]
    gains = (slopes**2 / (curvatures + ridge) - np.log1p(curvatures / ridge)).sum(axis=1) / 2
    return float(gains.max()), float(_STRENGTHS[gains.argmax()])


def pair_threshold(screened: int, kept: int) -> float:
    """The gain that the next pair needs: the log odds against it, given how many have passed."""
    return max(float(np.log(max(screened - kept, 1) / (kept + 1))), 2.0)


def shortlist(
    bases: Sequence[Basis], values: Values, residuals: np.ndarray, curvatures: np.ndarray, most: int
) -> list[Term]:
    """Screen every pair at once, as if its columns were unrelated to all others."""
    mains = [Term(bases=(basis,)) for basis in bases]
    design = Design.of(mains, values, len(residuals))
    slopes, information = np.zeros((2, design.width, design.width))
    for rows, block in design.blocks():
        slopes += block.T @ (block * residuals[rows, None])
        information += (block**2).T @ (block**2 * curvatures[rows, None])
    places = dict(zip(bases, spans(mains), strict=True))
    gains = {
        (a, b): _gain(
            slopes[places[a], places[b]].ravel(), information[places[a], places[b]].ravel()
        )[0]
        for a, b in combinations(bases, 2)
    }
    best = sorted(gains, key=lambda pair: -gains[pair])[: _SHORTLIST * most]
    return [Term(bases=pair) for pair in best]


def choose(
    pairs: Sequence[Term], slopes: np.ndarray, information: np.ndarray, screened: int, most: int
) -> list[Pair]:
    """Add the best pair until none gains enough, each judged net of the model and those before it.

    `slopes` and `information` cover the pairs' columns, already net of the fitted model.
    """
    waiting = {t: slice(p.start - 1, p.stop - 1) for t, p in zip(pairs, spans(pairs), strict=True)}
    kept: list[Pair] = []
    while waiting:
        judged = []
        for term, place in waiting.items():
            curvatures, axes = np.linalg.eigh(information[place, place])
            judged.append(Pair(term, *_gain(axes.T @ slopes[place], curvatures.clip(min=0)), False))
        best = max(judged, key=lambda pair: pair.gain)
        if best.gain <= pair_threshold(screened, len(kept)) or len(kept) == most:
            return kept + sorted(judged, key=lambda pair: -pair.gain)
        kept.append(Pair(best.term, best.gain, best.strength, True))
        place = waiting.pop(best.term)
        absorbed = np.linalg.solve(
            information[place, place] + best.strength * np.eye(best.term.width), information[place]
        ).T
        slopes = slopes - absorbed @ slopes[place]
        information = information - absorbed @ information[place]
    return kept
