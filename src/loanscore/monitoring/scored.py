"""Loans as the monitor sees them: cleaned values, PDs and whatever outcomes are known."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from loanscore.conf.modelling import WeightKind
from loanscore.measures.tally import Tally
from loanscore.models.sample import Sample
from loanscore.models.variables import Category, Number, Values, take

Age = int | None
"""Months from first payment. None is the one horizon of a table with a ready-made target."""


@dataclass(frozen=True)
class ScoredLoans:
    variables: tuple[Number | Category, ...]
    values: Values
    flags: dict[str, np.ndarray]
    risk: np.ndarray
    band: np.ndarray
    """Each loan's band of the model's own PDs. Recalibration moves no loan to another."""
    outcomes: dict[Age, np.ndarray] = field(default_factory=dict)
    """Bad by each age that the loans have reached, youngest first. NaN is unknown."""
    weight: np.ndarray | None = None
    weight_kind: WeightKind = "frequency"
    vintage: np.ndarray | None = None
    region: np.ndarray | None = None
    """Numbers from zero. Loans of one region and vintage may share a shock."""
    stands_for: np.ndarray | None = None
    """How many loans each row counts as, if goods were sampled."""

    def __len__(self) -> int:
        return len(self.risk)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weight is None else self.weight

    @cached_property
    def squares(self) -> np.ndarray:
        """What each row adds to the variance of a weighted count."""
        return self.weights if self.weight_kind == "frequency" else self.weights**2

    @property
    def effective_loans(self) -> float:
        return float(self.weights.sum() ** 2 / self.squares.sum())

    @cached_property
    def weight_of_a_bad(self) -> float:
        """How many weighted bads carry the evidence of one."""
        return float((self.squares @ self.risk) / (self.weights @ self.risk))

    @property
    def is_bad(self) -> np.ndarray:
        """The outcome at the oldest age."""
        return list(self.outcomes.values())[-1]

    def sample(self, is_bad: np.ndarray) -> Sample:
        return Sample(is_bad, self.weight, self.weight_kind, stands_for=self.stands_for)

    def foreseen(self) -> Tally:
        """The tally if the PDs are right. Its KS shows a change of mix, and never decay."""
        return self.sample(self.risk).tally(self.risk)

    def mean(self, of: np.ndarray) -> float:
        return float(np.average(of, weights=self.weight))

    def where(self, chosen: np.ndarray) -> ScoredLoans:
        return self if chosen.all() else self.taking(np.flatnonzero(chosen))

    def taking(self, rows: np.ndarray | slice) -> ScoredLoans:
        return replace(
            self,
            values=take(self.values, rows),
            flags=take(self.flags, rows),
            risk=self.risk[rows],
            band=self.band[rows],
            outcomes={age: is_bad[rows] for age, is_bad in self.outcomes.items()},
            weight=None if self.weight is None else self.weight[rows],
            vintage=None if self.vintage is None else self.vintage[rows],
            region=None if self.region is None else self.region[rows],
            stands_for=None if self.stands_for is None else self.stands_for[rows],
        )

    def known_at(self, age: Age) -> ScoredLoans:
        """The loans with an outcome at this age, with that one alone and without their values."""
        lean = replace(self, values={}, flags={}, outcomes={age: self.outcomes[age]})
        return lean.where(~np.isnan(lean.is_bad))

    def vintage_masks(self) -> Iterator[np.ndarray]:
        vintage = np.zeros(len(self), int) if self.vintage is None else self.vintage
        return (vintage == number for number in np.unique(vintage))
