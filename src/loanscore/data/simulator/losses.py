"""What a credit event costs. Amounts are positive, and null on every other row."""

import polars as pl

from loanscore.data.simulator.history import Exit

EXPENSES = ("legal_costs", "upkeep_costs", "taxes_and_insurance", "other_costs")
RECOVERIES = ("sale_proceeds", "mi_recoveries", "other_recoveries")

_SHARE_OF_VALUE_FETCHED = {
    Exit.THIRD_PARTY_SALE: 0.7,
    Exit.SHORT_SALE: 0.72,
    Exit.REO_SALE: 0.6,
    Exit.NOTE_SALE: 0.58,
}


def with_losses(months: pl.LazyFrame) -> pl.LazyFrame:
    """`months` holds the histories beside their loans' origination fields."""
    fetched = pl.col("exit").replace_strict(_SHARE_OF_VALUE_FETCHED, default=None)
    behind, balance, luck = pl.col("behind"), pl.col("balance"), pl.col("sale_luck")
    held = pl.when(pl.col("taken_age") > 0).then(pl.col("age") - pl.col("taken_age")).otherwise(0)
    costs = {
        "accrued_interest": balance * (pl.col("rate_pct") - 0.35) / 1200 * behind,
        "legal_costs": 900 + 130 * behind,
        "upkeep_costs": 40 * behind + 600 * held,
        "taxes_and_insurance": 0.0013 * pl.col("property_value") * behind,
        "other_costs": 250 + 500 * luck,
    }
    claim = balance + pl.col("accrued_interest") + pl.col("expenses")
    shortfall = (claim - pl.col("sale_proceeds")).clip(0)
    sale = fetched * pl.col("property_value") * (0.6 + 0.8 * luck)
    return (
        months.with_columns(
            pl.when(fetched.is_not_null()).then(cost.cast(pl.Float64).round(2)).alias(name)
            for name, cost in costs.items()
        )
        .with_columns(expenses=pl.sum_horizontal(EXPENSES, ignore_nulls=False))
        .with_columns(sale_proceeds=sale.clip(upper_bound=1.02 * claim).round(2))
        .with_columns(
            mi_recoveries=(claim * pl.col("mi_pct") / 100).clip(upper_bound=shortfall).round(2),
            other_recoveries=(0.05 * pl.col("expenses")).round(2),
        )
        .with_columns(loss=claim - pl.sum_horizontal(RECOVERIES, ignore_nulls=False))
    )
