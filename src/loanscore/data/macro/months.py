"""Single months and arrays of them, numbered as `outcomes.month_number` does: 12 × year + month."""

from datetime import date

import numpy as np
import polars as pl

_EPOCH = 12 * 1970 + 1


def number_of(month: date | str) -> int:
    """Text is written as 2013-03."""
    return int(np.datetime64(month, "M").astype(int)) + _EPOCH


def date_of(number: int) -> date:
    return date((number - 1) // 12, (number - 1) % 12 + 1, 1)


def dates_of(numbers: np.ndarray) -> pl.Series:
    first, last = (numbers.min(), numbers.max()) if len(numbers) else (0, 0)
    calendar = (np.arange(first, last + 1) - _EPOCH).astype("datetime64[M]")
    return pl.Series(calendar.astype("datetime64[D]")).gather(numbers - first)
