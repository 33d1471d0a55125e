"""The `blind_spot` column of `score`, and the same in SQL."""

import numpy as np
import polars as pl

from loanscore.models.variables import Cleaned
from loanscore.monitoring.spots import Axis, BlindSpots, Condition
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.sql_text import added, case, double, quoted_text


def _found(card: Scorecard) -> BlindSpots | None:
    found = card.baseline.blind_spots if card.baseline else None
    return found if found and found.spots else None


def blind_spot_column(card: Scorecard, cleaned: Cleaned) -> pl.Series:
    """The first spot that holds each loan, in words. Null for a loan in none."""
    if not (found := _found(card)):
        return pl.repeat(None, cleaned.rows, dtype=pl.String, eager=True)
    words = pl.Series([None, *(spot.words for spot in found.spots)], dtype=pl.String)
    return words.gather(found.first_spot(cleaned.values, cleaned.rows))


def blind_spot_sql(card: Scorecard, values: dict[str, str]) -> tuple[list[dict[str, str]], str]:
    """The steps that the column needs, and the column. `values` names the cleaned values."""
    if not (found := _found(card)):
        return [], "CAST(NULL AS TEXT)"
    centres, steps = np.array(found.clusters.centres), []
    if any(spot.cluster is not None for spot in found.spots):
        axes = {
            f"_axis_{n}": _axis(a, values[a.variable]) for n, a in enumerate(found.clusters.axes)
        }
        distances = {
            f"_far_{n}": added(
                [
                    double(centre @ centre / 2),
                    *map("{} * {}".format, map(double, -centre), axes, strict=True),
                ]
            )
            for n, centre in enumerate(centres)
        }
        steps = [axes, distances]
    branches = []
    for spot in found.spots:
        tests = [_condition(part, values[part.variable]) for part in spot.conditions]
        if (own := spot.cluster) is not None:
            tests = [f"_far_{own} {'<' if n < own else '<='} _far_{n}" for n in range(len(centres))]
        branches.append((" AND ".join(tests), quoted_text(spot.words)))
    return steps, case(branches, "NULL")


def _is_amount(value: str, codes: tuple[float, ...]) -> str:
    return " AND ".join([f"{value} IS NOT NULL", *(f"{value} <> {double(c)}" for c in codes)])


def _condition(condition: Condition, value: str) -> str:
    if condition.test == "missing":
        return f"{value} IS NULL"
    test = f"{value} {condition.test} {double(condition.value)}"
    return f"{_is_amount(value, condition.special_codes)} AND {test}"


def _axis(axis: Axis, value: str) -> str:
    if axis.level is None:
        low, high = double(axis.low), double(axis.high)
        amount = case([(f"{value} < {low}", low), (f"{value} > {high}", high)], value)
    else:
        amount = case([(f"{value} = {axis.level}", "1")], "0")
    standard = f"({amount} - {double(axis.mean)}) / {double(axis.scale)}"
    return case([(_is_amount(value, axis.special_codes), standard)], "0")
