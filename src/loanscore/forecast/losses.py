"""What a default costs: a ratio model of the net sale proceeds, and on it one of the severity."""

import numpy as np
import polars as pl

from loanscore.forecast.terms import frozen_on, usable_formula
from loanscore.models.fit import Fit
from loanscore.models.fitting import fit_terms
from loanscore.models.plain import Plain
from loanscore.models.sample import Sample
from loanscore.sampling.keys import id_keys

COVER = "proceeds_to_balance"
PROCEEDS_TERMS = (
    "log(future_property_value_usd)",
    "future_house_price_change_pct",
    "future_ltv_pct",
    "future_age_months",
)
SEVERITY_TERMS = (
    f"spline({COVER}, df=3)",
    "spline(mi_pct, knots=[0, 30])",
    "spline(future_balance_usd, df=2)",
    "as_of_rate_pct",
    "is_judicial",
)
FEWEST_DEFAULTS = 5
_DEFAULTS_FOR_TERMS = 60
"""With fewer defaulted loans, a ratio is only an average."""
_CEILING = 2.0
"""Either ratio can pass 1, so it is fitted as a share of this."""


class RatioModel(Plain):
    formula: str
    fit: Fit
    loans: int

    @property
    def inputs(self) -> list[str]:
        return [variable.name for variable in self.fit.equation.inputs]

    def predict(self, frame: pl.DataFrame) -> np.ndarray:
        return _CEILING * self.fit.equation.predict(frame)


class LossModel(Plain):
    proceeds: RatioModel | None
    """Net sale proceeds over the property's indexed value. Freddie Mac's older files lack them."""
    severity: RatioModel
    """The loss, after mortgage insurance, over the expected balance."""

    @property
    def inputs(self) -> list[str]:
        names = [*self.severity.inputs, *(self.proceeds.inputs if self.proceeds else ())]
        amounts = ["future_property_value_usd", "future_balance_usd"]
        return [name for name in dict.fromkeys(names + amounts) if name != COVER]

    def loss_usd(self, frame: pl.DataFrame) -> np.ndarray:
        """The expected loss if the loan defaults in the target month."""
        severity = self.severity.predict(_with_cover(frame, self.proceeds))
        return severity * frame["future_balance_usd"].to_numpy()


def fit_losses(panel: pl.DataFrame) -> LossModel | None:
    """From the rows of a month panel in which a loan defaults and its loss has been settled."""
    balance = pl.col("future_balance_usd")
    sold = panel.drop_nulls("target_net_proceeds")
    proceeds = _fit_ratio("target_net_proceeds", PROCEEDS_TERMS, sold)
    # Weighted by balance too, so that dollars of loss add up.
    settled = panel.filter(pl.col("target_loss_usd").is_not_null(), balance > 0).with_columns(
        severity=pl.col("target_loss_usd") / balance, weight=pl.col("weight") * balance
    )
    severity = _fit_ratio("severity", SEVERITY_TERMS, _with_cover(settled, proceeds))
    return LossModel(proceeds=proceeds, severity=severity) if severity else None


def _with_cover(frame: pl.DataFrame, proceeds: RatioModel | None) -> pl.DataFrame:
    if proceeds is None:
        return frame
    value, balance = frame["future_property_value_usd"], frame["future_balance_usd"]
    cover = pl.Series(proceeds.predict(frame)) * value / balance.clip(lower_bound=1)
    return frame.with_columns(cover.alias(COVER))


def _fit_ratio(target: str, terms: tuple[str, ...], rows: pl.DataFrame) -> RatioModel | None:
    loans, share = rows["loan_id"].n_unique(), (rows[target] / _CEILING).clip(0, 1).to_numpy()
    if loans < FEWEST_DEFAULTS or not share.any():
        return None
    formula = usable_formula(target, terms if loans >= _DEFAULTS_FOR_TERMS else (), rows)
    weight = rows["weight"].to_numpy()
    frozen = frozen_on(formula, rows, weight)
    sample = Sample(share, weight, "sampling", cluster=id_keys(rows["loan_id"]))
    fit = fit_terms(frozen.variables, frozen.terms, frozen.values, sample)
    # A missing input takes its median. The riskiest value would mean the highest proceeds.
    needed = fit.equation.by_name
    variables = tuple(variable for variable in frozen.variables if variable.name in needed)
    equation = fit.equation.model_copy(update={"variables": variables})
    return RatioModel(
        formula=formula.text, fit=fit.model_copy(update={"equation": equation}), loans=loans
    )
