"""Measure one vintage. Verdicts are made from these figures alone, without the loans."""

import numpy as np

from loanscore.measures.calibration import actual_to_expected
from loanscore.measures.ranking import Estimate, ks, ks_estimate
from loanscore.models.plain import Plain
from loanscore.monitoring.baseline import AgeBaseline, Baseline
from loanscore.monitoring.bins import shares_of, variable_shares
from loanscore.monitoring.capture import Capture
from loanscore.monitoring.scored import Age, ScoredLoans


class AgeReading(Plain):
    """`loans` and `bads` count rows. The other figures are weighted."""

    age: Age
    loans: int
    bads: int
    bad_rate: float
    expected_rate: float
    effective_loans: float
    """How many unweighted loans would tell as much about the bad rate."""
    capture: Capture | None
    """None, like `ks`, unless there are both good and bad loans."""
    ks: Estimate | None = None
    actual_to_expected: Estimate | None = None


class VintageReading(Plain):
    vintage: str
    loans: int
    effective_loans: float
    mean_pd: float
    expected_ks: float
    score_shares: tuple[float, ...]
    variable_shares: dict[str, tuple[float, ...]]
    unseen_values: dict[str, int]
    """By variable, the loans with a value that development never had."""
    spot_shares: tuple[float, ...]
    excess_bads: float
    """What the blind spots add to the sum of the PDs, if they miss as they did before."""
    ages: tuple[AgeReading, ...]

    def at(self, age: Age) -> AgeReading | None:
        return next((reading for reading in self.ages if reading.age == age), None)


def expected_ks(loans: ScoredLoans) -> float:
    """KS if the PDs are right. It shows a change of mix, and never decay."""
    return ks(loans.sample(loans.risk).tally(loans.risk))


def read_vintage(
    vintage: str, loans: ScoredLoans, baseline: Baseline, *, with_intervals: bool = True
) -> VintageReading:
    """No verdict needs the intervals, which take most of the time."""
    spot_shares, excess = [], 0.0
    if found := baseline.blind_spots:
        spot_shares = [loans.mean(is_member) for is_member in found.members(loans.values)]
        ratios = np.array([1, *(spot.miss.ratio.value for spot in found.spots)])
        ratio = ratios[found.first_spot(loans.values, len(loans))]
        excess = loans.weights @ (np.minimum(loans.risk * ratio, 1) - loans.risk)
    flags = {variable.name: loans.flags[variable.name] for variable in loans.variables}
    reached = [(at, loans.known_at(at.age)) for at in baseline.ages if at.age in loans.outcomes]
    return VintageReading(
        vintage=vintage,
        loans=len(loans),
        effective_loans=loans.effective_loans,
        mean_pd=loans.mean(loans.risk),
        expected_ks=expected_ks(loans),
        score_shares=shares_of(loans.band, loans, len(baseline.score_shares)),
        variable_shares={v.name: variable_shares(v, loans) for v in loans.variables},
        unseen_values={name: np.count_nonzero(f) for name, f in flags.items() if f.any()},
        spot_shares=tuple(spot_shares),
        excess_bads=excess,
        ages=tuple(_read_age(known, at, with_intervals) for at, known in reached if len(known)),
    )


def _read_age(loans: ScoredLoans, baseline: AgeBaseline, with_intervals: bool) -> AgeReading:
    sample, expected = loans.sample(loans.is_bad), baseline.expected(loans)
    counts, rate = sample.tally(loans.risk), loans.mean(expected)
    # As for the bands of a report: weights count by how much each loan moves the bad rate.
    errors = (loans.is_bad - expected) ** 2
    design_effect = (loans.squares @ errors) / (loans.weights @ errors)
    can_rank = counts.has_both_outcomes
    return AgeReading(
        age=baseline.age,
        loans=len(loans),
        bads=int(loans.is_bad.sum()),
        bad_rate=sample.bad_rate,
        expected_rate=rate,
        effective_loans=loans.weights.sum() / design_effect,
        capture=Capture.of(counts) if can_rank else None,
        ks=ks_estimate(counts) if can_rank and with_intervals else None,
        actual_to_expected=actual_to_expected(sample.tally(expected)) if with_intervals else None,
    )
