"""Whether probabilities of default match the defaults that came."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # which loads scipy.special on first use, so that scoring a logit never does

from loanscore.measures.ranking import Estimate
from loanscore.measures.tally import Tally, quantiles


@dataclass(frozen=True)
class Band:
    """Expected against actual, for the loans with a PD in (low, high]."""

    band: int
    low: float
    high: float
    loans: float
    expected_bads: float
    actual_bads: float
    expected_goods: float
    actual_goods: float
    mean_pd: float
    bad_rate: float
    bad_rate_low: float
    bad_rate_high: float
    """The bad rate's 95% Jeffreys interval."""
    jeffreys_p: float
    """Small when the PD is too low, and near 1 when it is too high."""
    design_effect: float
    """The variance of the weighted count of bads, over that of an unweighted one."""

    @property
    def is_missed(self) -> bool:
        return not self.bad_rate_low <= self.mean_pd <= self.bad_rate_high


@dataclass(frozen=True)
class ChiSquare:
    statistic: float
    degrees: int
    p_value: float

    @classmethod
    def of(cls, statistic: float, degrees: int) -> ChiSquare:
        return cls(
            float(statistic), degrees, float(scipy.special.chdtrc(degrees, max(statistic, 0)))
        )


def band_edges(counts: Tally, bands: int = 10) -> list[float]:
    return quantile_edges(counts.scores, counts.loans, bands)


def quantile_edges(
    risk: np.ndarray, weight: np.ndarray | None = None, bands: int = 10
) -> list[float]:
    """Inner edges at inverse-CDF quantiles. Ties stay together, so repeated edges merge."""
    edges = np.unique(quantiles(risk, np.arange(1, bands) / bands, weight))
    return edges[edges < risk.max()].tolist()


def _design_effect(counts: Tally, cells: np.ndarray | slice = slice(None)) -> float:
    if counts.bad_squares is counts.bads:
        return 1.0
    risk, bads, goods = counts.scores[cells], counts.bads[cells], counts.goods[cells]
    weighted = counts.bad_squares[cells] @ (1 - risk) ** 2 + counts.good_squares[cells] @ risk**2
    plain = bads @ (1 - risk) ** 2 + goods @ risk**2
    return float(weighted / plain) if plain > 0 else 1.0


def band_table(counts: Tally, edges: Sequence[float]) -> list[Band]:
    """One row for each right-closed band that holds any loan."""
    bounds = [0.0, *edges, 1.0]
    ends = [0, *np.searchsorted(counts.scores, edges, side="right"), len(counts.scores)]
    all_loans, rows = counts.loans, []
    for number in range(1, len(bounds)):
        cells = slice(ends[number - 1], ends[number])
        loans, bads = float(all_loans[cells].sum()), float(counts.bads[cells].sum())
        if loans == 0:
            continue
        expected = float(all_loans[cells] @ counts.scores[cells])
        effect = _design_effect(counts, cells)
        posterior = (bads / effect + 0.5, (loans - bads) / effect + 0.5)
        low, high = scipy.special.betaincinv(*posterior, [0.025, 0.975])
        rows.append(
            Band(
                band=number,
                low=bounds[number - 1],
                high=bounds[number],
                loans=loans,
                expected_bads=expected,
                actual_bads=bads,
                expected_goods=loans - expected,
                actual_goods=loans - bads,
                mean_pd=expected / loans,
                bad_rate=bads / loans,
                bad_rate_low=float(low) if bads > 0 else 0.0,
                bad_rate_high=float(high) if bads < loans else 1.0,
                jeffreys_p=float(scipy.special.betainc(*posterior, expected / loans)),
                design_effect=effect,
            )
        )
    return rows


def hosmer_lemeshow(bands: Sequence[Band], *, in_sample: bool) -> ChiSquare | None:
    """Σ (O − E)² / (E (1 − E/N)). In sample, it has two degrees fewer than the bands."""
    degrees = len(bands) - 2 * in_sample
    variances = [band.expected_bads * (1 - band.mean_pd) * band.design_effect for band in bands]
    if degrees < 1 or min(variances) <= 0:
        return None
    misses = np.array([band.actual_bads - band.expected_bads for band in bands])
    return ChiSquare.of((misses**2 / variances).sum(), degrees)


def actual_to_expected(counts: Tally) -> Estimate:
    """Bads over the sum of PDs, with the Jeffreys interval of the bad rate."""
    (whole,) = band_table(counts, [])
    error = np.sqrt(whole.design_effect * counts.loans @ (counts.scores * (1 - counts.scores)))
    return Estimate(
        whole.bad_rate / whole.mean_pd,
        float(error / whole.expected_bads),
        whole.bad_rate_low / whole.mean_pd,
        whole.bad_rate_high / whole.mean_pd,
    )


def shared_shock_rate(mean_pd: float, correlation: float, quantile: float) -> float:
    """A quantile of a large book's bad rate when its loans share one normal factor."""
    shifted = scipy.special.ndtri(mean_pd) + np.sqrt(correlation) * scipy.special.ndtri(quantile)
    return float(scipy.special.ndtr(shifted / np.sqrt(1 - correlation)))


def brier(counts: Tally) -> float:
    squared = counts.bads @ (1 - counts.scores) ** 2 + counts.goods @ counts.scores**2
    return float(squared / counts.loans.sum())


def log_loss(counts: Tally) -> float:
    total = scipy.special.xlogy(counts.bads, counts.scores) + scipy.special.xlog1py(
        counts.goods, -counts.scores
    )
    return float(-total.sum() / counts.loans.sum())


def spiegelhalter(counts: Tally) -> ChiSquare:
    """The square of Spiegelhalter's z: is the Brier score what calibrated PDs would give?"""
    risk = counts.scores
    excess = (counts.bads - counts.loans * risk) @ (1 - 2 * risk)
    variance = counts.loans @ ((1 - 2 * risk) ** 2 * risk * (1 - risk)) * _design_effect(counts)
    return ChiSquare.of(excess**2 / variance if variance > 0 else 0.0, 1)


@dataclass(frozen=True)
class PredictionMatrix:
    """Loans with a PD above the cut-off are called bad."""

    cutoff: float
    goods_passed: float
    false_alarms: float
    missed_defaults: float
    bads_caught: float
    accuracy: float


def prediction_matrix(counts: Tally, cutoff: float) -> PredictionMatrix:
    first = np.searchsorted(counts.scores, cutoff, side="right")
    passed, caught = float(counts.goods[:first].sum()), float(counts.bads[first:].sum())
    return PredictionMatrix(
        cutoff,
        passed,
        float(counts.goods[first:].sum()),
        float(counts.bads[:first].sum()),
        caught,
        (passed + caught) / float(counts.loans.sum()),
    )
