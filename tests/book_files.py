"""Writes a lake's synthetic loans as the lender of conf/examples/own-book.toml would."""

import polars as pl

from loanscore.data.labels import scan_loans
from loanscore.data.lake import scan_performance

USES = {"P": "Owner", "I": "Rental", "S": "Vacation"}
CLOSINGS = {"01": "PIF", "09": "REO-SALE"} | dict.fromkeys(("06", "16", "96"), "BUYBACK")
CLOSINGS |= dict.fromkeys(("02", "03", "15"), "CO")


def write_book(workspace, folder):
    folder.mkdir()
    terms = {
        "Account": pl.col("loan_id"),
        "First Due": pl.col("first_payment_month"),
        "Bureau Score": pl.col("fico"),
        "LTV": pl.col("ltv_pct") / 100,
        "DTI": pl.col("dti_pct"),
        "Amount": pl.col("original_balance_usd"),
        "Use": pl.col("occupancy").replace_strict(USES),
        "Originator": pl.col("seller"),
        "Reserves": pl.col("borrowers") * 3,
    }
    scan_loans(workspace).select(**terms).collect().write_csv(folder / "originations.csv")
    days = (pl.col("months_delinquent") * 30).cast(pl.String).fill_null("UNK")
    monthly = {
        "Account": pl.col("loan_id"),
        "As Of": pl.col("month").dt.month_end(),
        "DPD": pl.when("is_property_taken").then(pl.lit("REO")).otherwise(days),
        "Closed": pl.col("zero_balance_code").replace_strict(CLOSINGS),
        "Hardship": pl.col("assistance_plan").eq_missing("F") | pl.col("disaster").is_not_null(),
        "Balance": pl.col("balance_usd"),
    }
    for (month,), rows in scan_performance(workspace).select(**monthly).collect().group_by("As Of"):
        rows.write_csv(folder / f"servicing-{month:%Y-%m}.csv")
