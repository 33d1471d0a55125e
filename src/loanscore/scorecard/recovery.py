"""A model of loss severity, from the agency files' loss fields, for the pricing."""

from dataclasses import replace

import numpy as np
import polars as pl

from loanscore.conf.settings import Settings
from loanscore.errors import InputError
from loanscore.models.plain import Plain
from loanscore.scorecard.building import develop
from loanscore.scorecard.loans import (
    INDETERMINATE,
    IS_BAD,
    LOSS_SHARE,
    OWED,
    VINTAGE,
    WEIGHT,
    Loans,
)
from loanscore.scorecard.readings import Coefficient, coefficients
from loanscore.scorecard.target import Target

_FEWEST_LOSSES = 50
SEVERITY = "__severity"


class Recovery(Plain):
    formula: str
    losses: int
    severity: float
    """Of those losses, weighted by what was owed. A gain counts as no loss."""
    coefficients: tuple[Coefficient, ...]


def with_severities(loans: Loans, formula: str) -> tuple[Loans, Recovery]:
    """Each loan's expected share lost, if it ends in a sale or write-off."""
    lost = loans.where(
        pl.col(LOSS_SHARE).is_not_null() if LOSS_SHARE in loans.frame else pl.lit(False)
    )
    if len(lost) < _FEWEST_LOSSES:
        raise InputError(
            f"pricing.recovery_formula needs {_FEWEST_LOSSES} recorded losses in agency files, and "
            f"these loans have {len(lost)}."
        )
    weight = pl.col(OWED) * (pl.col(WEIGHT) if WEIGHT in lost.frame else 1)
    parcelled = lost.frame.with_columns(pl.col(LOSS_SHARE).alias(IS_BAD), weight.alias(WEIGHT))
    lost = replace(
        lost,
        frame=parcelled.drop(VINTAGE, INDETERMINATE, strict=False),
        weight_kind="amount",
        rejects=None,
    )
    settings = Settings().changed(model={"formula": formula.rpartition("~")[2]})
    model = develop(lost, Target(column="loss_share", kind="recovery"), settings)
    severities: np.ndarray = model.equation.predict(loans.frame)
    return replace(
        loans, frame=loans.frame.with_columns(pl.Series(SEVERITY, severities))
    ), Recovery(
        formula=formula,
        losses=len(lost),
        severity=model.fit.bad_rate,
        coefficients=coefficients(model.fit),
    )
