"""Judge each vintage from its reading and those before it.

The same readings give the same tests, so running the monitor again spends none of the budget.
"""

from collections.abc import Sequence

from loanscore.measures.ranking import Estimate
from loanscore.models.plain import Plain
from loanscore.monitoring.baseline import Baseline
from loanscore.monitoring.level import LevelCheck, check_level
from loanscore.monitoring.policy import Kind, Policy, Verdict, worst
from loanscore.monitoring.population import (
    PopulationCheck,
    blank_variables,
    check_migration,
    check_population,
)
from loanscore.monitoring.ranking import RankingCheck, check_ranking
from loanscore.monitoring.readings import AgeReading, VintageReading
from loanscore.monitoring.scored import Age


class AgeJudgement(Plain):
    reading: AgeReading
    ranking: RankingCheck
    level: LevelCheck
    projected_bad_rate: Estimate | None
    """The final rate, if bads keep their pace against the expected. None at the final age."""


class Judgement(Plain):
    reading: VintageReading
    population: PopulationCheck
    migration: tuple[Verdict, ...]
    ages: tuple[AgeJudgement, ...]

    @property
    def oldest(self) -> AgeJudgement | None:
        """The age that decides: it holds the bads of all the younger ones."""
        return self.ages[-1] if self.ages else None

    @property
    def verdicts(self) -> dict[Kind, Verdict]:
        return {
            "ranking": self.oldest.ranking.verdict if self.oldest else "too_early",
            "level": self.oldest.level.verdict if self.oldest else "too_early",
            "population": self.population.verdict,
            "migration": worst(self.migration),
        }

    @property
    def verdict(self) -> Verdict:
        return worst(self.verdicts.values())


def judge(
    readings: Sequence[VintageReading], baseline: Baseline, policy: Policy
) -> list[Judgement]:
    """The readings must be in the order of their vintages."""
    pools: dict[tuple[Age, frozenset[str]], list[AgeReading]] = {}
    judgements = []
    for reading in readings:
        # A vintage that lost a whole variable must not spoil the pools of those that have it.
        blank, ages = frozenset(blank_variables(reading, baseline)), []
        for before in baseline.ages:
            if now := reading.at(before.age):
                pool = pools.setdefault((before.age, blank), [])
                pool.append(now)
                is_final = before is baseline.ages[-1]
                ages.append(
                    AgeJudgement(
                        reading=now,
                        ranking=check_ranking(pool, before, policy, len(baseline.ages)),
                        level=check_level(pool, before, policy, len(baseline.ages)),
                        projected_bad_rate=None if is_final else _projection(reading, now),
                    )
                )
        judgements.append(
            Judgement(
                reading=reading,
                population=check_population(reading, baseline, policy),
                migration=check_migration(reading, baseline, policy),
                ages=tuple(ages),
            )
        )
    return judgements


def _projection(vintage: VintageReading, now: AgeReading) -> Estimate | None:
    if not (ratio := now.actual_to_expected):
        return None
    figures = (ratio.value, ratio.std_error, ratio.low, ratio.high)
    return Estimate(*(min(figure * vintage.mean_pd, 1.0) for figure in figures))
