"""Checks on a finished equation, by small regressions on its own index."""

from collections.abc import Sequence

import numpy as np

from loanscore.measures.ranking import Estimate
from loanscore.models.design import Design
from loanscore.models.equation import Equation
from loanscore.models.estimation import estimate
from loanscore.models.sample import Sample
from loanscore.models.terms import sums_of
from loanscore.models.variables import Values


def regress(
    columns: Sequence[np.ndarray],
    sample: Sample,
    offset: np.ndarray | float = 0.0,
    start: Sequence[float] | None = None,
) -> list[Estimate | None]:
    """A logit's intercept and slopes. One that these loans cannot estimate is None."""
    design = Design.of_columns(columns, sample.rows)
    first, no_penalty = None if start is None else np.array(start), np.zeros((design.width,) * 2)
    found = estimate(design, sample, penalty=no_penalty, offset=offset, start=first)
    unusable = found.aliased | found.separated | (not found.converged)
    return [
        None if lost else Estimate.normal(value, np.sqrt(variance))
        for value, variance, lost in zip(
            found.coefficients, np.diag(found.covariance), unusable, strict=True
        )
    ]


def retest_pairs(equation: Equation, values: Values, sample: Sample) -> dict[str, Estimate | None]:
    """How much of each interaction's fitted effect other loans bear out: 1 is all, and 0 none."""
    effects = dict(zip(equation.terms, equation.effects, strict=True))
    pairs = {term.name: [effect] for term, effect in effects.items() if len(term.bases) > 1}
    if not pairs or not 0 < sample.bad_rate < 1:
        return dict.fromkeys(pairs)
    mains = [effect for term, effect in effects.items() if len(term.bases) == 1]
    parts = sums_of([mains, *pairs.values()], values, sample.rows)
    return dict(zip(pairs, regress(list(parts), sample)[2:], strict=True))


def variance_inflation(equation: Equation, values: Values, weight: np.ndarray) -> dict[str, float]:
    """How far the other variables' fitted effects repeat each one's: 1 means not at all."""
    parts: dict[str, np.ndarray] = {}
    own = sums_of([[effect] for effect in equation.effects], values, len(weight))
    for term, part in zip(equation.terms, own, strict=True):
        traits = equation.traits_of(term.variables)
        if len(traits) == 1 and np.ptp(part) > 1e-9:
            parts[traits[0]] = parts.get(traits[0], 0.0) + part
    if len(parts) < 2:
        return dict.fromkeys(parts, 1.0)
    covariance = np.cov(list(parts.values()), aweights=weight)
    correlation = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    inflation = np.diag(np.linalg.inv(correlation + 1e-9 * np.eye(len(parts))))
    return dict(zip(parts, inflation.tolist(), strict=True))
