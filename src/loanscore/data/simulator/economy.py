"""A synthetic economy, with no randomness: house prices, unemployment and the mortgage rate.

A state is given as its position in `STATES`, and a month as in `months`.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loanscore.data.simulator.months import Floats, Integers, between, interpolate


class State(NamedTuple):
    code: str
    share: float
    price_level: float
    swing: float
    """The size of the state's boom and bust, against the nation's."""
    zip3: int
    """The first of its ten ZIP areas."""
    msa: int
    judicial: bool
    """Foreclosure goes through the courts, and takes longer."""


STATES = (
    State("AZ", 4, 1.00, 1.9, 850, 38060, False),
    State("CA", 14, 1.60, 1.7, 917, 40140, False),
    State("CO", 4, 1.15, 0.5, 800, 19740, False),
    State("FL", 9, 0.95, 1.9, 330, 33124, True),
    State("GA", 5, 0.90, 1.0, 300, 12060, False),
    State("IL", 6, 1.00, 1.0, 600, 16984, True),
    State("MA", 4, 1.35, 0.7, 15, 14454, False),
    State("MI", 5, 0.75, 1.3, 480, 19804, False),
    State("MN", 4, 0.95, 0.9, 553, 33460, False),
    State("NC", 5, 0.85, 0.6, 270, 16740, False),
    State("NJ", 4, 1.35, 0.9, 70, 35084, True),
    State("NV", 2, 1.10, 2.2, 889, 29820, False),
    State("NY", 6, 1.25, 0.7, 105, 35614, True),
    State("OH", 5, 0.70, 0.7, 430, 18140, True),
    State("PA", 5, 0.85, 0.5, 150, 38300, True),
    State("TX", 9, 0.80, 0.2, 750, 19124, False),
    State("VA", 5, 1.20, 0.9, 220, 47894, False),
    State("WA", 4, 1.20, 1.1, 980, 42644, False),
)
_CODES = np.array([state.code for state in STATES])
_SWING = np.array([state.swing for state in STATES])
_MONTHS = np.arange(12 * 1990, 12 * 2100)

_MORTGAGE_RATE_PCT = {
    1999: 6.9, 2000.4: 8.4, 2001.2: 7.0, 2002.2: 7.0, 2003.4: 5.4, 2003.7: 6.1, 2005.5: 5.7,
    2006.5: 6.7, 2007.1: 6.2, 2007.5: 6.6, 2008.1: 5.9, 2008.6: 6.4, 2009.2: 4.9, 2010.2: 5.0,
    2010.8: 4.3, 2011.1: 4.9, 2012.9: 3.4, 2013.7: 4.4, 2016.6: 3.5, 2018.9: 4.8, 2021: 2.8,
    2022: 3.3, 2022.8: 6.8, 2023.8: 7.4, 2026: 6.2,
}  # fmt: skip
_UNEMPLOYMENT_PCT = {
    2000.5: 4.0, 2003.5: 6.1, 2007.2: 4.5, 2008.3: 5.1, 2009.8: 10.0, 2011.7: 9.0, 2015: 5.6,
    2020.1: 3.6, 2020.3: 13.0, 2020.8: 6.9, 2022.3: 3.7, 2026: 4.3,
}  # fmt: skip
_LOG_PRICE_ABOVE_TREND = {
    2000: 0.0, 2003: 0.08, 2006.2: 0.24, 2007: 0.22, 2009.2: -0.02, 2011.9: -0.16,
    2020.3: -0.02, 2022.5: 0.17, 2030: 0.1,
}  # fmt: skip
_DISASTERS = (
    ("2014-04", "2014-06", ("WA",)),
    ("2017-09", "2017-11", ("FL", "TX")),
    ("2018-09", "2018-11", ("NC",)),
    ("2022-10", "2022-12", ("FL",)),
)


def mortgage_rate_pct(month: Integers) -> Floats:
    """The market rate for a 30-year loan."""
    return interpolate(month, _MORTGAGE_RATE_PCT)


def unemployment_pct(state: Integers, month: Integers) -> Floats:
    return 4.5 + (interpolate(month, _UNEMPLOYMENT_PCT) - 4.5) * (0.7 + 0.3 * _SWING[state])


def house_price_index(state: Integers, month: Integers) -> Floats:
    """100 in January 2000."""
    trend = 0.033 * (month / 12 - 2000)
    return 100 * np.exp(trend + _SWING[state] * interpolate(month, _LOG_PRICE_ABOVE_TREND))


def stress(state: Integers, month: Integers) -> Floats:
    """How many times faster than in calm years loans fall behind."""
    return _stress_table()[state, month - _MONTHS[0]]


@cache
def _stress_table() -> Floats:
    state = np.arange(len(STATES))[:, None]
    fall = np.log(house_price_index(state, _MONTHS - 24) / house_price_index(state, _MONTHS))
    job_losses = unemployment_pct(state, _MONTHS) - unemployment_pct(state, _MONTHS - 24)
    return np.exp(1.8 * np.clip(fall, -0.1, None) + 0.13 * np.clip(job_losses, 0, 5))


def in_disaster(state: Integers, month: Integers) -> NDArray[np.bool_]:
    return _disaster_table()[state, month - _MONTHS[0]]


@cache
def _disaster_table() -> NDArray[np.bool_]:
    struck = [
        np.isin(_CODES, codes)[:, None] & between(_MONTHS, first, last)
        for first, last, codes in _DISASTERS
    ]
    return np.logical_or.reduce(struck)


def in_pandemic(month: Integers) -> NDArray[np.bool_]:
    return between(month, "2020-04", "2020-07")
