"""The verdicts, and how one false-alarm budget is shared among all the tests."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from loanscore.conf.lending import ReportSettings
from loanscore.conf.monitor import MonitorSettings

Verdict = Literal["stable", "too_early", "watch", "alarm"]
Kind = Literal["ranking", "level", "population", "migration"]

BUDGET_SHARES: dict[Kind, float] = {
    "ranking": 0.6,
    "level": 0.2,
    "population": 0.1,
    "migration": 0.1,
}
"""The ranking gets most, because bads are scarce. The last two are tested on every loan."""
WATCH_P = 0.001
"""A material change this unlikely is worth watching, though the budget allows it no alarm."""


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=get_args(Verdict).index, default="stable")


@dataclass(frozen=True)
class Policy:
    monitor: MonitorSettings
    report: ReportSettings

    def threshold(self, kind: Kind, tests_a_vintage: int) -> float:
        """The p-value under which one test rejects."""
        budget = self.monitor.false_alarm_budget * BUDGET_SHARES[kind]
        return budget / (self.monitor.planned_vintages * tests_a_vintage)


def fisher_fewer(share: float, size: float, other_share: float, other_size: float) -> float:
    """Fisher's one-sided p-value for `share` being the lower, with counts rounded to whole ones."""
    from scipy.stats import hypergeom

    inside, other_inside = round(share * size), round(other_share * other_size)
    drawn, total = round(size), round(size) + round(other_size)
    return float(hypergeom.cdf(inside, total, inside + other_inside, drawn)) if drawn else 1.0
