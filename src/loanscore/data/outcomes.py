"""The default definition, as expressions on the table that has one row a loan."""

import polars as pl

from loanscore.conf.data import LabelSettings
from loanscore.schemas.canonical import CREDIT_EVENT_CODES, PAYOFF_CODE
from loanscore.schemas.layout import LENDER

DAYS_PAST_DUE = (30, 60, 90, 120, 150, 180)
FIRST_PAYMENT_LAG_MONTHS = 2
"""Nearly all the loans of a quarter first pay within this many months of its last month."""
BOARDING_AGE = 3
"""A lender's loan that is first reported later than this may have gone bad unseen."""
LABEL_NAMES = ("is_bad", "label_status", "is_vintage_mature", "is_prepaid")
LABEL_STATUS = pl.Enum(
    ["bad", "good", "window not finished", "late start", "no history", "history stops"]
)


def past_due_column(days: int, count_forbearance: bool) -> str:
    return f"dpd{days}_age{'_with_forbearance' if count_forbearance else ''}"


def bad_age(label: LabelSettings) -> pl.Expr:
    """The age of a loan's first bad event, inside the window or not."""
    exit_age = pl.col("exit_age")
    age = pl.min_horizontal(
        past_due_column(label.days, label.count_forbearance),
        "property_taken_age",
        pl.when(pl.col("exit_code").is_in(CREDIT_EVENT_CODES)).then(exit_age),
    )
    return pl.when(exit_age.is_null() | (age <= exit_age)).then(age).alias("bad_age")


def month_number(month: pl.Expr) -> pl.Expr:
    return month.dt.year() * 12 + month.dt.month()


def month_at_age(age: pl.Expr) -> pl.Expr:
    return pl.col("first_payment_month").dt.offset_by(pl.format("{}mo", age - 1)).alias("month")


def label_columns(label: LabelSettings) -> list[pl.Expr]:
    """`is_bad`, `label_status`, `is_vintage_mature` and `is_prepaid`; docs/labels.md has more."""
    window = label.window_months
    is_mature = (vintage_age() >= window).fill_null(False)
    is_unfinished = pl.col("cutoff_age") < window
    # The first that holds decides.
    cases = [
        (pl.col("first_age").is_null(), "no history"),
        (is_unfinished & ~is_mature, "window not finished"),
        (is_unfinished | (pl.col("first_age") > window), "late start"),
        ((pl.col("agency") == LENDER) & (pl.col("first_age") > BOARDING_AGE), "late start"),
        (bad_age(label) <= window, "bad"),
        ((pl.col("last_known_age") >= window) | pl.col("exit_age").is_not_null(), "good"),
    ]
    status = pl.lit("history stops", LABEL_STATUS)
    for condition, name in reversed(cases):
        status = pl.when(condition).then(pl.lit(name, LABEL_STATUS)).otherwise(status)
    is_paid_off = (pl.col("exit_code") == PAYOFF_CODE) & (pl.col("exit_age") <= window)
    return [
        pl.when(status == "bad")
        .then(1)
        .when(status == "good")
        .then(0)
        .cast(pl.Int8)
        .alias("is_bad"),
        status.alias("label_status"),
        is_mature.alias("is_vintage_mature"),
        ((status == "good") & is_paid_off).fill_null(False).alias("is_prepaid"),
    ]


def vintage_age() -> pl.Expr:
    """The age, at the cut-off, of the last of a vintage's loans to start on time."""
    vintage = pl.col("vintage")
    quarter_end = vintage.str.head(4).cast(pl.Int32) * 12 + vintage.str.tail(1).cast(pl.Int32) * 3
    return month_number(pl.col("cutoff")) - (quarter_end + FIRST_PAYMENT_LAG_MONTHS) + 1
