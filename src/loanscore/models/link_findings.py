"""What a fit says of its link's shapes and of its scale."""

import numpy as np

from loanscore.measures.calibration import ChiSquare
from loanscore.measures.ranking import Estimate
from loanscore.models.fit import Fit
from loanscore.models.links import SHAPE_BOUNDS, textbook_form
from loanscore.models.plain import Plain
from loanscore.models.term_tests import joint_test


class ShapeEstimate(Plain):
    """A free shape of the link, in its textbook form."""

    name: str
    value: float
    std_error: float | None
    """None on a bound."""
    interval: tuple[float, float] | None
    is_profiled: bool


def shape_estimates(fit: Fit) -> tuple[ShapeEstimate, ...]:
    link, found = fit.equation.link, []
    errors = dict(zip(link.estimated[::-1], fit.std_errors[::-1], strict=False))
    for name, value in link.shapes.items():
        ends, std_error = fit.shape_intervals.get(name), None
        if name in errors:
            wald = Estimate.normal(value, errors[name])
            ends = ends or tuple(np.clip([wald.low, wald.high], *SHAPE_BOUNDS[name]))
            up, down, step = link.nudged(name)
            slope = (
                textbook_form(name, up.shapes[name])[1] - textbook_form(name, down.shapes[name])[1]
            ) / step
            std_error = abs(slope) * errors[name]
        shown, estimate = textbook_form(name, value)
        interval = ends and sorted(textbook_form(name, end)[1] for end in ends)
        found.append(
            ShapeEstimate(
                name=shown,
                value=estimate,
                std_error=std_error,
                interval=(interval[0], interval[1]) if interval else None,
                is_profiled=name in fit.shape_intervals,
            )
        )
    return tuple(found)


def scale_test(fit: Fit) -> ChiSquare | None:
    """That the scale is the same for every loan: by likelihood ratio if valid, else by Wald."""
    spreads, first = np.array(fit.equation.scale_coefficients), len(fit.equation.coefficients)
    if not len(spreads):
        return None
    if fit.has_true_likelihood and fit.homoskedastic_log_likelihood is not None:
        return ChiSquare.of(
            2 * (fit.log_likelihood - fit.homoskedastic_log_likelihood), len(spreads)
        )
    place = slice(first, first + len(spreads))
    return ChiSquare.of(
        joint_test("scale", spreads, fit.covariance[place, place]).statistic, len(spreads)
    )
