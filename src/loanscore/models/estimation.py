"""Fit frozen terms to a sample, naming and handling collinearity and separation."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, special

from loanscore.errors import InputError
from loanscore.models.covariance import covariance, error_kind
from loanscore.models.design import Design
from loanscore.models.likelihood import Firth, Logit
from loanscore.models.sample import ErrorKind, Sample
from loanscore.models.solver import Bounds, Solution, inverse, maximise

_PILOT_ROWS = 50_000


@dataclass(frozen=True)
class Estimation:
    """Arrays run over the design's columns. An aliased column has zeros throughout."""

    coefficients: np.ndarray
    covariance: np.ndarray
    information: np.ndarray
    degrees: np.ndarray
    """Each column's effective degrees of freedom: 1, less what the penalty takes."""
    aliased: np.ndarray
    separated: np.ndarray
    errors: ErrorKind
    log_likelihood: float
    null_log_likelihood: float
    steps: int
    converged: bool


def require_both_outcomes(sample: Sample, what: str = "the loans given") -> None:
    for outcome, count in (("bad", sample.is_bad.sum()), ("good", (1 - sample.is_bad).sum())):
        if count == 0:
            raise InputError(f"There is no {outcome} loan among {what}, so no model can be fitted.")


def estimate(
    design: Design,
    sample: Sample,
    *,
    penalty: np.ndarray,
    errors: ErrorKind | None = None,
    bounds: Bounds | None = None,
    start: np.ndarray | None = None,
    offset: np.ndarray | float = 0.0,
) -> Estimation:
    """Penalised maximum likelihood. The penalty may be zero.

    Among columns with no penalty, one that earlier ones explain is left out, and under separation
    the fit is made again with Firth's penalty.
    """
    require_both_outcomes(sample)
    kind, scaled = error_kind(sample, errors), sample.on_information_scale()
    free, kept = np.diag(penalty) == 0, np.ones(design.width, bool)
    if has_free_slopes := free[1:].any():
        kept[free] = independent_columns(design.keeping(free), scaled)
    penalty, free = penalty[np.ix_(kept, kept)], free & kept
    separated = np.zeros(design.width, bool)
    logit = Logit(design.keeping(kept), scaled, offset)
    # From the solver's coefficients to the terms' own.
    expand = np.eye(design.width)[:, kept] @ logit.design.uncentring

    def kept_bounds(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert bounds is not None
        rows, limits = bounds(expand @ theta)
        return rows @ expand, limits

    within = kept_bounds if bounds else None
    solution = _solve(logit, penalty, within, None if start is None else start[kept])
    if has_free_slopes:
        separated[free] = _diverging(design.keeping(free), logit.risk(solution.theta))
        if separated.any():
            solution = maximise(
                Firth(logit, penalty),
                logit.start(),
                penalty=penalty,
                bounds=within,
                tolerance=1e-14,
            )
    information = logit.information(solution.theta)
    bread = inverse(information + solution.penalty)
    spread = covariance(logit, solution.theta, bread, solution.penalty, kind)
    place = np.eye(design.width)[:, kept]
    total, rate = sample.weights.sum(), sample.bad_rate
    return Estimation(
        coefficients=expand @ solution.theta,
        covariance=expand @ spread @ expand.T,
        information=place @ information @ place.T,
        degrees=place @ (1 - (bread * solution.penalty).sum(axis=1)),
        aliased=~kept,
        separated=separated,
        errors=kind,
        log_likelihood=float(logit.value(solution.theta) * total / scaled.weights.sum()),
        null_log_likelihood=float(-total * (special.entr(rate) + special.entr(1 - rate))),
        steps=solution.steps,
        converged=solution.converged,
    )


def _solve(
    logit: Logit, penalty: np.ndarray, bounds: Bounds | None, start: np.ndarray | None
) -> Solution:
    """On a large sample, a pilot on part of it supplies the start."""
    stride = logit.sample.rows // _PILOT_ROWS
    if start is None and stride >= 4 and np.ndim(logit.offset) == 0:
        is_bad = logit.sample.is_bad > 0
        strides = np.where(is_bad, max(1, int(is_bad.sum()) // _PILOT_ROWS), stride)
        rows = np.flatnonzero(np.arange(len(strides)) % strides == 0)
        part = replace(logit.sample.taking(rows), weight=(logit.sample.weights * strides)[rows])
        pilot = Logit(logit.design.taking(rows), part, logit.offset)
        # The ridge holds a rare column that separates the pilot but not the whole.
        ridge = np.diag(np.diag(pilot.information(pilot.start())) * 1e-3 + 1e-9)
        ridge[0, 0] = 0
        start = maximise(pilot, pilot.start(), penalty=ridge + penalty, tolerance=1.0).theta
    return maximise(
        logit, logit.start() if start is None else start, penalty=penalty, bounds=bounds
    )


def independent_columns(design: Design, sample: Sample) -> np.ndarray:
    """Which columns add something to those before them: a Cholesky factor that skips the rest."""
    gram = design.gram(sample.weights)
    # Centring leaves rounding noise in a constant column; judge that against its size.
    is_constant = np.diag(gram) <= 1e-24 * design.shift**2 * gram[0, 0]
    kept, root = np.zeros(design.width, bool), np.zeros_like(gram)
    for column in np.flatnonzero(~is_constant):
        rank = int(kept.sum())
        known = linalg.solve_triangular(root[:rank, :rank], gram[kept, column], lower=True)
        left = gram[column, column] - known @ known
        if left > 1e-11 * gram[column, column]:
            root[rank, :rank], root[rank, rank], kept[column] = known, np.sqrt(left), True
    return kept


def _diverging(design: Design, risk: np.ndarray) -> np.ndarray:
    """Columns with no finite estimate. Under separation some loans' PDs settle at 0 or 1."""
    settled = np.minimum(risk, 1 - risk) < 1e-9
    if not settled.any():
        return np.zeros(design.width, bool)
    # A direction that only the settled loans can see is one along which the estimate runs away.
    whole, rest = (design.gram(w) for w in (np.ones(len(risk)), (~settled).astype(float)))
    seen, directions = linalg.eigh(rest, whole)
    unseen = directions[:, seen < 1e-10] * np.sqrt(np.diag(whole))[:, None]
    diverging = np.linalg.norm(unseen, axis=1) > 1e-4
    diverging[0] = False
    return diverging
