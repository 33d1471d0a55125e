"""The macro series that loans can be joined to, and the areas that they are given for."""

from dataclasses import dataclass
from typing import Literal

Level = Literal["zip3", "msa", "state", "nation"]
LEVELS: tuple[Level, ...] = ("zip3", "msa", "state", "nation")
"""Finest first, which is the order of falling back."""
NATION = "US"
INCOME_PERCENTILES = (10, 25, 50, 75, 90)


@dataclass(frozen=True)
class Series:
    label: str
    plausible: tuple[float, float]
    carry_months: int | None
    """How long a value stands in for later ones. None for a rule, which holds at every date."""
    source_name: str
    """What goMortgage calls it."""
    is_index: bool = False
    """Only its ratios mean anything, so two releases of it cannot be spliced."""
    is_local: bool = True


SERIES = {
    "house_price_index": Series("House price index", (1, 1e5), 6, "Hpi", is_index=True),
    "unemployment_pct": Series("Unemployment rate", (0.3, 60), 3, "UnempRate"),
    "labour_force": Series("Labour force", (100, 1e9), 3, "LbrForce"),
    "mortgage_rate_30_pct": Series(
        "30-year mortgage rate", (0.5, 30), 1, "MortFix30", is_local=False
    ),
    "mortgage_rate_15_pct": Series(
        "15-year mortgage rate", (0.5, 30), 1, "MortFix15", is_local=False
    ),
    "treasury_10_pct": Series("10-year Treasury yield", (0.2, 30), 1, "Treas10", is_local=False),
    **{
        f"income_p{share}_usd": Series(
            f"Income, {share}th percentile", (500, 1e8), 60, f"Income{share}"
        )
        for share in INCOME_PERCENTILES
    },
    "foreclosure_days": Series("Days allowed for a foreclosure", (30, 5000), None, "FcDays"),
    "is_judicial": Series("Judicial foreclosure", (0, 1), None, "FcType"),
}
MARKET_RATES = ("mortgage_rate_30_pct", "mortgage_rate_15_pct")

STATE_OF_FIPS = {
    1: "AL", 2: "AK", 4: "AZ", 5: "AR", 6: "CA", 8: "CO", 9: "CT", 10: "DE", 11: "DC", 12: "FL",
    13: "GA", 15: "HI", 16: "ID", 17: "IL", 18: "IN", 19: "IA", 20: "KS", 21: "KY", 22: "LA",
    23: "ME", 24: "MD", 25: "MA", 26: "MI", 27: "MN", 28: "MS", 29: "MO", 30: "MT", 31: "NE",
    32: "NV", 33: "NH", 34: "NJ", 35: "NM", 36: "NY", 37: "NC", 38: "ND", 39: "OH", 40: "OK",
    41: "OR", 42: "PA", 44: "RI", 45: "SC", 46: "SD", 47: "TN", 48: "TX", 49: "UT", 50: "VT",
    51: "VA", 53: "WA", 54: "WV", 55: "WI", 56: "WY", 66: "GU", 72: "PR", 78: "VI",
}  # fmt: skip
STATES = tuple(STATE_OF_FIPS.values())
