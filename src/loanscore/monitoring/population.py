"""Has the population moved, overall or into the blind spots? No outcome is needed."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from loanscore.measures.stability import psi
from loanscore.models.plain import Plain
from loanscore.monitoring.baseline import Baseline
from loanscore.monitoring.bins import MISSING_BIN
from loanscore.monitoring.policy import Policy, Verdict, fisher_fewer, worst
from loanscore.monitoring.readings import VintageReading

FEWEST_LOANS = 50


class Shift(Plain):
    psi: float | None
    """None if the variable is not assessable, because the vintage has no value of it."""
    verdict: Verdict


class PopulationCheck(Plain):
    score: Shift
    variables: dict[str, Shift]

    @property
    def verdict(self) -> Verdict:
        return worst(shift.verdict for shift in (self.score, *self.variables.values()))


def blank_variables(reading: VintageReading, baseline: Baseline) -> set[str]:
    """Those that most development loans had, and none of this vintage has."""
    return {
        name
        for name, shares in reading.variable_shares.items()
        if shares[MISSING_BIN] == 1 and baseline.variable_shares[name][MISSING_BIN] < 0.5
    }


def check_population(
    reading: VintageReading, baseline: Baseline, policy: Policy
) -> PopulationCheck:
    threshold = policy.threshold("population", 1 + len(baseline.variable_shares))
    sizes = np.array([[baseline.effective_loans], [reading.effective_loans]])

    def shift(before: Sequence[float], now: Sequence[float], is_blank: bool = False) -> Shift:
        index = psi(before, now)
        verdict: Verdict = "stable"
        if reading.effective_loans < FEWEST_LOANS:
            verdict = "too_early"
        elif index >= policy.monitor.watch_psi and _g_test(sizes * [before, now]) < threshold:
            verdict = "alarm" if index >= policy.monitor.alarm_psi else "watch"
        return Shift(psi=None if is_blank else index, verdict=verdict)

    blank = blank_variables(reading, baseline)
    return PopulationCheck(
        score=shift(baseline.score_shares, reading.score_shares),
        variables={
            name: shift(shares, reading.variable_shares[name], name in blank)
            for name, shares in baseline.variable_shares.items()
        },
    )


def _g_test(counts: np.ndarray) -> float:
    """The likelihood-ratio p-value. Unlike Pearson's, it is not upset by a nearly empty bin."""
    counts = counts[:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(special.chdtrc(counts.shape[1] - 1, 2 * special.kl_div(counts, expected).sum()))


def check_migration(
    reading: VintageReading, baseline: Baseline, policy: Policy
) -> tuple[Verdict, ...]:
    """For each blind spot, whether a larger share of the loans now falls in it."""
    spots = baseline.blind_spots.spots if baseline.blind_spots else ()
    verdicts: list[Verdict] = []
    for spot, share in zip(spots, reading.spot_shares, strict=True):
        p_value = fisher_fewer(spot.share, baseline.effective_loans, share, reading.effective_loans)
        has_grown = p_value < policy.threshold("migration", len(spots))
        is_material = share >= spot.share * policy.monitor.material_migration
        verdicts.append("alarm" if has_grown and is_material else "stable")
    return tuple(verdicts)
