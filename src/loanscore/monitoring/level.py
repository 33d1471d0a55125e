"""Has the level moved further than a shock that all of a vintage's loans share would take it?"""

from collections.abc import Sequence

import numpy as np
from scipy import special

from loanscore.measures.calibration import shared_shock_rate
from loanscore.models.plain import Plain
from loanscore.monitoring.baseline import AgeBaseline
from loanscore.monitoring.policy import WATCH_P, Policy, Verdict
from loanscore.monitoring.readings import AgeReading

_SHOCKS = np.linspace(-7, 7, 113)
_CHANCES = special.softmax(-(_SHOCKS**2) / 2)


class LevelCheck(Plain):
    verdict: Verdict
    vintages: int = 0
    """How many of the latest were pooled to have bads enough."""
    ratio: float | None = None
    """Actual over expected bads."""


def check_level(
    readings: Sequence[AgeReading], baseline: AgeBaseline, policy: Policy, ages: int
) -> LevelCheck:
    """A clear and material miss is "watch". It is an alarm if no shock explains it either."""
    fewest, baseline_bads = policy.report.min_bads - 1e-9, baseline.capture.bads
    latest_first = [
        r.effective_loans * np.array([1, r.bad_rate, r.expected_rate]) for r in readings
    ]
    totals = np.cumsum(latest_first[::-1], axis=0)
    is_enough = totals[:, 1:].max(axis=1) >= fewest
    if not is_enough.any() or baseline_bads < fewest:
        return LevelCheck(verdict="too_early")
    size = int(is_enough.argmax()) + 1
    loans, actual, expected = totals[size - 1]
    ratio, threshold = actual / expected, policy.threshold("level", 2 * ages)

    def p_value(mean: np.ndarray) -> np.ndarray:
        """Of so many bads, or so few, when the mean is itself known from the baseline's bads."""
        share = mean / (mean + baseline_bads)
        if ratio > 1:
            return special.betainc(actual, baseline_bads + 1, share)
        return special.betaincc(actual + 1, baseline_bads, share)

    verdict: Verdict = "stable"
    material = policy.report.material_level_ratio
    if not 1 / material < ratio < material and p_value(expected) < max(WATCH_P, threshold):
        edge = min(expected / loans * baseline.level_range[int(ratio > 1)], 1)
        correlation = policy.monitor.shock_correlation
        rates = np.array([shared_shock_rate(edge, correlation, q) for q in special.ndtr(_SHOCKS)])
        verdict = "alarm" if _CHANCES @ p_value(loans * rates) < threshold else "watch"
    return LevelCheck(verdict=verdict, vintages=size, ratio=ratio)
