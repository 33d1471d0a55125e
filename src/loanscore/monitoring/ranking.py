"""Has the ranking fallen? KS is a maximum, and so biased: its value at a frozen cut is tested."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from loanscore.models.plain import Plain
from loanscore.monitoring.baseline import AgeBaseline
from loanscore.monitoring.capture import Capture
from loanscore.monitoring.policy import WATCH_P, Policy, Verdict, fisher_fewer, worst
from loanscore.monitoring.readings import AgeReading

POOLS = (1, 3, 12)
"""How many of the latest vintages are tested together. The last grows until it has bads enough."""
_POWER = 0.8


class RankingCheck(Plain):
    """The figures are of the pool that decided the verdict."""

    verdict: Verdict
    vintages: int = 0
    ks: float | None = None
    p_value: float | None = None
    visible_fall: float | None = None
    """The smallest fall in KS, across the pool, that would be seen four times in five."""


def check_ranking(
    readings: Sequence[AgeReading], baseline: AgeBaseline, policy: Policy, ages: int
) -> RankingCheck:
    """Judge the last of the readings, which are of one age and in the order of their vintages."""
    before, cut, fewest = baseline.capture, baseline.cut, policy.report.min_bads
    captures = [reading.capture for reading in reversed(readings) if reading.capture]
    enough = int(np.searchsorted(np.cumsum([c.bads for c in captures]), fewest - 1e-9)) + 1
    if readings[-1].capture is None or enough > len(captures) or before.bads < fewest - 1e-9:
        return RankingCheck(verdict="too_early")
    sizes = sorted({min(max(size, enough), len(captures)) for size in POOLS})
    pools = [Capture.pooled(captures[:size]) for size in sizes]
    threshold, material = (
        policy.threshold("ranking", ages * len(POOLS)),
        policy.report.material_ks_fall,
    )
    # A long pool remembers a bad spell after it is over. That is not a new alarm.
    is_still_low = before.caught[cut] - pools[0].caught[cut] >= material

    checks = []
    for size, pool in zip(sizes, pools, strict=True):
        p_value = fisher_fewer(pool.caught[cut], pool.evidence, before.caught[cut], before.evidence)
        visible = _visible_fall(before.caught[cut], before.evidence, pool.evidence, threshold)
        verdict: Verdict = (
            "stable" if visible <= policy.monitor.widest_visible_fall else "too_early"
        )
        is_material = is_still_low and before.ks - pool.ks >= material
        if p_value < threshold:
            verdict = "alarm" if is_material else "watch"
        elif p_value < WATCH_P and is_material:
            verdict = "watch"
        checks.append(
            RankingCheck(
                verdict=verdict, vintages=size, ks=pool.ks, p_value=p_value, visible_fall=visible
            )
        )
    gravest = worst(check.verdict for check in checks)
    if gravest in ("watch", "alarm"):
        return next(check for check in checks if check.verdict == gravest)
    return checks[-1]


def _visible_fall(caught: float, before: float, now: float, threshold: float) -> float:
    """From the normal approximation on the arcsine scale, where the variance is constant."""
    distance = (ndtri(_POWER) - ndtri(threshold)) * np.sqrt(1 / before + 1 / now) / 2
    return float(caught - np.sin(max(np.arcsin(np.sqrt(caught)) - distance, 0)) ** 2)
