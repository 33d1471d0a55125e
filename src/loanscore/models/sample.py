"""The outcomes that a model is fitted to or graded on, and how the rows count."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from loanscore.conf.modelling import WeightKind
from loanscore.measures.tally import Tally, tally


@dataclass(frozen=True)
class Sample:
    is_bad: np.ndarray
    weight: np.ndarray | None = None
    weight_kind: WeightKind = "frequency"
    cluster: np.ndarray | None = None
    """A number for each row, shared by rows whose outcomes may be dependent."""
    cohort: np.ndarray | None = None
    """A number for each row, from zero. Each cohort gets an intercept while fitting."""
    is_choice_based: bool = False
    """Whether goods and bads were drawn apart, and `weight` restores the population's bad rate."""
    corrects_intercept: bool = False
    """Whether such a sample is to be fitted unweighted, and its intercept then moved."""
    is_reject: np.ndarray | None = None
    """Rows whose outcome is to be inferred, at `reject_odds` times the known loans' odds."""
    reject_odds: float = 1
    stands_for: np.ndarray | None = None
    """How many loans each row counts as, if goods were sampled. `weight` includes it."""

    @property
    def rows(self) -> int:
        return len(self.is_bad)

    @property
    def loans(self) -> int:
        return self.rows if self.stands_for is None else round(self.stands_for.sum())

    @cached_property
    def weights(self) -> np.ndarray:
        return np.ones(self.rows) if self.weight is None else self.weight

    @property
    def has_sampling_weights(self) -> bool:
        return self.weight is not None and self.weight_kind != "frequency"

    @property
    def observations(self) -> float:
        return self.rows if self.has_sampling_weights else float(self.weights.sum())

    @cached_property
    def bad_rate(self) -> float:
        return float(np.average(self.is_bad, weights=self.weight))

    def taking(self, rows: np.ndarray | slice) -> Sample:
        return replace(
            self,
            is_bad=self.is_bad[rows],
            weight=None if self.weight is None else self.weight[rows],
            cluster=None if self.cluster is None else self.cluster[rows],
            cohort=None if self.cohort is None else self.cohort[rows],
            stands_for=None if self.stands_for is None else self.stands_for[rows],
            is_reject=None if self.is_reject is None else self.is_reject[rows],
        )

    def spread_rows(self, most: int) -> np.ndarray:
        """A repeatable random choice of rows, for work that does not need them all."""
        if self.rows <= most:
            return np.arange(self.rows)
        return np.sort(np.random.default_rng(0).choice(self.rows, most, replace=False))

    def pilot(self, size: int) -> tuple[np.ndarray, Sample] | None:
        """About `size` rows of each class, weighted to stand for all. None if that is most."""
        is_bad = self.is_bad > 0
        bads = np.count_nonzero(is_bad)
        sizes = np.array([self.rows - bads, bads])
        strides = np.maximum(sizes // size, 1)
        if (sizes / strides).sum() > 0.3 * self.rows:
            return None
        draws = np.random.default_rng(0).random(self.rows, np.float32)
        rows = np.flatnonzero(
            (draws < 1 / strides[0]) & ~is_bad | (draws < 1 / strides[1]) & is_bad
        )
        part = self.taking(rows)
        return rows, replace(part, weight=part.weights * strides[is_bad[rows].astype(np.intp)])

    def on_information_scale(self) -> Sample:
        """Scale sampling weights, and clustered rows, so that they count the evidence.

        The likelihood's curvature then equals the variance of its slope for the overall level, so
        penalties and tests depend on neither the weights' unit nor how often a loan recurs.
        """
        if not self.has_sampling_weights and self.cluster is None:
            return self
        rate, weight = self.bad_rate, self.weights
        scores = weight * (self.is_bad - rate)
        variance = scores @ (scores if self.has_sampling_weights else scores / weight)
        if self.cluster is not None:
            sums = np.bincount(np.unique(self.cluster, return_inverse=True)[1], scores)
            variance = max(variance, sums @ sums)
        return replace(self, weight=weight * weight.sum() * rate * (1 - rate) / variance)

    def tally(self, score: np.ndarray) -> Tally:
        return tally(self.is_bad, score, self.weight, frequency=not self.has_sampling_weights)
