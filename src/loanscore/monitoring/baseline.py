"""What a sound model looks like, as its file keeps it."""

import numpy as np

from loanscore.models.plain import Plain
from loanscore.monitoring.accuracy import ClusterAccuracy
from loanscore.monitoring.capture import Capture
from loanscore.monitoring.scored import Age, ScoredLoans
from loanscore.monitoring.spots import BlindSpots


class AgeBaseline(Plain):
    age: Age
    capture: Capture
    cut: int
    """Where on `capture` the test is made. The PDs alone choose it, so it has no bias."""
    appeared: tuple[float, ...]
    """By band, the share of its final bads that are bad by this age."""
    level_range: tuple[float, float]
    """The lowest and highest actual-to-expected ratios that its vintages clearly reached."""

    def expected(self, loans: ScoredLoans) -> np.ndarray:
        """Each loan's chance of being bad by this age."""
        return loans.risk * np.array(self.appeared)[loans.band]


class Baseline(Plain):
    loans: int
    effective_loans: float
    score_shares: tuple[float, ...]
    variable_shares: dict[str, tuple[float, ...]]
    expected_ks: float
    ages: tuple[AgeBaseline, ...] = ()
    """Youngest first. Empty if the outcomes could not be scored out of fold."""
    curve: tuple[float, ...] = ()
    """The share bad by each age from 1, where ages are known."""
    blind_spots: BlindSpots | None = None
    last_good_band: int = 0
    training_accuracy: tuple[ClusterAccuracy | None, ...] = ()
