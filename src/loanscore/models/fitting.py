"""Fit frozen terms, with their shapes and cohort intercepts, into a finished `Fit`."""

from collections.abc import Mapping, Sequence

import numpy as np

from loanscore.errors import InputError
from loanscore.models.cohorts import COHORT, COHORT_RIDGE, cohort_terms, to_one_level
from loanscore.models.design import Design
from loanscore.models.equation import Equation, needed_by
from loanscore.models.estimation import estimate
from loanscore.models.fit import Fit
from loanscore.models.sample import ErrorKind, Sample
from loanscore.models.shapes import at_bound, shape_bounds
from loanscore.models.term_tests import term_test
from loanscore.models.terms import Term, spans
from loanscore.models.variables import Shape, Values, Variable, take

_REFERENCE_ROWS = 500


def design_with_cohorts(terms: Sequence[Term], values: Values, sample: Sample) -> Design:
    pooled = values if sample.cohort is None else {**values, COHORT: sample.cohort}
    return Design.of([*terms, *cohort_terms(sample)], pooled, sample.rows, centre=True)


def cohort_ridge(scoring: int, width: int) -> np.ndarray:
    return np.diag(COHORT_RIDGE * (np.arange(width) >= scoring))


def fit_terms(
    variables: Sequence[Variable],
    terms: Sequence[Term],
    values: Values,
    sample: Sample,
    *,
    errors: ErrorKind | None = None,
    shapes: Mapping[str, Shape] | None = None,
    penalty: np.ndarray | None = None,
    start: np.ndarray | None = None,
) -> Fit:
    """Estimate frozen terms. `penalty` and `start` cover the intercept and the terms."""
    variables = needed_by(terms, variables)
    design = design_with_cohorts(terms, values, sample)
    scoring = 1 + sum(term.width for term in terms)
    cohorts = design.width - scoring
    bounds = shape_bounds(shapes or {}, terms, variables)
    ridge = cohort_ridge(scoring, design.width)
    found = estimate(
        design,
        sample,
        errors=errors,
        penalty=ridge if penalty is None else ridge + np.pad(penalty, (0, cohorts)),
        bounds=bounds,
        start=None if start is None else np.pad(start, (0, cohorts)),
    )
    if not found.converged:
        raise InputError(
            f"The fit did not converge in {found.steps} steps. Remove terms that nearly repeat "
            "each other or that only a few loans inform."
        )
    uncentring = design.uncentring
    centred = np.linalg.solve(uncentring, found.coefficients)
    one_level, jacobian = to_one_level(design, centred, sample, scoring)
    coefficients = uncentring[:scoring, :scoring] @ one_level
    jacobian = uncentring[:scoring, :scoring] @ jacobian @ np.linalg.inv(uncentring)

    rows = sample.spread_rows(_REFERENCE_ROWS)
    equation = Equation(
        variables=tuple(variables), terms=tuple(terms), coefficients=tuple(coefficients.tolist())
    ).with_cautious_fallbacks(take(values, rows), sample.weights[rows])
    labels = np.array(equation.labels)
    shifts = np.zeros(0)
    for term in cohort_terms(sample):
        shifts = term.table @ centred[scoring:] + centred[0] - one_level[0]
    return Fit(
        equation=equation,
        covariance=jacobian @ found.covariance @ jacobian.T,
        errors=found.errors,
        weight_kind=None if sample.weight is None else sample.weight_kind,
        is_penalised=penalty is not None,
        rows=sample.rows,
        observations=sample.observations,
        bad_rate=sample.bad_rate,
        log_likelihood=found.log_likelihood,
        null_log_likelihood=found.null_log_likelihood,
        degrees=float(found.degrees.sum()),
        steps=found.steps,
        aliased=tuple(labels[found.aliased[:scoring]].tolist()),
        separated=tuple(labels[found.separated[:scoring]].tolist()),
        at_bound=tuple(labels[at_bound(bounds, coefficients)].tolist()),
        cohort_shifts=tuple(shifts.tolist()),
        tests=tuple(
            term_test(
                term, place, found.coefficients, found.covariance, found.information, found.degrees
            )
            for term, place in zip(terms, spans(terms), strict=True)
        ),
    )
