"""Synthetic loans with effects that the tests know, made apart from the product's simulator."""

import numpy as np
import polars as pl
from scipy.special import expit


def mortgages(rows=12_000, seed=0, level=-3.0):
    rng = np.random.default_rng(seed)
    fico = rng.normal(720, 55, rows).clip(500, 840).round()
    ltv = np.where(rng.random(rows) < 0.25, 80, rng.uniform(30, 100, rows).round())
    dti = rng.normal(35, 10, rows).clip(5, 65).round()
    purpose = rng.choice(["P", "C", "N"], rows, p=[0.5, 0.3, 0.2])
    lacks_dti = rng.random(rows) < 0.08
    log_odds = (
        level
        - 0.014 * (fico - 720)
        + 0.0006 * np.maximum(ltv - 50, 0) ** 2
        + np.where(lacks_dti, 0.8, 0.025 * (dti - 35))
        + 0.6 * (purpose == "C")
    )
    return pl.DataFrame(
        {
            "loan_id": [f"L{seed}-{number}" for number in range(rows)],
            "fico": fico,
            "ltv_pct": ltv,
            "dti_pct": pl.Series(np.where(lacks_dti, np.nan, dti), nan_to_null=True),
            "purpose": purpose,
            "is_bad": (rng.random(rows) < expit(log_odds)).astype(int),
        }
    )


def with_outcome(log_odds, seed=0, **columns):
    # Seeded apart from the columns, whose generator may have the same seed.
    draws = np.random.default_rng([seed, 99]).random(len(log_odds))
    return pl.DataFrame({**columns, "is_bad": (draws < expit(log_odds)).astype(int)}).fill_nan(None)


def log_odds_of(risk):
    return np.log(risk / (1 - risk))
