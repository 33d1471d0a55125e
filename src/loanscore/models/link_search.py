"""Find the best shapes of a flexible link, starting from the fitted logit."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from loanscore.errors import InputError
from loanscore.models.anchored_curve import AnchoredCurve
from loanscore.models.likelihood import Logit
from loanscore.models.link_likelihood import Linked
from loanscore.models.links import SHAPE_BOUNDS, Link
from loanscore.models.solver import Bounds, Solution, maximise

_TOLERANCE = 1e-9
_PILOT_ROWS = 15_000


def linked(logit: Logit, theta: np.ndarray, link: Link, scale: np.ndarray) -> Linked:
    log_odds = logit.design.times(theta)
    parameters = len(theta) + scale.shape[1] + len(link.free)
    if link.free and len(np.unique((log_odds + scale.sum(axis=1))[:100_000].round(9))) < parameters:
        raise InputError(
            f"The {link.name} link has shapes to estimate, but the terms give fewer distinct rows "
            f"than its {parameters} parameters. Use a link with fixed shapes."
        )
    if (
        scale.shape[1]
        and np.linalg.matrix_rank(scale / (np.abs(scale).max(axis=0) + 1e-9)) < scale.shape[1]
    ):
        raise InputError("The scale's terms must vary, and must not repeat each other.")
    curve = AnchoredCurve.around(link, log_odds, logit.curvatures(theta))
    return Linked(logit.design, scale, logit.sample, curve)


def best_solution(
    likelihood: Linked, logit_theta: np.ndarray, penalty: np.ndarray, bounds: Bounds | None
) -> Solution:
    """On a large sample the starts are tried on a pilot, and only the best is finished on all."""
    curve, starts = likelihood.curve, []
    for shapes in curve.link.starts:
        theta = np.concatenate([logit_theta, np.zeros(likelihood.scale.shape[1]), shapes])
        if curve.link.has_mode_at_zero:
            theta[0] += np.divide(*curve.line(curve.link.at(shapes)))
        starts.append(theta)
    pilot = likelihood.sample.pilot(_PILOT_ROWS)
    if pilot and len(starts) > 1:
        small = likelihood.taking(*pilot)
        # The pilot's coefficients are noisier than the logit's, so only its shapes are kept.
        best = best_of(
            small,
            starts,
            penalty + np.diag(np.diag(small.design.gram(small.sample.weights)) * 1e-7),
            bounds,
            1.0,
        )
        starts = [
            best.theta
            if curve.link.has_mode_at_zero
            else np.append(logit_theta, best.theta[len(logit_theta) :])
        ]
    solution = best_of(likelihood, starts, penalty, bounds, _TOLERANCE if pilot is None else 1e-4)
    return replace(solution, theta=_snapped(solution.theta, curve.link))


def best_of(
    likelihood: Linked,
    starts: list[np.ndarray],
    penalty: np.ndarray,
    bounds: Bounds | None,
    tolerance: float,
) -> Solution:
    padded = np.pad(penalty, (0, len(starts[0]) - len(penalty)))
    within = _with_shape_bounds(bounds, likelihood)
    solutions = [
        maximise(
            likelihood, start, penalty=padded, bounds=within, tolerance=tolerance, max_steps=100
        )
        for start in starts
    ]
    # A solution that converged wins a tie with one that stalled.
    return max(solutions, key=lambda found: objective(likelihood, found) + 1e-6 * found.converged)


def objective(likelihood: Linked, solution: Solution) -> float:
    return float(
        likelihood.value(solution.theta) - solution.theta @ solution.penalty @ solution.theta / 2
    )


def _with_shape_bounds(bounds: Bounds | None, likelihood: Linked) -> Bounds | None:
    free, slopes = likelihood.curve.link.free, likelihood.design.width
    if not (bounds or free):
        return None

    def tightest(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shapes = np.eye(len(theta))[len(theta) - len(free) :]
        lows, highs = np.array([SHAPE_BOUNDS[name] for name in free]).reshape(-1, 2).T
        rows, limits = bounds(theta[:slopes]) if bounds else (np.empty((0, slopes)), np.empty(0))
        rows = np.pad(rows, ((0, 0), (0, len(theta) - slopes)))
        return np.vstack([rows, shapes, -shapes]), np.concatenate([limits, lows, -highs])

    return tightest


def _snapped(theta: np.ndarray, link: Link) -> np.ndarray:
    theta = theta.copy()
    for position, name in enumerate(link.free, len(theta) - len(link.free)):
        for bound in SHAPE_BOUNDS[name]:
            if abs(theta[position] - bound) < 1e-6:
                theta[position] = bound
    return theta


def as_reported(
    likelihood: Linked, theta: np.ndarray, scale_means: np.ndarray
) -> tuple[Link, np.ndarray, np.ndarray]:
    """The link, the parameters on its textbook scale, and their derivatives in θ.

    A shape on a bound is not among those parameters.
    """
    curve, (slopes, spreads, shapes) = likelihood.curve, likelihood.split(theta)
    link = curve.link.at(shapes)
    # The scale's columns were centred for the fit.
    stretch = np.exp(scale_means @ spreads)
    coefficients = curve.textbook(link, stretch * slopes)
    chosen = np.eye(len(shapes))[[link.free.index(name) for name in link.estimated]]
    jacobian = linalg.block_diag(
        curve.placing(link)[1] * stretch * np.eye(len(slopes)), np.eye(len(spreads)), chosen
    )
    jacobian[: len(slopes), len(slopes) : len(slopes) + len(spreads)] = np.outer(
        coefficients, scale_means
    )
    jacobian[: len(slopes), len(theta) - len(shapes) :] = curve.drift(link, coefficients) @ chosen
    return link, np.concatenate([coefficients, spreads, chosen @ shapes]), jacobian
