"""Macro fields that a lender could have known on the day that a loan was made."""

import numpy as np
import polars as pl

from loanscore.data.macro.grids import Macro, Places
from loanscore.data.macro.publishers import months_in
from loanscore.data.outcomes import FIRST_PAYMENT_LAG_MONTHS
from loanscore.errors import InputError
from loanscore.schemas.macro import MARKET_RATES

ORIGINATION_FIELDS = {
    "rate_spread_pct": MARKET_RATES,
    "local_unemployment_pct": ("unemployment_pct",),
    "house_price_growth_pct": ("house_price_index",),
}
"""Each field, and the series that it needs."""
LOAN_COLUMNS = (
    "origination_month", "first_payment_month", "note_rate_pct", "term_months", "zip3", "msa",
    "state",
)  # fmt: skip
DATE_LAGS = {"origination_month": 0, "first_payment_month": FIRST_PAYMENT_LAG_MONTHS}
"""The columns that can date a loan, and how long after it was made each falls."""
GROWTH_MONTHS = 24

# How old a month must be for its figure to be out on the first day of the present one.
RATE_LAG_MONTHS = 1
UNEMPLOYMENT_LAG_MONTHS = 3
HOUSE_PRICE_LAG_MONTHS = 5


def published_fields(
    loans: pl.DataFrame, macro: Macro, places: Places | None = None
) -> pl.DataFrame:
    """Those of `ORIGINATION_FIELDS` whose series are given, a row for each loan."""
    if not macro.grids:
        return pl.DataFrame(height=loans.height)
    dated = [
        months_in(loans[n]) - lag for n, lag in DATE_LAGS.items() if n in loans and loans[n].count()
    ]
    if DATE_LAGS.keys().isdisjoint(loans.columns):
        raise InputError("Macro fields need an origination_month or a first_payment_month.")
    made = loans.with_columns(made=pl.coalesce(*dated, 0))["made"].to_numpy()
    places, found = places or macro.places(loans), {}
    if set(MARKET_RATES) <= set(macro.grids) and {"note_rate_pct", "term_months"} <= {
        *loans.columns
    }:
        rate, term = (
            loans[n].cast(pl.Float64).to_numpy() for n in ("note_rate_pct", "term_months")
        )
        found["rate_spread_pct"] = rate - macro.market_rate(places, made - RATE_LAG_MONTHS, term)
    if jobs := macro.grids.get("unemployment_pct"):
        published = made - UNEMPLOYMENT_LAG_MONTHS
        (found["local_unemployment_pct"],) = jobs.look_up(places, [published]).values
    if prices := macro.grids.get("house_price_index"):
        published = made - HOUSE_PRICE_LAG_MONTHS
        then, now = prices.look_up(places, [published - GROWTH_MONTHS, published]).values
        found["house_price_growth_pct"] = 100 * (now / then - 1)
    columns = {name: np.asarray(values) for name, values in found.items()}
    return pl.DataFrame(columns, nan_to_null=True, height=loans.height)
