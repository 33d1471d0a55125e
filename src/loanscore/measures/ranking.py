"""How well a score separates bad loans from good ones. A higher score is riskier."""

import warnings
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from loanscore.measures.tally import Tally, quantiles

Z_95 = NormalDist().inv_cdf(0.975)
_RESAMPLES = 400
_BIAS = 1.4
"""KS is too high by about this × (1 − KS) × (1/bads + 1/goods)^(2/3), in simulations."""


@dataclass(frozen=True)
class Estimate:
    """A figure with its standard error and 95% interval."""

    value: float
    std_error: float
    low: float
    high: float

    @classmethod
    def normal(cls, value: float, std_error: float) -> Estimate:
        value, std_error = float(value), float(std_error)
        return cls(value, std_error, value - Z_95 * std_error, value + Z_95 * std_error)

    @property
    def p_value(self) -> float:
        """Two-sided, against zero."""
        if self.std_error == 0:
            return 1.0 if self.value == 0 else 0.0
        return 2 * NormalDist().cdf(-abs(self.value) / self.std_error)

    def minus(self, other: Estimate) -> Estimate:
        """The difference from an estimate made on other loans."""
        return Estimate.normal(self.value - other.value, np.hypot(self.std_error, other.std_error))


def _gaps(bads: np.ndarray, goods: np.ndarray) -> np.ndarray:
    """F(score | good) − F(score | bad) along the last axis."""
    bad, good = np.cumsum(bads, axis=-1), np.cumsum(goods, axis=-1)
    with np.errstate(invalid="ignore"):
        return good / good[..., -1:] - bad / bad[..., -1:]


def ks(counts: Tally) -> float:
    """The largest F(score | good) − F(score | bad). It is signed: a reversed score gets 0."""
    if np.array_equal(counts.scores, [0, 1]):
        warnings.warn("These scores are only 0 and 1. KS needs PDs, not classes.", stacklevel=2)
    return float(counts.gaps.max())


def ks_cutoff(counts: Tally) -> float:
    """The score at which KS is reached. Loans above it are the risky side."""
    return float(counts.scores[counts.gaps.argmax()])


def _resampled(weights: np.ndarray, squares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A Poisson bootstrap of weighted cells: one row a resample."""
    unit = np.divide(squares, weights, out=np.ones_like(weights), where=weights > 0)
    return unit * rng.poisson(weights / unit, (_RESAMPLES, len(weights)))


def _coarse_cells(counts: Tally, cells: int) -> np.ndarray:
    """Number the scores so that each number starts at a quantile of the bads, where KS can peak."""
    starts = np.unique(quantiles(counts.scores, np.arange(1, cells + 1) / cells, counts.bads))
    cell = np.searchsorted(starts, counts.scores, side="right")
    return cell - cell[0]


def ks_estimate(counts: Tally) -> Estimate:
    """KS with an interval for the population's KS.

    The interval is Newcombe's for the two shares at the KS cut-off. A maximum is biased upward, so
    its lower end is moved down by the bias.
    """
    gaps = counts.gaps
    peak = int(gaps.argmax())
    (good_down, good_up), (bad_down, bad_up) = (
        _wilson(weights[: peak + 1].sum() / weights.sum(), size)
        for weights, size in (
            (counts.goods, counts.effective_goods),
            (counts.bads, counts.effective_bads),
        )
    )
    down, up = float(np.hypot(good_down, bad_up)), float(np.hypot(good_up, bad_down))
    value, scarcity = float(gaps[peak]), 1 / counts.effective_bads + 1 / counts.effective_goods
    low = value - down - _BIAS * (1 - value) * scarcity ** (2 / 3)
    return Estimate(value, (down + up) / 2 / Z_95, max(low, 0.0), min(value + up, 1.0))


def _wilson(share: float, size: float) -> tuple[float, float]:
    """How far Wilson's interval reaches below and above a share."""
    pull = Z_95**2 / size
    middle = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4) / (1 + pull)
    return share - middle + reach, middle + reach - share


def _placements(counts: Tally) -> tuple[np.ndarray, np.ndarray]:
    """By score: the share of goods that a bad outranks, and of bads that outrank a good."""
    bad, good = counts.shares_up_to
    return (
        good - counts.goods / (2 * counts.goods.sum()),
        1 - bad + counts.bads / (2 * counts.bads.sum()),
    )


def _delong_error(counts: Tally, of_bads: np.ndarray, of_goods: np.ndarray) -> float:
    variance = 0.0
    for placement, weights, squares, size in (
        (of_bads, counts.bads, counts.bad_squares, counts.effective_bads),
        (of_goods, counts.goods, counts.good_squares, counts.effective_goods),
    ):
        if size <= 1:
            return 0.5  # one loan says nothing of the spread: the most that a share can have
        spread = squares @ (placement - weights @ placement / weights.sum()) ** 2
        variance += spread / weights.sum() ** 2 * size / (size - 1)
    return float(np.sqrt(variance))


def auc(counts: Tally) -> float:
    """The chance that a bad loan outranks a good one. Ties count half."""
    return float(np.average(_placements(counts)[0], weights=counts.bads))


def auc_estimate(counts: Tally) -> Estimate:
    """AUC with DeLong's interval, linearised under sampling weights."""
    found = Estimate.normal(auc(counts), _delong_error(counts, *_placements(counts)))
    return Estimate(found.value, found.std_error, max(found.low, 0.0), min(found.high, 1.0))


def joint_score(first: Tally, second: Tally) -> np.ndarray:
    """A number for each loan that is equal only where both scores are. Tally it for `paired`."""
    return first.cell_of_row * float(len(second.scores)) + second.cell_of_row


def paired(first: Tally, second: Tally, joint: Tally) -> tuple[Estimate, Estimate]:
    """How far the first score's KS and AUC exceed the second's on the same loans.

    KS has a paired bootstrap error, and AUC DeLong's paired error.
    """
    in_first, in_second = np.divmod(joint.scores.astype(np.int64), len(second.scores))
    of_bads, of_goods = (
        one[in_first] - other[in_second]
        for one, other in zip(_placements(first), _placements(second), strict=True)
    )
    auc_gap = Estimate.normal(auc(first) - auc(second), _delong_error(joint, of_bads, of_goods))

    grid = 60
    cell = _coarse_cells(first, grid - 1)[in_first] * grid
    cell += _coarse_cells(second, grid - 1)[in_second]
    rng = np.random.default_rng(0)
    bads, goods = (
        _resampled(
            np.bincount(cell, weights, grid**2), np.bincount(cell, squares, grid**2), rng
        ).reshape(-1, grid, grid)
        for weights, squares in ((joint.bads, joint.bad_squares), (joint.goods, joint.good_squares))
    )
    one, other = (_gaps(bads.sum(axis), goods.sum(axis)).max(axis=1) for axis in (2, 1))
    return Estimate.normal(ks(first) - ks(second), np.nanstd(one - other)), auc_gap


@dataclass(frozen=True)
class Curves:
    """The share of goods and of bads at or below each score."""

    scores: list[float]
    goods: list[float]
    bads: list[float]


def curves(counts: Tally, points: int = 200) -> Curves:
    """Enough points to draw, the KS cut-off among them."""
    bad, good = counts.shares_up_to
    along = np.searchsorted(good + bad, np.linspace(0, 2, points)).clip(max=len(good) - 1)
    kept = np.union1d(along, [counts.gaps.argmax()])
    return Curves(counts.scores[kept].tolist(), good[kept].tolist(), bad[kept].tolist())
