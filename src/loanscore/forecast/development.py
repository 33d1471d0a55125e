"""Draw the panel for a forecast, and fit its state and loss models on the model set."""

from pathlib import Path

import numpy as np
import polars as pl

from loanscore.conf.forecast import ForecastSettings
from loanscore.conf.panel import PanelSettings
from loanscore.data.macro import Macro
from loanscore.errors import InputError
from loanscore.forecast.assessment import ALONG
from loanscore.forecast.losses import COVER, PROCEEDS_TERMS, SEVERITY_TERMS, fit_losses
from loanscore.forecast.states import StateModel, classes_of, corrected
from loanscore.forecast.terms import columns_in, frozen_on, usable_formula
from loanscore.models.formula import Formula, parse
from loanscore.models.multinomial_fit import fit_multinomial
from loanscore.models.sample import Sample
from loanscore.sampling.keys import id_keys
from loanscore.sampling.panel.choices import FieldChoice, known_at
from loanscore.sampling.panel.drawing import Panel
from loanscore.sampling.panel.histories import DEFAULTED, PREPAID, REMOVED, Portfolio

TARGET = "target_status"
_AHEAD = "spline(months_ahead, knots=[1, 2, 4, 8, 16, 30])"
_BEHIND = "bins(as_of_months_delinquent, cuts=[0, 1, 3, 8])"
STATE_TERMS = (
    f"{_BEHIND} * {_AHEAD}",
    "spline(future_max_delinquency, knots=[1, 2, 3, 5, 8, 12])",
    "bins(as_of_worst_delinquency, cuts=[0, 1])",
    "as_of_is_modified",
    "as_of_is_on_plan",
    "spline(future_age_months, knots=[12, 24, 48, 72])",
    "spline(fico, knots=[660, 740])",
    "spline(dti_pct, knots=[35])",
    "spline(original_balance_usd, df=2)",
    "spline(term_months, knots=[180, 360])",
    "has_coborrower",
    "I(purpose == 'C')",
    "I(channel == 'B')",
    "is_judicial",
    "spline(future_ltv_pct, knots=[60, 80, 100, 130])",
    "spline(future_rate_gap_pct, knots=[0, 1, 2])",
    "spline(future_house_price_growth_pct, knots=[0])",
    "spline(future_unemployment_change_pct, knots=[0])",
    "spline(future_unemployment_pct, df=1)",
    "future_is_pandemic",
)
ASSESSED_BY = (
    "as_of_months_delinquent", "fico", "future_ltv_pct", "future_rate_gap_pct",
    "future_unemployment_pct", "state",
)  # fmt: skip
DIRECTIONS = {
    "fico": (-1, 0),
    "future_ltv_pct": (1, -1),
    "future_rate_gap_pct": (0, 1),
    "future_house_price_growth_pct": (-1, 0),
    "future_unemployment_change_pct": (1, 0),
    "future_unemployment_pct": (1, 0),
}
"""The way in which the odds of trouble, and those of prepayment, must move with an input.

Macro series move together, and left free they can make a stress look milder than the base.
"""
_RIDGE = 0.05
_FEWEST_EXITS = 5


def training_panel(
    portfolio: Portfolio, macro: Macro, settings: ForecastSettings, model: StateModel | None = None
) -> Panel:
    """Stratified on the state. Equal strata would leave too few current loans to compare with."""
    choice = FieldChoice("month", macro)
    chosen = model.multinomial.inputs if model else []
    if settings.formula and not model:
        chosen = _own_formula(settings.formula).columns
    for name in choice.require(chosen, "the state model"):
        if known_at(name) in ("target", "record"):
            raise InputError(f"A forecast cannot use {name}, which no scenario gives.")
    usual = columns_in([*STATE_TERMS, *PROCEEDS_TERMS, *SEVERITY_TERMS])
    usual = [name for name in usual if name != COVER and name not in choice.left_out]
    slices = choice.require(settings.slices, "the slices")
    until = settings.fit_until or settings.as_of
    return Panel(
        portfolio,
        macro,
        PanelSettings(
            rows=settings.rows,
            as_of_rows=settings.rows * max(2, 40 // settings.horizon_months),
            horizon_months=settings.horizon_months,
            strata=(TARGET,),
            allocation="square_root",
            as_of_where=until and f"as_of_month < '{until}'",
            where=until and f"target_month <= '{until}'",
            fields=(*usual, *chosen, *ALONG, *ASSESSED_BY, *slices),
            seed=settings.seed,
        ),
    )


def develop(panel: pl.DataFrame, settings: ForecastSettings, is_synthetic: bool) -> StateModel:
    rows = panel.filter(sample="model")
    for state, words in ((PREPAID, "prepaid"), (DEFAULTED, "defaulted")):
        if (loans := rows.filter(pl.col(TARGET) == state)["loan_id"].n_unique()) < _FEWEST_EXITS:
            raise InputError(
                f"A forecast needs {_FEWEST_EXITS} {words} loans in the model set, which has "
                f"{loans}. Use more loans, or older ones."
            )
    if settings.formula:
        formula = _own_formula(settings.formula)
    else:
        formula = usable_formula(TARGET, STATE_TERMS, rows)
    classes, names = classes_of(rows[TARGET])
    sample = Sample((classes > 0).astype(float), cluster=id_keys(rows["loan_id"]))
    sample, rates = corrected(rows, classes, sample, settings.correction)
    frozen = frozen_on(formula, rows, rows["weight"].to_numpy())
    states = np.array(names, int)
    kinds = [(states > 0) & (states != PREPAID) & (states != REMOVED), states == PREPAID]
    directions = {name: np.dot(signs, kinds) for name, signs in DIRECTIONS.items()}
    return StateModel(
        formula=formula.text,
        target=TARGET,
        multinomial=fit_multinomial(
            frozen,
            classes,
            names,
            sample,
            sampling_rates=rates,
            ridge=_RIDGE,
            directions=directions,
        ),
        losses=fit_losses(rows),
        fitted_until=rows.select(pl.max("target_month")).item(),
        is_synthetic=is_synthetic,
    )


def require_fit_for(model: StateModel, portfolio: Portfolio, path: Path) -> None:
    if model.fitted_until is None:
        raise InputError(
            f"{path} is not a forecast's model. Give its terms with --formula instead."
        )
    if model.is_synthetic and not portfolio.is_synthetic:
        raise InputError(f"{path} was fitted on synthetic loans, so it cannot forecast real ones.")


def _own_formula(text: str) -> Formula:
    formula = parse(text if "~" in text else f"{TARGET} ~ {text}", [])
    if formula.target != TARGET:
        raise InputError(f"A forecast's target is {TARGET}, not {formula.target}.")
    return formula
