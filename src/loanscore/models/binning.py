"""The classic card's terms: readable bins and their weights of evidence."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import isotonic_regression

from loanscore.measures.tally import quantiles
from loanscore.models.bases import Bins, Evidence, Levels
from loanscore.models.curves import codes_of, roundest
from loanscore.models.sample import Sample
from loanscore.models.variables import Category, Number, Variable

_FIRST_BINS = 25
_MOST_BINS = 10
_SMALLEST_SHARE = 0.02
_DISTINCT = 2.71
"""Neighbours merge unless their chi-square reaches this, the 10% point."""


def binned_basis(
    variable: Variable,
    values: np.ndarray,
    sample: Sample,
    cuts: Sequence[float] | None = None,
    direction: int = 0,
) -> Bins | Levels:
    """Bins with a weight of evidence each. With a `direction`, risk never moves against it."""
    sample = sample.on_information_scale()
    if isinstance(variable, Category):
        return _grouped_levels(variable, values, sample)
    is_fixed = cuts is not None
    if cuts is None:
        cuts = _first_cuts(variable, values, sample.weights)
    bins = Bins(variable=variable.name, cuts=tuple(cuts), codes=codes_of(variable))
    counts = _counts(bins.locate(values)[0].node, sample, len(bins.table))
    ordinary, of_codes = counts[: len(cuts) + 1], counts[len(cuts) + 1 :]
    starts = _without_empty(ordinary)
    if not is_fixed:
        starts = _merged(ordinary, _ordered(ordinary, starts, direction))
    if is_fixed:  # the cuts stay, and bins that break the order share one weight
        pooled = _ordered(ordinary, starts, direction) if direction else starts
        group = np.searchsorted(pooled, starts, side="right") - 1
    else:
        group = np.arange(len(starts))
    counts = np.vstack([np.add.reduceat(ordinary, starts), of_codes])
    group = np.append(group, group[-1] + 1 + np.arange(len(of_codes)))
    kept = tuple(cuts[start - 1] for start in starts[1:])
    return bins.model_copy(update={"cuts": kept, "evidence": _evidence(counts, group)})


def _first_cuts(variable: Number, values: np.ndarray, weight: np.ndarray) -> list[float]:
    ordinary = variable.is_ordinary(values)
    distinct = np.unique(values[ordinary])
    if len(distinct) <= _FIRST_BINS:
        return distinct[:-1].tolist()
    shares = np.linspace(0, 1, 2 * _FIRST_BINS + 1)[1:-1]
    marks = quantiles(values[ordinary], shares, weight[ordinary])
    around = zip(marks[:-2:2], marks[1::2], marks[2::2], strict=True)
    return sorted({_round_between(low, cut, high) for low, cut, high in around})


def _round_between(low: float, cut: float, high: float) -> float:
    """The roundest number near `cut`, counting a final 5 as rounder than another digit."""
    slack = min(cut - low, high - cut)
    plain, half = roundest(cut, slack), roundest(2 * cut, 2 * slack) / 2
    return min(plain, half, key=lambda x: (len(f"{x:.12e}".split("e")[0].rstrip("0")), x == plain))


def _counts(node: np.ndarray | int, sample: Sample, nodes: int) -> np.ndarray:
    """Rows, goods and bads at each node."""
    bads = sample.weights * sample.is_bad
    return np.column_stack(
        [np.bincount(node, w, nodes) for w in (None, sample.weights - bads, bads)]
    )


def _without_empty(counts: np.ndarray) -> np.ndarray:
    """Where each bin starts, once every empty one has joined a neighbour."""
    return np.append(0, np.flatnonzero(counts[:, 0])[1:])


def _ordered(counts: np.ndarray, starts: np.ndarray, direction: int) -> np.ndarray:
    """Pool bins into a monotone order: as declared, or if that keeps most of what they say."""
    _, goods, bads = np.add.reduceat(counts, starts).T
    loans, rates = goods + bads, bads / (goods + bads)
    mean = np.average(rates, weights=loans)
    fits = [
        isotonic_regression(rates, weights=loans, increasing=way > 0)
        for way in ([direction] if direction else [1, -1])
    ]
    best = min(fits, key=lambda fit: loans @ (rates - fit.x) ** 2)
    # What the order loses is chi-square on the pooled bins if the truth is monotone.
    lost = loans @ (rates - best.x) ** 2 / max(mean * (1 - mean), 1e-12)
    pooled = len(starts) - len(best.blocks) + 1
    if direction or lost <= pooled + 3 * np.sqrt(2 * pooled):
        return starts[best.blocks[:-1]]
    return starts


def _merged(counts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Join the most alike neighbours until every bin is large and distinct."""
    while len(starts) > 1:
        _, goods, bads = np.add.reduceat(counts, starts).T
        loans = goods + bads
        both = (bads[1:] + bads[:-1]) / (loans[1:] + loans[:-1])
        variance = np.maximum(both * (1 - both), 1e-12) * (1 / loans[1:] + 1 / loans[:-1])
        unlike = np.diff(bads / loans) ** 2 / variance
        is_small = np.minimum(loans[1:], loans[:-1]) < _SMALLEST_SHARE * loans.sum()
        if is_small.any():
            unlike[~is_small] = np.inf
        elif unlike.min() >= _DISTINCT and len(starts) <= _MOST_BINS:
            break
        starts = np.delete(starts, unlike.argmin() + 1)
    return starts


def _grouped_levels(variable: Category, values: np.ndarray, sample: Sample) -> Levels:
    counts = _counts(values, sample, len(variable.levels))
    # Ordered by a shrunken bad rate, so that a rare level starts beside the average ones.
    prior = 2 / sample.bad_rate
    rates = (counts[:, 2] + prior * sample.bad_rate) / (counts[:, 1:].sum(axis=1) + prior)
    order = np.argsort(rates.round(12), kind="stable")
    starts = _merged(counts[order], _without_empty(counts[order]))
    node = np.searchsorted(starts, np.argsort(order), side="right") - 1
    members = [
        [variable.describe(variable.levels[i]) for i in np.flatnonzero(node == n)]
        for n in range(len(starts))
    ]
    return Levels(
        variable=variable.name,
        node_of_level=tuple(node.tolist()),
        names=tuple(", ".join(names) for names in members),
        evidence=_evidence(np.add.reduceat(counts[order], starts), np.arange(len(starts))),
    )


def _evidence(counts: np.ndarray, group: np.ndarray) -> Evidence:
    """Each bin gains half a loan of the rarer outcome, and of the other in the overall odds."""
    rows, goods, bads = counts.T
    good_shares, bad_shares = (np.bincount(group, part) / part.sum() for part in (goods, bads))
    extra = 0.5 / min(goods.sum(), bads.sum())
    woe = np.log((good_shares + extra) / (bad_shares + extra))
    return Evidence(
        rows=tuple(rows.astype(int).tolist()),
        goods=tuple(goods.tolist()),
        bads=tuple(bads.tolist()),
        woe=tuple(woe[group].tolist()),
        information_value=float((good_shares - bad_shares) @ woe),
        column=tuple(woe[group].tolist()),
    )
