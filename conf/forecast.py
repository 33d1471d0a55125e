"""Settings for monthly forecasts and their scenarios."""

from typing import Annotated, Literal

from pydantic import Field

from loanscore.conf.section import Section

Month = Annotated[str, Field(pattern=r"^(19|20)\d\d-(0[1-9]|1[0-2])$")]
Growth = Annotated[float, Field(gt=-100, le=100)]
Points = Annotated[float, Field(ge=-30, le=30)]
Correction = Literal["offset", "weights"]


class Scenario(Section):
    """A path for the economy, with a number for each year. The last number goes on for ever."""

    house_price_growth_pct: tuple[Growth, ...] = Field((3,), min_length=1)
    """The growth of house prices during each year."""
    unemployment_points: tuple[Points, ...] = Field((0,), min_length=1)
    """How far unemployment stands above its starting rate at the end of each year."""
    mortgage_rate_points: tuple[Points, ...] = Field((0,), min_length=1)
    """How far interest rates stand above their starting levels at the end of each year."""


BUILT_IN_SCENARIOS = {
    "base": Scenario(),
    "stress": Scenario(
        house_price_growth_pct=(-14, -13, 0, 3),
        unemployment_points=(3, 4.5, 4, 3, 2),
        mortgage_rate_points=(0.5, 0),
    ),
}


class ForecastSettings(Section):
    """The monthly state model, and what it forecasts."""

    horizon_months: int = Field(60, ge=1, le=180)
    """How far ahead to forecast."""
    as_of: Month | None = None
    """The month to forecast from, as in "2012-12". The last one reported if not set."""
    backtest_from: Month | None = None
    """The month that the back-test starts from. One horizon before the data end if not set."""
    fit_until: Month | None = None
    """Fit on no outcome after this month. Set it to `backtest_from` for an out-of-time test."""
    scenarios: dict[str, Scenario] = Field(default_factory=dict)
    """Scenarios under [forecast.scenarios.NAME], beside or in place of `base` and `stress`."""
    formula: str | None = None
    """Terms of your own for the state model, as in "spline(fico) + spline(future_ltv_pct)"."""
    correction: Correction = "weights"
    """How the fit undoes the sampling on the target: by `weights`, or by an `offset`."""
    rows: int = Field(150_000, ge=1_000, le=5_000_000)
    """The size of the panel that the models are fitted and assessed on."""
    loans: int = Field(20_000, ge=100)
    """The most loans to forecast. A larger book is sampled, and weighted back to its size."""
    slices: tuple[str, ...] = ()
    """Fields by whose levels the assessment is repeated."""
    seed: int = Field(0, ge=0)
    """The same seed, settings and loans give the same forecast."""
