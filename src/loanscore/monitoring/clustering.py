"""Group loans by k-means on their standardised inputs. Outcomes play no part."""

import warnings
from collections.abc import Iterator

import numpy as np
from scipy.cluster.vq import kmeans2

from loanscore.models.variables import Category
from loanscore.monitoring.scored import ScoredLoans
from loanscore.monitoring.spots import Axis, Clusters

CLUSTERS = 30
_LOANS_A_CLUSTER = 100
_MOST_ROWS = 6_000
_MOST_LEVELS = 5
_COMMON = 0.05
"""Standardising a rarer trait would make it the loudest, so none is scaled up beyond this one."""


def learn_clusters(loans: ScoredLoans) -> Clusters:
    axes = tuple(_axes(loans))
    rng = np.random.default_rng(0)
    rows = rng.choice(len(loans), _MOST_ROWS, p=loans.weights / loans.weights.sum())
    points = np.column_stack([axis.of(loans.values)[rows] for axis in axes])
    distinct = np.unique(points, axis=0)
    count = min(CLUSTERS, len(distinct), max(len(loans) // _LOANS_A_CLUSTER, 2))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        centres, member = kmeans2(points, rng.choice(distinct, count, replace=False), iter=15)
    kept = centres[np.unique(member)].round(4)
    return Clusters(axes=axes, centres=tuple(map(tuple, kept.tolist())))


def _axes(loans: ScoredLoans) -> Iterator[Axis]:
    for variable in loans.variables:
        if isinstance(variable, Category):
            for level in range(min(len(variable.levels), _MOST_LEVELS)):
                share = loans.mean(loans.values[variable.name] == level)
                # Two loans of different levels are then as far apart as two typical amounts.
                yield Axis(variable=variable.name, level=level, mean=share, scale=0.5**0.5)
            continue
        low, high = variable.quantiles[1], variable.quantiles[-2]
        axis = Axis(
            variable=variable.name, low=low, high=high, special_codes=variable.special_codes
        )
        amounts = axis.amounts(loans.values)
        is_amount = ~np.isnan(amounts)
        if is_amount.any():
            amounts, weights = amounts[is_amount], loans.weights[is_amount]
            mean = float(np.average(amounts, weights=weights))
            spread = np.average((amounts - mean) ** 2, weights=weights)
            scale = float(np.sqrt(max(spread, (high - low) ** 2 * _COMMON * (1 - _COMMON))))
            axis = axis.model_copy(update={"mean": mean, "scale": scale or 1.0})
        yield axis
