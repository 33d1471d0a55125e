"""Slices and clusters in words."""

from collections.abc import Mapping, Sequence

import numpy as np

from loanscore.models.variables import Category, Number
from loanscore.monitoring.spots import Clusters, Condition

Variables = Mapping[str, Number | Category]
_DISTINCT = 0.5
"""How far a centre must lie from the mean, in standardised units, for an axis to describe it."""


def slice_words(conditions: Sequence[Condition], variables: Variables) -> str:
    return "; ".join(_condition_words(part, variables[part.variable]) for part in conditions)


def _condition_words(condition: Condition, variable: Number | Category) -> str:
    if isinstance(variable, Category):
        level = variable.describe(variable.levels[int(condition.value)])
        return f"{variable.label} {'is' if condition.test == '=' else 'is not'} {level}"
    if condition.test == "missing":
        return f"{variable.label} missing"
    relation = {"<=": "up to", ">": "above", "=": "coded"}[condition.test]
    return f"{variable.label} {relation} {condition.value:,.10g}"


def cluster_traits(clusters: Clusters, cluster: int, variables: Variables) -> dict[str, str]:
    """By label, words for the three variables at most on which the cluster is least ordinary."""
    centre = np.array(clusters.centres[cluster])
    traits: dict[str, str] = {}
    for position in np.argsort(-np.abs(centre)):
        axis, distance = clusters.axes[position], centre[position]
        if len(traits) == 3 or (traits and abs(distance) < _DISTINCT):
            break
        variable = variables[axis.variable]
        if isinstance(variable, Category) and axis.level is not None:
            level = variable.describe(variable.levels[axis.level])
            words = f"{'is' if distance > 0 else 'is not'} {level}"
        else:
            amount = float(f"{axis.mean + distance * axis.scale:.3g}")
            is_whole = isinstance(variable, Number) and not any(q % 1 for q in variable.quantiles)
            words = f"near {round(amount) if is_whole else amount:,.10g}"
        traits.setdefault(variable.label, f"{variable.label} {words}")
    return traits
