"""What to assess of a state model: pools of its classes, and its ratio of net proceeds."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from loanscore.errors import InputError
from loanscore.forecast.assessment import Subject
from loanscore.forecast.development import TARGET
from loanscore.forecast.projection import SERIOUS
from loanscore.forecast.states import StateModel
from loanscore.models.variables import level_text
from loanscore.sampling.panel.histories import DEFAULTED, PREPAID

_STATUS_POOLS = {
    "Default in the month": [DEFAULTED],
    "Prepayment in the month": [PREPAID],
    "90 days or more past due": list(range(PREPAID)[SERIOUS]),
}
_USUALLY_SWEPT = ("fico", "future_ltv_pct", "future_rate_gap_pct", "future_unemployment_pct")
_MOST_SWEPT = 4


def swept_among(inputs: Sequence[str]) -> list[str]:
    return sorted(inputs, key=lambda name: name not in _USUALLY_SWEPT)[:_MOST_SWEPT]


def subjects_of(model: StateModel, rows: pl.DataFrame, pooled: Sequence[str] = ()) -> list[Subject]:
    """The `pooled` classes as one outcome, or else the usual outcomes."""
    fit, rows = model.multinomial, rows.drop_nulls(model.target)
    if unknown := [name for name in pooled if name not in fit.classes]:
        raise InputError(f"The model has no class {unknown[0]!r}. It has {', '.join(fit.classes)}.")
    if model.target == TARGET and not pooled:
        pools = {name: list(map(str, states)) for name, states in _STATUS_POOLS.items()}
    else:
        groups = [list(pooled)] if pooled else [[name] for name in fit.classes[1:]]
        pools = {f"{model.target} is {' or '.join(group)}": group for group in groups}

    def subject(name: str, classes: list[str]) -> Subject:
        columns, target = np.isin(fit.classes, classes), rows[model.target]
        values = [value for value in target.unique() if level_text(value) in classes]
        return Subject(
            name,
            rows,
            np.isin(target.to_numpy(), values),
            lambda frame: fit.probabilities(fit.clean(frame))[:, columns].sum(axis=1),
            swept_among(fit.inputs),
        )

    subjects = [subject(name, pool) for name, pool in pools.items() if set(pool) & {*fit.classes}]
    proceeds = model.losses.proceeds if model.losses and not pooled else None
    if proceeds and (sold := rows.drop_nulls("target_net_proceeds")).height:
        ratios, swept = sold["target_net_proceeds"].to_numpy(), swept_among(proceeds.inputs)
        name = "Net sale proceeds over property value"
        subjects.append(Subject(name, sold, ratios, proceeds.predict, swept))
    return subjects


def log_loss(model: StateModel, rows: pl.DataFrame) -> tuple[float, float]:
    """The weighted mean of −ln p(state), and the same for the states' shares alone.

    A state that the model never saw has no probability, so its rows are passed over.
    """
    fit = model.multinomial
    position = rows[model.target].cast(pl.String).cast(pl.Enum(fit.classes), strict=False)
    rows, classes = rows.filter(position.is_not_null()), position.drop_nulls().to_physical()
    weight = rows["weight"].to_numpy()
    given = fit.probabilities(fit.clean(rows))[np.arange(len(rows)), classes]
    shares = np.bincount(classes, weight) / weight.sum()
    return -np.average(np.log(given), weights=weight), -np.average(
        np.log(shares[classes]), weights=weight
    )
