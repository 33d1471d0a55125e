"""The model as a table of points, from its own numbers."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from loanscore.models.bases import Basis, Bins, Levels, Ramps, evidence_of, show
from loanscore.models.variables import Category, Variable
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.points import factor


@dataclass(frozen=True)
class PointsRow:
    """The points at one knot, bin or level of a term. Between knots they run in a straight line."""

    term: str
    label: str
    attribute: str
    points: float
    loans: int | None = None
    bad_rate: float | None = None
    woe: float | None = None
    information_value: float | None = None
    """Of the whole variable."""


def points_card(card: Scorecard) -> list[PointsRow]:
    """A loan's points are the base points plus one entry from each term."""
    by_name, rows = card.equation.by_name, []
    for term, effect in zip(card.equation.terms, card.equation.effects, strict=True):
        label = " × ".join(by_name[name].label for name in term.variables)
        attributes = product(*(_attributes(basis, by_name[basis.variable]) for basis in term.bases))
        evidence = evidence_of(term.bases[0])
        scaled = -factor(card.scale) * effect.at_nodes.ravel()
        for node, (parts, points) in enumerate(zip(attributes, scaled.tolist(), strict=True)):
            row = PointsRow(term.name, label, " and ".join(parts), points)
            if evidence:
                bads = evidence.bads[node]
                row = PointsRow(
                    term.name,
                    label,
                    row.attribute,
                    round(points),
                    evidence.rows[node],
                    bads / (bads + evidence.goods[node]),
                    evidence.woe[node],
                    evidence.information_value,
                )
            rows.append(row)
    return rows


def _attributes(basis: Basis, variable: Variable) -> list[str]:
    if isinstance(basis, Ramps):
        return [f"at {show(knot)}" for knot in basis.knots] + basis.code_labels
    if isinstance(basis, Bins):
        return basis.node_labels
    if isinstance(basis, Levels):
        assert isinstance(variable, Category)
        nodes = np.array(basis.node_of_level)
        return [
            ", ".join(variable.describe(variable.levels[i]) for i in np.flatnonzero(nodes == node))
            for node in range(len(basis.table))
        ]
    return ["missing"] if basis.marks_missing else ["for each unit"]
