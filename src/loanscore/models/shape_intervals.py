"""Profile-likelihood intervals for a link's shapes, whose likelihood is far from quadratic."""

from dataclasses import replace

import numpy as np

from loanscore.models.link_likelihood import Linked
from loanscore.models.link_search import best_of, objective
from loanscore.models.links import SHAPE_BOUNDS
from loanscore.models.solver import Bounds, Solution

_ROOT_CHI_SQUARE_95 = 1.96
_MOST_FITS = 12


def profile_intervals(
    likelihood: Linked, solution: Solution, bounds: Bounds | None
) -> dict[str, tuple[float, float]]:
    """Each free shape's 95% interval, which may reach its bounds."""
    return {
        name: (
            _end(likelihood, solution, bounds, name, SHAPE_BOUNDS[name][0]),
            _end(likelihood, solution, bounds, name, SHAPE_BOUNDS[name][1]),
        )
        for name in likelihood.curve.link.free
    }


def _end(
    likelihood: Linked, solution: Solution, bounds: Bounds | None, name: str, bound: float
) -> float:
    """Walk towards the bound, then close in. The root of the deviance is nearly straight."""
    link, slopes = likelihood.curve.link, likelihood.design.width
    position = len(solution.theta) - len(link.free) + link.free.index(name)
    estimate, start = solution.theta[position], np.delete(solution.theta, position)
    top, reach = objective(likelihood, solution), abs(bound - estimate)
    inside, outside, distance = (0.0, 0.0), None, min(0.2, reach)
    for _ in range(_MOST_FITS if reach else 0):
        value = np.clip(estimate + np.sign(bound - estimate) * distance, *SHAPE_BOUNDS[name])
        held = link.model_copy(update={"fixed": link.fixed | {name: float(value)}})
        curve = replace(likelihood.curve, link=held)
        inner = Linked(likelihood.design, likelihood.scale, likelihood.sample, curve)
        found = best_of(inner, [start], solution.penalty[:slopes, :slopes], bounds, 1e-4)
        root = np.sqrt(2 * max(top - objective(inner, found), 0))
        if abs(root - _ROOT_CHI_SQUARE_95) < 0.005:
            break
        if root > _ROOT_CHI_SQUARE_95:
            outside = (distance, min(root, 3 * _ROOT_CHI_SQUARE_95))
        elif distance == reach:
            return bound
        else:
            inside, start = (distance, root), found.theta
        if outside:
            distance = float(
                np.interp(_ROOT_CHI_SQUARE_95, (inside[1], outside[1]), (inside[0], outside[0]))
            )
        else:
            distance = min(reach, distance * min(1.1 * _ROOT_CHI_SQUARE_95 / max(root, 1e-9), 4))
    return float(estimate + np.sign(bound - estimate) * distance)
