"""Level-payment arithmetic. Rates are percent a year, and a missing input gives NaN."""

import numpy as np

_LOWEST_RATE_PCT = 0.001
"""Stands in for zero, at which the formulas divide by zero."""


def payment(balance: np.ndarray, rate_pct: np.ndarray, months: np.ndarray) -> np.ndarray:
    """B m / (1 − (1 + m)^−n). A loan at or past its term owes everything in one month."""
    monthly = np.maximum(rate_pct, _LOWEST_RATE_PCT) / 1200
    return balance * monthly / -np.expm1(-np.maximum(months, 1) * np.log1p(monthly))


def balance_after(
    balance: np.ndarray, rate_pct: np.ndarray, months: np.ndarray, paid: np.ndarray
) -> np.ndarray:
    """What is left after `paid` of the `months` level payments."""
    growth = np.log1p(np.maximum(rate_pct, _LOWEST_RATE_PCT) / 1200)
    months = np.maximum(months, 1)
    left = np.clip(months - paid, 0, months)
    return np.abs(balance * np.expm1(-left * growth) / np.expm1(-months * growth))
