"""The outcomes that a model is fitted to or graded on, and how the rows count."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from loanscore.measures.tally import Tally, tally

WeightKind = Literal["frequency", "sampling"]
ErrorKind = Literal["hessian", "expected", "opg", "sandwich", "cluster"]


@dataclass(frozen=True)
class Sample:
    is_bad: np.ndarray
    weight: np.ndarray | None = None
    weight_kind: WeightKind = "frequency"
    cluster: np.ndarray | None = None
    """A number for each row, shared by rows whose outcomes may be dependent."""
    cohort: np.ndarray | None = None
    """A number for each row, from zero. Each cohort gets an intercept while fitting."""

    @property
    def rows(self) -> int:
        return len(self.is_bad)

    @property
    def weights(self) -> np.ndarray:
        return np.ones(self.rows) if self.weight is None else self.weight

    @property
    def has_sampling_weights(self) -> bool:
        return self.weight is not None and self.weight_kind != "frequency"

    @property
    def observations(self) -> float:
        return self.rows if self.has_sampling_weights else float(self.weights.sum())

    @property
    def bad_rate(self) -> float:
        return float(np.average(self.is_bad, weights=self.weight))

    def taking(self, rows: np.ndarray | slice) -> "Sample":
        return replace(
            self,
            is_bad=self.is_bad[rows],
            weight=None if self.weight is None else self.weight[rows],
            cluster=None if self.cluster is None else self.cluster[rows],
            cohort=None if self.cohort is None else self.cohort[rows],
        )

    def spread_rows(self, most: int) -> np.ndarray:
        """A repeatable random choice of rows, for work that does not need them all."""
        if self.rows <= most:
            return np.arange(self.rows)
        return np.sort(np.random.default_rng(0).choice(self.rows, most, replace=False))

    def on_information_scale(self) -> "Sample":
        """Scale sampling weights so that they count the evidence, not the population.

        The likelihood's curvature then equals the variance of its slope for the overall level, so
        penalties and tests do not depend on the unit of the weights.
        """
        if not self.has_sampling_weights:
            return self
        spread = self.weights * (self.is_bad - self.bad_rate) ** 2
        return replace(self, weight=self.weights * spread.sum() / (self.weights @ spread))

    def tally(self, score: np.ndarray) -> Tally:
        return tally(self.is_bad, score, self.weight, frequency=not self.has_sampling_weights)
