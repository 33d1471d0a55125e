"""Income percentiles, estimated from the IRS's counts of tax returns by ZIP code and bracket."""

import re

import numpy as np
import polars as pl

from loanscore.data.macro.observations import observations
from loanscore.errors import InputError
from loanscore.schemas.macro import INCOME_PERCENTILES, NATION, Level

COLUMNS = ("state", "zipcode", "agistub", "n1", "a00100")
"""State, ZIP code, bracket, returns, and their adjusted gross income in thousands of dollars."""
BRACKET_FLOORS = np.array([0, 25_000, 50_000, 75_000, 100_000, 200_000])
_STATE_TOTAL, _SMALL_ZIPS = 0, 99999


def income_percentiles(table: pl.DataFrame, file_name: str) -> pl.DataFrame:
    """For every ZIP3, state and the nation. A tax year's figures hold for its twelve months."""
    named = re.search(r"(\d\d)zpallagi", file_name.lower())
    if not named:
        raise InputError("only its name tells its year. Keep the IRS's name, as in 21zpallagi.csv.")
    year = 2000 + int(named[1])
    if set(table["agistub"]) != set(range(1, len(BRACKET_FLOORS) + 1)):
        raise InputError("it does not have the six income brackets of the IRS's zpallagi files.")
    code = pl.col("zipcode").cast(pl.Int32, strict=False)
    table = table.filter(code != _STATE_TOTAL)
    areas: dict[Level, pl.Expr] = {
        "zip3": pl.when(code != _SMALL_ZIPS).then(code // 100),
        "state": pl.col("state"),
        "nation": pl.lit(NATION),
    }
    names = {f"income_p{share}_usd": f"p{share}" for share in INCOME_PERCENTILES}
    return pl.concat(
        observations(_by_area(table, area), names, pl.lit(12 * year + 1), level, "area", 12)
        for level, area in areas.items()
    )


def _by_area(table: pl.DataFrame, area: pl.Expr) -> pl.DataFrame:
    """Even within a bracket, and above the last floor a Pareto tail with the reported mean."""
    bracket, top = pl.col("agistub"), len(BRACKET_FLOORS)
    totals = (
        table.with_columns(area=area)
        .drop_nulls("area")
        .group_by("area")
        .agg(
            *(pl.col("n1").filter(bracket == n).sum().alias(str(n)) for n in range(1, top + 1)),
            top_income=1000 * pl.col("a00100").filter(bracket == top).sum(),
        )
        .filter(pl.sum_horizontal(pl.exclude("area", "top_income")) > 0)
    )
    counts = totals.drop("area", "top_income").to_numpy().astype(float)
    through, rows = counts.cumsum(axis=1), np.arange(len(counts))
    top_mean = totals["top_income"].to_numpy() / counts[:, -1].clip(min=1)
    tail = 1 - BRACKET_FLOORS[-1] / top_mean.clip(min=BRACKET_FLOORS[-1])
    widths = np.diff(BRACKET_FLOORS, append=BRACKET_FLOORS[-1])
    found = {}
    for share in INCOME_PERCENTILES:
        wanted = through[:, -1] * share / 100
        place = (through < wanted[:, None]).sum(axis=1)
        above = (through[rows, place] - wanted) / counts[rows, place]
        even = BRACKET_FLOORS[place] + (1 - above) * widths[place]
        pareto = BRACKET_FLOORS[-1] / above.clip(min=1e-9) ** tail
        found[f"p{share}"] = np.where(place == top - 1, pareto, even)
    return totals.select("area", **found)
