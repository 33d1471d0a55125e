"""Synthetic loans as Fannie Mae's single file and its older pair of files would show them."""

import polars as pl

from loanscore.data.simulator.history import Exit
from loanscore.data.simulator.layout import SERVICER, in_positions, padded, text_if, three_decimals
from loanscore.data.simulator.months import as_mmyyyy

_CLOSED = pl.col("exit") != Exit.OPEN
_SOLD = pl.col("loss").is_not_null()
_ENDING = pl.when(_CLOSED).then(padded(pl.col("exit").replace({Exit.REPURCHASE: 6}), 2))
_MASKED = pl.col("age") < pl.col("first_age") + 6
_MODIFIED = text_if(pl.col("modified_age") > 0, "Y", "N")
_MONTHS_LEFT = pl.col("last_age") - pl.col("age")
_PURPOSE = pl.col("purpose").replace({"N": "R"})
_CHANNEL = pl.col("channel").replace({"T": "C"})
_MI_PCT = pl.when(pl.col("mi_pct") > 0).then("mi_pct")
_MI_PAYER = text_if(pl.col("mi_pct") > 0, "1")
_COSTS_AND_PROCEEDS = (
    "legal_costs",
    "upkeep_costs",
    pl.lit(None, pl.String),
    "other_costs",
    "taxes_and_insurance",
    "sale_proceeds",
    "mi_recoveries",
    pl.lit(None, pl.String),
    "other_recoveries",
)


class _Fannie:
    agency = "fannie"

    def loan_id(self, vintage: str, serial: pl.Expr) -> pl.Expr:
        return pl.lit(vintage.replace("Q", "")) + padded(serial, 7)

    def delivery_lag(self) -> pl.Expr:
        # Loans bought later still join the next quarter, so that no file holds only a handful.
        bought = pl.col("first_payment_month") + pl.col("first_age") - 1
        return (bought // 3 - pl.col("origination_month") // 3).clip(0, 1)

    def zip_name(self, quarter: str) -> str:
        return f"{quarter}.zip"


class FannieSingleFile(_Fannie):
    def origination_files(self, quarter: str) -> dict[str, list[pl.Expr]]:
        return {}

    def performance_files(self, quarter: str, cutoff: int) -> dict[str, list[pl.Expr]]:
        def while_open(field: pl.Expr) -> pl.Expr:
            return pl.when(~_CLOSED).then(field)

        status = padded(pl.col("behind").clip(0, 99), 2)
        fields: dict[int, pl.Expr | str] = {
            2: "loan_id",
            3: as_mmyyyy("month"),
            4: _CHANNEL,
            5: "seller",
            6: while_open(pl.lit(SERVICER)),
            8: three_decimals("note_rate_pct"),
            9: while_open(three_decimals("rate_pct")),
            10: "original_balance_usd",
            12: pl.when(_CLOSED | _MASKED).then(0.0).otherwise("balance"),
            13: "term_months",
            14: as_mmyyyy("origination_month"),
            15: as_mmyyyy("first_payment_month"),
            16: while_open(pl.col("age")),
            17: while_open(_MONTHS_LEFT),
            18: while_open(_MONTHS_LEFT),
            19: while_open(as_mmyyyy("current_maturity_month")),
            20: "ltv_pct",
            21: "cltv_pct",
            22: "borrowers",
            23: "dti_pct",
            24: "fico",
            25: "coborrower_fico",
            26: "first_time_buyer",
            27: _PURPOSE,
            28: "property_type",
            29: "units",
            30: "occupancy",
            31: "state",
            32: pl.col("msa").fill_null("00000"),
            33: "zip3",
            34: _MI_PCT.cast(pl.Float64),
            35: "amortization",
            36: "prepayment_penalty",
            37: "interest_only",
            40: text_if(_CLOSED | pl.col("status_unknown"), "XX", status),
            42: while_open(_MODIFIED),
            44: _ENDING,
            45: pl.when(_CLOSED).then(as_mmyyyy("month")),
            46: pl.when(_CLOSED).then("balance"),
            **dict(enumerate(_disposal_dates(""), 51)),
            **dict(enumerate(_COSTS_AND_PROCEEDS, 54)),
            63: pl.when(pl.col("deferred") > 0).then("deferred"),
            73: _MI_PAYER,
            74: while_open(pl.lit("N")),
            79: pl.lit("7"),
            81: pl.lit("N"),
            87: "super_conforming",
            102: text_if(pl.col("forborne"), "F", "7"),
            103: "relief_refinance",
            106: text_if(pl.col("deferred_age") > 0, "C", "7"),
            107: text_if(pl.col("deferred_age") > 0, "1"),
            108: pl.when(pl.col("deferred_age") > 0).then("deferred"),
            109: pl.lit("7"),
        }
        return {f"{quarter}.csv": in_positions(110, fields)}


class FanniePair(_Fannie):
    def origination_files(self, quarter: str) -> dict[str, list[pl.Expr]]:
        fields: dict[int, pl.Expr | str] = {
            1: "loan_id",
            2: _CHANNEL,
            3: "seller",
            4: three_decimals("note_rate_pct"),
            5: pl.col("original_balance_usd").cast(pl.Int64),
            6: "term_months",
            7: as_mmyyyy("origination_month", "/"),
            8: as_mmyyyy("first_payment_month", "/"),
            9: "ltv_pct",
            10: "cltv_pct",
            11: "borrowers",
            12: "dti_pct",
            13: "fico",
            14: "first_time_buyer",
            15: _PURPOSE,
            16: "property_type",
            17: "units",
            18: "occupancy",
            19: "state",
            20: "zip3",
            21: _MI_PCT,
            22: "amortization",
            23: "coborrower_fico",
            24: _MI_PAYER,
            25: pl.lit("N"),
        }
        return {f"Acquisition_{quarter}.txt": in_positions(25, fields)}

    def performance_files(self, quarter: str, cutoff: int) -> dict[str, list[pl.Expr]]:
        fields: dict[int, pl.Expr | str] = {
            1: "loan_id",
            2: as_mmyyyy("month", "/01/"),
            3: text_if(pl.col("age") == pl.col("first_age"), SERVICER),
            4: three_decimals("rate_pct"),
            5: pl.when(~_MASKED).then("balance"),
            6: "age",
            7: _MONTHS_LEFT,
            8: _MONTHS_LEFT,
            9: as_mmyyyy("current_maturity_month", "/"),
            10: pl.col("msa").fill_null("0"),
            11: text_if(_CLOSED | pl.col("status_unknown"), "X", pl.col("behind").cast(pl.String)),
            12: _MODIFIED,
            13: _ENDING,
            14: pl.when(_CLOSED).then(as_mmyyyy("month", "/")),
            **dict(enumerate(_disposal_dates("/01/"), 15)),
            **dict(enumerate(_COSTS_AND_PROCEEDS, 18)),
            29: text_if(_CLOSED, "N"),
            31: pl.lit("N"),
        }
        return {f"Performance_{quarter}.txt": in_positions(31, fields)}


def _disposal_dates(separator: str) -> list[pl.Expr]:
    """The last instalment paid, the foreclosure and the sale."""
    months = ("last_paid_month", "foreclosure_month", "month")
    return [pl.when(_SOLD).then(as_mmyyyy(month, separator)) for month in months]
