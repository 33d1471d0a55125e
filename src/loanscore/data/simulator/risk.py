"""The true risk of each loan, and the draw that decides whether and when it goes bad.

The outcome is drawn first, and the monthly history is then made to agree with it. So `true_pd`
is exact by construction, and vintages can share their slopes exactly.
"""

import numpy as np
import polars as pl
from scipy.special import expit

from loanscore.data.simulator import economy
from loanscore.data.simulator.months import Integers, interpolate

WINDOW_MONTHS = 48

# The log-odds of a reference loan in an average state.
_VINTAGE_LEVEL = {
    1999: -4.5, 2003: -4.4, 2005: -4.3, 2005.75: -4.1, 2006: -3.36, 2006.25: -3.3,
    2006.5: -3.7, 2007: -3.95, 2007.75: -3.95, 2008: -3.5, 2008.75: -3.6, 2009: -4.3,
    2010: -4.8, 2011: -5.1, 2016: -5.25,
}  # fmt: skip
# From 0 to 1: how widespread false applications are.
_MISREPRESENTATION = {2006.45: 0, 2006.5: 0.6, 2007: 1, 2007.95: 1, 2008: 0}
_MISREPRESENTED_PD = 0.42


def with_outcomes(rng: np.random.Generator, quarter: int, loans: pl.DataFrame) -> pl.DataFrame:
    """Add `true_pd`, `calm_pd` (without the economy's part) and `bad_age` (0 for a good loan)."""
    ages = np.arange(1, WINDOW_MONTHS + 1)
    months = loans["first_payment_month"].to_numpy()[:, None] + ages - 1
    stress = economy.stress(loans["state_number"].to_numpy()[:, None], months)
    exposure = np.log(stress.mean(axis=1))

    effects, suspicion = loans.select(effects=_log_odds(), suspicion=_suspicion()).to_numpy().T
    level = interpolate(quarter, _VINTAGE_LEVEL) + exposure - _national_exposure(quarter + 3 + ages)
    misrepresented = interpolate(quarter, _MISREPRESENTATION) * suspicion
    true_pd = (1 - misrepresented) * expit(level + effects) + misrepresented * _MISREPRESENTED_PD

    seasoning = (1 - np.exp(-ages / 9)) * np.exp(-ages / 90)
    observable = ages >= loans["first_age"].to_numpy()[:, None] + 2
    timing = np.cumsum(seasoning * stress * observable, axis=1)
    age = 1 + (timing < rng.random((len(loans), 1)) * timing[:, -1:]).sum(axis=1)
    return loans.with_columns(
        true_pd=true_pd,
        calm_pd=expit(level + effects - exposure),
        bad_age=np.where(rng.random(len(loans)) < true_pd, age, 0),
    )


def _national_exposure(months: Integers) -> float:
    stress = economy.stress(np.arange(len(economy.STATES))[:, None], months)
    shares = [state.share for state in economy.STATES]
    return np.average(np.log(stress.mean(axis=1)), weights=shares)


def _log_odds() -> pl.Expr:
    """Against the reference loan: score 730, LTV 75, DTI 35, a retail purchase, two borrowers."""
    weak_credit = (730 - pl.col("fico").fill_null(680)) / 50
    leverage = (pl.col("ltv_pct").clip(40, 125) - 75) / 10
    burden = (pl.col("dti_pct").fill_null(42).clip(20) - 35) / 10
    investor, cash_out = pl.col("occupancy") == "I", pl.col("purpose") == "C"
    return pl.sum_horizontal(
        2.8 * (weak_credit / 2.9).tanh(),
        0.24 * leverage + 0.12 * (leverage - 0.5).clip(0, 2),
        0.02 * (pl.col("cltv_pct") - pl.col("ltv_pct")),
        0.16 * burden + 0.14 * (burden - 0.5).clip(0),
        0.25 * (pl.col("original_balance_usd") / 170_000).log() ** 2,
        0.55 * (pl.col("borrowers") == 1),
        -0.5 * (360 - pl.col("term_months")) / 180,
        0.25 * (pl.col("units") > 1),
        0.2 * investor + 0.3 * cash_out,
        _by_level("purpose", N=0.15),
        _by_level("channel", B=0.25, C=0.1, T=0.2),
        _by_level("property_type", MH=0.55, PU=-0.1, CO=0.05),
        0.07 * weak_credit.clip(-1.5, 2) * leverage.clip(-2, 2),
        0.2 * investor * (leverage + 1).clip(0, 3),
        0.15 * cash_out * weak_credit.clip(0, 2),
    )


def _suspicion() -> pl.Expr:
    """The chance that an application is false, at the peak. No field shows which ones are."""
    broker = pl.col("channel") == "B"
    return (
        pl.when(broker & (pl.col("ltv_pct") < 60)).then(0.6).when(broker).then(0.1).otherwise(0.06)
    )


def _by_level(column: str, **effects: float) -> pl.Expr:
    return pl.col(column).replace_strict(effects, default=0.0)
