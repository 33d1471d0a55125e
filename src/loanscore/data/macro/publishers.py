"""Readers for the files of FHFA, FRED, Freddie Mac's rate survey, BLS and Fannie Mae."""

import re

import polars as pl

from loanscore.data.macro.observations import observations, refuse_repeats
from loanscore.data.outcomes import month_number
from loanscore.errors import InputError
from loanscore.schemas.macro import STATE_OF_FIPS, STATES, Level

RULES_MONTH = 12 * 2000
"""Any month will do for a rule, which holds at every date."""

_FRED_NATION = {
    "MORTGAGE30US": "mortgage_rate_30_pct",
    "MORTGAGE15US": "mortgage_rate_15_pct",
    "DGS10": "treasury_10_pct",
    "GS10": "treasury_10_pct",
    "UNRATE": "unemployment_pct",
    "USSTHPI": "house_price_index",
}
_FRED_STATE = {"UR": "unemployment_pct", "LF": "labour_force", "STHPI": "house_price_index"}
_BLS_MEASURES = {"03": "unemployment_pct", "06": "labour_force"}


def house_prices(table: pl.DataFrame, level: Level) -> pl.DataFrame:
    """FHFA's area, year, quarter and index. A quarter's index holds for its three months."""
    table = table.select(pl.nth(n).alias(name) for n, name in enumerate(("a", "y", "q", "index")))
    refuse_repeats(table, "a", "y", "q")
    month = _month(table, "y", "q", periods=4)
    area = None if level == "nation" else "a"
    return observations(table, {"house_price_index": "index"}, month, level, area, 3)


def fred_series(code: str) -> tuple[str, str | None] | None:
    """The series that a FRED code stands for, and its state if it has one."""
    code = code.upper()
    if code in _FRED_NATION:
        return _FRED_NATION[code], None
    if code[:2] in STATES and code[2:] in _FRED_STATE:
        return _FRED_STATE[code[2:]], code[:2]
    return None


def fred(table: pl.DataFrame, codes: dict[str, str]) -> pl.DataFrame:
    """Dates in the first column. `codes` has the FRED code of each column to read."""
    month, parts = months_in(table.to_series(0)), []
    refuse_repeats(table, table.columns[0])
    for column, code in codes.items():
        name, state = fred_series(code) or ("", None)
        level: Level = "state" if state else "nation"
        area, covered = pl.lit(state) if state else None, 3 if name == "house_price_index" else 1
        parts.append(observations(table, {name: column}, month, level, area, covered))
    return pl.concat(parts)


def rate_survey(table: pl.DataFrame) -> pl.DataFrame:
    """The week, then the 30-year rate, its points and the 15-year rate."""
    rates = {"mortgage_rate_30_pct": pl.nth(1), "mortgage_rate_15_pct": pl.nth(3)}
    refuse_repeats(table, table.columns[0])
    return observations(table, rates, months_in(table.to_series(0)))


def labour_table(table: pl.DataFrame, level: Level) -> pl.DataFrame:
    """BLS's area code, year, month, labour force and unemployment rate."""
    names = ("area", "year", "month", "labour_force", "unemployment_pct")
    table = table.select(pl.nth(n).alias(name) for n, name in enumerate(names))
    if level == "state":
        # Los Angeles County (037) and New York City (51000) are listed among the states.
        code = pl.col("area").cast(pl.String)
        table = table.filter(code.str.len_chars() <= 2).with_columns(_state(code))
    refuse_repeats(table, "area", "year", "month")
    values = {name: name for name in names[3:]}
    return observations(table, values, _month(table, "year", "month", periods=12), level, "area")


def labour_series(table: pl.DataFrame) -> pl.DataFrame:
    """BLS's series id, year, period and value, seasonally adjusted where there is a choice."""
    code = pl.nth(0).cast(pl.String)
    rows = table.select(
        is_adjusted=code.str.slice(2, 1) == "S",
        kind=code.str.slice(3, 2),
        fips=code.str.slice(5, 2),
        metro=code.str.slice(7, 5),
        series=code.str.tail(2).replace_strict(_BLS_MEASURES, default=None),
        year=pl.nth(1),
        period=pl.nth(2).cast(pl.String).str.strip_prefix("M").cast(pl.Int32, strict=False),
        value=pl.nth(3),
    ).filter(pl.col("series").is_not_null(), pl.col("period") != 13)  # M13 is the year's mean
    one_series = ("kind", "fips", "metro", "series")
    rows = rows.filter(pl.col("is_adjusted") == pl.col("is_adjusted").max().over(one_series))
    refuse_repeats(rows, *one_series, "year", "period")
    values = {n: pl.when(series=n).then("value") for n in _BLS_MEASURES.values()}
    month = _month(rows, "year", "period", periods=12)
    states = rows.filter(kind="ST").with_columns(_state(pl.col("fips")))
    metros = rows.filter(pl.col("kind").is_in(["MT", "DV", "MC"]))
    return pl.concat(
        [
            observations(states, values, month, "state", "fips"),
            observations(metros, values, month, "msa", "metro"),
        ]
    )


def foreclosure_rules(table: pl.DataFrame) -> pl.DataFrame:
    """State, method and days. New York City is listed apart, but loans do not say who is in it."""
    table = table.select(state=pl.nth(0), method=pl.nth(1).cast(pl.String), days=pl.nth(2))
    table = table.filter(pl.col("state").cast(pl.String).ne_missing("NYC"))
    refuse_repeats(table, "state")
    methods = {m: re.sub(r"\W", "", m.lower()) for m in table["method"].drop_nulls()}
    for method, key in methods.items():
        if key not in ("judicial", "nonjudicial"):
            raise InputError(f"a method is judicial or non-judicial, not {method!r}.")
    is_judicial = pl.col("method").replace(methods) == "judicial"
    values: dict[str, pl.Expr | str] = {"foreclosure_days": "days", "is_judicial": is_judicial}
    return observations(table, values, pl.lit(RULES_MONTH), "state", "state")


def months_in(column: pl.Series) -> pl.Expr:
    """The month of each date, or of each number such as 200503."""
    if column.dtype == pl.Date:
        return month_number(pl.col(column.name))
    if column.dtype.is_integer() and (column % 100).is_between(1, 12).all():
        return pl.col(column.name) // 100 * 12 + pl.col(column.name) % 100
    raise InputError(f"column {column.name!r} must hold dates, as in 2005-03 or 2005-03-01.")


def _month(table: pl.DataFrame, year: str, period: str, periods: int) -> pl.Expr:
    """The first month of each quarter or month of the year."""
    years, numbers = (pl.col(name).cast(pl.Int32, strict=False) for name in (year, period))
    if not table.select(numbers.is_between(1, periods).all()).item():
        raise InputError(f"its periods of the year must run from 1 to {periods}.")
    return 12 * years + (numbers - 1) * (12 // periods) + 1


def _state(fips: pl.Expr) -> pl.Expr:
    return fips.cast(pl.Int32, strict=False).replace_strict(STATE_OF_FIPS, default=None)
