"""How far the bads in a set of loans are from their PDs, apart from any overall miss."""

from dataclasses import replace

import numpy as np
from scipy import special

from loanscore.measures.ranking import Estimate
from loanscore.models.cohorts import level_shift
from loanscore.monitoring.scored import ScoredLoans
from loanscore.monitoring.spots import Miss

_FEWEST_GROUPS = 30
_TINY = 1e-12


def levelled(loans: ScoredLoans) -> ScoredLoans:
    """The loans with each vintage's PDs moved to its own bad rate."""
    log_odds = special.logit(loans.risk.clip(_TINY, 1 - _TINY))
    risk, sample = np.empty(len(loans)), loans.sample(loans.is_bad)
    for rows in loans.vintage_masks():
        part = sample.taking(rows)
        if 0 < part.bad_rate < 1:
            risk[rows] = special.expit(log_odds[rows] + level_shift(log_odds[rows], part))
        else:
            risk[rows] = part.bad_rate
    return replace(loans, risk=risk)


def miss_in(loans: ScoredLoans, is_member: np.ndarray) -> Miss | None:
    """None if no bad is expected there.

    The tests use Poisson tails scaled to the variance, since normal ones are too thin at ten or
    twenty expected bads.
    """
    rows = np.flatnonzero(is_member)
    weight, risk, is_bad = loans.weights[rows], loans.risk[rows], loans.is_bad[rows]
    actual, expected = float(weight @ is_bad), float(weight @ risk)
    variance = float(loans.squares[rows] @ (risk * (1 - risk)))
    if variance <= 0:
        return None
    if loans.region is not None:
        vintage = 0 if loans.vintage is None else loans.vintage[rows]
        group = np.unique(
            vintage * (loans.region.max() + 1) + loans.region[rows], return_inverse=True
        )
        if len(group[0]) >= _FEWEST_GROUPS:
            residuals = np.bincount(group[1], weight * (is_bad - risk))
            variance = max(variance, float(residuals @ residuals))
    unit = variance / expected
    count, mean = actual / unit, expected / unit
    low, high = special.gammaincinv(count + 0.5, [0.025, 0.975]) / mean
    return Miss(
        loans=len(rows),
        actual=actual,
        expected=expected,
        ratio=Estimate(actual / expected, float(mean**-0.5), float(low) * (count > 0), float(high)),
        p_too_many=special.gammainc(count, mean) if count else 1.0,
        p_too_few=special.gammaincc(count + 1, mean),
    )
