"""Declined applications, read like the booked loans and set beside them for a fit."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from loanscore.conf.settings import Settings
from loanscore.errors import InputError
from loanscore.models.equation import Equation
from loanscore.models.sample import Sample
from loanscore.models.variables import Values
from loanscore.sampling.vintages import vintages_of
from loanscore.scorecard.columns import find, model_name, require
from loanscore.scorecard.inputs import equation_inputs
from loanscore.scorecard.loans import NO_DATE, VINTAGE, WEIGHT, Loans
from loanscore.scorecard.table_loans import mapped, weights_in
from loanscore.scorecard.table_reading import blamed_on, read_lenders_table

_MOSTLY = 0.5


def with_rejects(loans: Loans, settings: Settings, data: Any = None) -> Loans:
    """`data`, or else the file that the settings name, if they name one."""
    data = settings.rejects.file if data is None else data
    if data is None:
        return loans
    if loans.choice or loans.weight_kind == "amount":
        raise InputError(
            "Reject inference cannot be combined with a population rate or a ratio target."
        )
    weight = settings.rejects.weight and model_name(settings.rejects.weight, settings.table)
    raw = read_lenders_table(
        data,
        settings.model_copy(update={"table": settings.table.model_copy(update={"weight": weight})}),
    )
    with blamed_on(data):
        frame = mapped(raw, settings.table)
        weights = (
            weights_in(
                frame[require(weight, frame.columns, "given as the rejects' weight")],
                loans.weight_kind,
            )
            if weight
            else pl.lit(1.0)
        )
        frame = frame.with_columns(weights.alias(WEIGHT)).filter(pl.col(WEIGHT) > 0)
        if len(loans.vintages) > 1:
            dates = require(loans.roles["date"], frame.columns, "which dates the booked loans")
            frame = frame.with_columns(
                vintages_of(frame[dates], any_label=True).fill_null(NO_DATE).alias(VINTAGE)
            )
        if frame.is_empty():
            raise InputError("The table of declined applications has no rows.")
    if not weight and WEIGHT in loans.frame and loans.sample().weights.min() < 1 - 1e-9:
        raise InputError(
            "Each declined application counts as one, so the booked loans' weights must count "
            "loans too, but some are under 1. Rescale them, or give rejects.weight on the same "
            "scale."
        )
    # Kept for each booked loan, so that any part of the loans gets its own part of the rejects.
    frame = frame.with_columns(pl.col(WEIGHT) / _booked_weight(loans, frame))
    return replace(loans, rejects=frame.filter(pl.col(WEIGHT).is_finite()))


def _booked_weight(loans: Loans, rejects: pl.DataFrame) -> np.ndarray:
    """For each reject, the weight of the booked loans of its vintage."""
    sample = loans.sample()
    if VINTAGE not in rejects or sample.cohort is None:
        return np.full(rejects.height, sample.weights.sum())
    totals = dict(zip(loans.vintages, np.bincount(sample.cohort, sample.weights), strict=True))
    return rejects[VINTAGE].replace_strict(totals, default=0.0, return_dtype=pl.Float64).to_numpy()


def unknown_for_rejects(loans: Loans, name: str) -> bool:
    """Whether a column is mostly filled in only once a loan is booked."""
    if loans.rejects is None:
        return False
    theirs = find(name, loans.rejects.columns)
    blank = loans.rejects[theirs].null_count() / max(loans.rejects.height, 1) if theirs else 1.0
    return theirs is None or blank - loans.frame[name].null_count() / len(loans) > _MOSTLY


def through_the_door(equation: Equation, loans: Loans, odds: float) -> tuple[Values, Sample]:
    """The booked loans and then the rejects of the same vintages, cleaned."""
    known, values = loans.sample(), equation.clean(loans.frame).values
    rejects = loans.rejects
    if rejects is None:
        return values, known
    cohort = None
    if VINTAGE in rejects and known.cohort is not None:
        rejects = rejects.filter(pl.col(VINTAGE).is_in(loans.vintages))
        cohort = np.append(
            known.cohort, np.searchsorted(loans.vintages, rejects[VINTAGE].to_numpy())
        )
    if rejects.is_empty():
        raise InputError("No declined application is of the vintages that the model is fitted on.")
    others = equation.clean(equation_inputs(equation, rejects)).values
    weight = (rejects[WEIGHT].to_numpy() * _booked_weight(loans, rejects)).round(10)
    is_weighted = known.weight is not None or (weight != 1).any()
    clusters = None
    if known.cluster is not None:
        numbered = np.unique(known.cluster, return_inverse=True)[1]
        clusters = np.append(numbered, known.rows + np.arange(rejects.height))
    sample = replace(
        known,
        is_bad=np.pad(known.is_bad, (0, rejects.height)),
        weight=np.append(known.weights, weight) if is_weighted else None,
        cluster=clusters,
        stands_for=None,
        cohort=cohort,
        is_reject=np.arange(known.rows + rejects.height) >= known.rows,
        reject_odds=odds,
    )
    return {name: np.append(column, others[name]) for name, column in values.items()}, sample
