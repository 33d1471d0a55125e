"""Move a fitted model to another mean PD."""

import numpy as np

from loanscore.models.cohorts import intercept_shift
from loanscore.models.design import Design, dense_columns
from loanscore.models.fit import Fit
from loanscore.models.response import response
from loanscore.models.variables import Values


def at_rate(fit: Fit, values: Values, weight: np.ndarray, rate: float) -> tuple[Fit, float]:
    """The fit with a mean PD of `rate` on these loans, and the shift of its intercept.

    The log-odds of the mean PD keep their error. Holding the shift itself fixed would not do:
    under a flexible link, its size in PD depends on shapes that may be barely known.
    """
    equation, rows, share = fit.equation, len(weight), weight / weight.sum()
    numerator, shrink = equation.numerator(values, rows), equation.shrink(values, rows)
    shift = intercept_shift(equation.link, numerator, shrink, share, rate)
    design = Design.of(equation.terms, values, rows)
    scale = dense_columns(equation.scale_terms, values, rows)

    def log_odds_gradient(by: float) -> np.ndarray:
        spreads = np.array(equation.scale_coefficients)
        mean = response(equation.link, numerator + by, scale, spreads, share)
        gradient = np.append(design.project(mean.per_numerator), mean.gradient)
        return gradient / (mean.total * (1 - mean.total))

    before, after = log_odds_gradient(0), log_odds_gradient(shift)
    jacobian = np.eye(len(before))
    jacobian[0] += (before - after) / after[0]
    moved = {
        "equation": equation.with_intercept(equation.coefficients[0] + shift),
        "covariance": jacobian @ fit.covariance @ jacobian.T,
    }
    return fit.model_copy(update=moved), shift
