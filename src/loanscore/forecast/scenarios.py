"""Macro data that follow a scenario from some month on."""

import numpy as np

from loanscore.conf.forecast import Scenario
from loanscore.data.macro import Macro
from loanscore.data.macro.months import date_of
from loanscore.errors import InputError
from loanscore.schemas.macro import MARKET_RATES, SERIES

PRICES, UNEMPLOYMENT = "house_price_index", "unemployment_pct"
NEEDED = (PRICES, UNEMPLOYMENT, *MARKET_RATES)


def require_series(macro: Macro, month: int) -> None:
    if absent := [SERIES[name].label.lower() for name in NEEDED if name not in macro.grids]:
        raise InputError(
            f"A forecast needs these macro series: {', '.join(absent)}. Give their files with "
            "--macro."
        )
    for source in (source for source in macro.sources if source.series in NEEDED):
        grid = macro.grids[source.series]
        if np.isnan(grid.at(np.arange(len(grid.values)), month)).all():
            raise InputError(
                f"{source.series} runs from {source.first_month:%Y-%m} to "
                f"{source.last_month:%Y-%m} in {', '.join(source.files)}, and the forecast starts "
                f"from {date_of(month):%Y-%m}. Give a later file, or an earlier --as-of."
            )


def price_factors(scenario: Scenario, months: int) -> np.ndarray:
    """House prices in months 1 to `months`, over their starting level."""
    yearly = np.log1p(np.array(scenario.house_price_growth_pct) / 100)
    return np.exp(yearly[np.minimum(np.arange(months) // 12, len(yearly) - 1)].cumsum() / 12)


def shifts(year_ends: tuple[float, ...], months: int) -> np.ndarray:
    """Straight lines from zero through the year ends, in months 1 to `months`."""
    return np.interp(np.arange(1, months + 1), 12 * np.arange(len(year_ends) + 1), (0, *year_ends))


def under(macro: Macro, scenario: Scenario, month: int, months: int) -> Macro:
    """Every area moves alike from its own level. Incomes and the labour force stay as they are."""
    level, none = np.ones(months), np.zeros(months)
    rates = level, shifts(scenario.mortgage_rate_points, months)
    paths = dict.fromkeys((*MARKET_RATES, "treasury_10_pct"), rates) | {
        PRICES: (price_factors(scenario, months), none),
        UNEMPLOYMENT: (level, shifts(scenario.unemployment_points, months)),
    }
    return macro.with_grids(
        {
            name: grid.continued(month, *paths.get(name, (level, none)))
            for name, grid in macro.grids.items()
            if SERIES[name].carry_months is not None
        }
    )
