"""Penalties that smooth curves and shrink levels, with strengths learned from the data."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from loanscore.models.bases import Ramps, evidence_of
from loanscore.models.solver import inverse
from loanscore.models.terms import Term, spans

Strengths = dict[tuple[str, str], float]
"""By term name and kind of penalty."""

_FIRST_STRENGTH = 10.0
_WEAKEST, _STRONGEST = 0.01, 1e6
_WEAKEST_ON_LEVELS = 2.0
"""Or a level of three loans, all bad, would talk its own penalty down."""
_BY_WIDTH = 0.5
"""At 0 a curve is drawn to a straight line in its variable's rank, and at 1 in its value."""
_UPDATES_A_STEP = 4


@dataclass(frozen=True)
class _Part:
    key: tuple[str, str]
    place: slice
    matrix: np.ndarray
    weakest: float = _WEAKEST


def _parts(term: Term, place: slice) -> Iterator[_Part]:
    basis = term.bases[0]
    pieces = basis.pieces if isinstance(basis, Ramps) and len(term.bases) == 1 else 0
    curve = slice(place.start, place.start + pieces)
    if pieces:
        yield _Part((term.name, "trend"), curve, np.full((pieces, pieces), 1 / pieces))
    if pieces > 1:
        assert isinstance(basis, Ramps)
        widths = np.diff(basis.knots) ** _BY_WIDTH
        bends = np.diff(np.diag(widths.mean() / widths), axis=0)
        yield _Part((term.name, "bend"), curve, bends.T @ bends)
    if term.width > pieces:
        kind = "pair" if len(term.bases) > 1 else "evidence" if evidence_of(basis) else "level"
        weakest = _WEAKEST_ON_LEVELS if kind == "level" and basis.kind == "levels" else _WEAKEST
        ridge = np.eye(term.width - pieces)
        yield _Part((term.name, kind), slice(curve.stop, place.stop), ridge, weakest)


class Smoothing:
    """The penalty on some terms. Tuning it updates `strengths` in place."""

    def __init__(self, terms: Sequence[Term], strengths: Strengths) -> None:
        places = zip(terms, spans(terms), strict=True)
        self._parts = [part for term, place in places for part in _parts(term, place)]
        self.width = 1 + sum(term.width for term in terms)
        self._strengths = strengths
        for name, kind in (part.key for part in self._parts):
            strengths.setdefault((name, kind), _WEAKEST if kind == "evidence" else _FIRST_STRENGTH)

    def matrix(self, width: int | None = None) -> np.ndarray:
        penalty = np.zeros((width or self.width,) * 2)
        for part in self._parts:
            penalty[part.place, part.place] += self._strengths[part.key] * part.matrix
        return penalty

    def tune(self, information: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """Fellner-Schall updates towards the strengths with the highest marginal likelihood.

        Each strength is drawn towards the others of its kind, so weak variables borrow from strong
        ones. `pull` is information · θ + gradient.
        """
        tuned = [part for part in self._parts if part.key[1] != "evidence"]
        for _ in range(_UPDATES_A_STEP):
            penalty = self.matrix(len(pull))
            posterior = inverse(information + penalty)
            theta = posterior @ pull
            by_kind = defaultdict(list)
            for part in tuned:
                block = (part.place, part.place)
                learnt = np.linalg.inv(penalty[block]) - posterior[block]
                degrees = max(self._strengths[part.key] * float((learnt * part.matrix).sum()), 0)
                size = theta[part.place] @ part.matrix @ theta[part.place]
                by_kind[part.key[1]].append((part, degrees, size))
            for found in by_kind.values():
                _, all_degrees, sizes = zip(*found, strict=True)
                typical = (sum(sizes) + 0.09) / (sum(all_degrees) + 1)
                for part, degrees, size in found:
                    strength = (degrees + 2) / (size + 2 * typical)
                    self._strengths[part.key] = float(np.clip(strength, part.weakest, _STRONGEST))
        return self.matrix(len(pull))
