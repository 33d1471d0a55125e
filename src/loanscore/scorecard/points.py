"""The points scale: points = offset − factor · ln(PD / (1 − PD))."""

from math import log

import numpy as np

from loanscore.conf.lending import PointsSettings
from loanscore.models.bases import evidence_of
from loanscore.models.equation import Equation
from loanscore.models.terms import Term, spans


def factor(scale: PointsSettings) -> float:
    return scale.to_double_odds / log(2)


def to_points(log_odds: np.ndarray | float, scale: PointsSettings) -> np.ndarray:
    return np.asarray(scale.base_score - factor(scale) * (log(scale.base_odds) + log_odds))


def is_binned_card(equation: Equation) -> bool:
    return bool(equation.terms) and all(evidence_of(term.bases[0]) for term in equation.terms)


def base_points(equation: Equation, scale: PointsSettings) -> float:
    """The points before any term. A binned card's are whole, like those of its bins."""
    exact = float(to_points(equation.coefficients[0], scale))
    return float(round(exact)) if is_binned_card(equation) else exact


def points(equation: Equation, index: np.ndarray, scale: PointsSettings) -> np.ndarray:
    """A binned card's points are its printed sum, which is within half a point of the PD's."""
    if not is_binned_card(equation):
        return to_points(equation.link.log_odds(index), scale)
    return base_points(equation, scale) + np.round(
        factor(scale) * (equation.coefficients[0] - index)
    )


def with_whole_points(equation: Equation, scale: PointsSettings) -> Equation:
    """Move each bin's effect to the nearest whole point, so that the printed card is the model."""
    terms = []
    for term, place in zip(equation.terms, spans(equation.terms), strict=True):
        basis, per_unit = term.bases[0], equation.coefficients[place.start] * factor(scale)
        if evidence := evidence_of(basis):
            whole = np.round(np.array(evidence.woe) * per_unit)
            column = whole / per_unit if whole.any() else whole
            evidence = evidence.model_copy(update={"column": tuple(column.tolist())})
            term = Term(bases=(basis.model_copy(update={"evidence": evidence}),))
        terms.append(term)
    return equation.model_copy(update={"terms": tuple(terms)})
