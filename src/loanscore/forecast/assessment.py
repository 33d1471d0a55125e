"""Fitted against observed on a panel: by decile, segment and time, with KS and marginal effects.

Everything is weighted back to the population, and a loan's rows count as one cluster.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from pydantic import BaseModel

from loanscore.measures import ranking
from loanscore.measures.calibration import band_edges
from loanscore.measures.ranking import Curves, Estimate
from loanscore.measures.tally import quantiles, tally
from loanscore.models.bases import show
from loanscore.sampling.panel.choices import label_of

PERCENTILES = (0.1, 0.25, 0.5, 0.75, 0.9)
ALONG = ("target_month", "vintage", "future_age_months", "months_ahead")
_MOST_LEVELS = 10
_MOST_SLICES = 6
_CURVE_POINTS = 40
_THIN = 0.1
_SWEPT_ROWS = 150
_MISSING, _OTHER = "missing", "other"


class Cell(BaseModel):
    name: str
    rows: int
    share: float
    fitted: float
    observed: Estimate


class Sweep(BaseModel):
    """One band of scores, with one input set in turn to each of `values`."""

    band: str
    values: list[float] | list[str]
    fitted: list[list[float]]
    """For each value, the quartiles of the model's output."""


class Assessment(BaseModel):
    name: str
    is_ratio: bool
    loans: int
    whole: Cell
    ks: float | None
    auc: float | None
    ks_curves: Curves | None
    """None, like KS and AUC, for a ratio or where only one outcome occurs."""
    deciles: list[Cell]
    segments: dict[str, list[Cell]]
    along: dict[str, list[Cell]]
    marginals: dict[str, list[Sweep]]
    slices: list[Assessment]


@dataclass(frozen=True)
class Subject:
    """A model's output and the outcome, on rows with `loan_id` and `weight`."""

    name: str
    rows: pl.DataFrame
    observed: np.ndarray
    predict: Callable[[pl.DataFrame], np.ndarray]
    swept: Sequence[str]
    """The inputs whose marginal effects are shown."""


def assess(subject: Subject, segments: Sequence[str], slices: Sequence[str] = ()) -> Assessment:
    """`slices` are fields for each of whose commonest levels everything is repeated."""
    rows, observed = subject.rows, subject.observed.astype(float)
    fitted, weight = subject.predict(rows), rows["weight"].cast(pl.Float64).to_numpy()
    scored = rows.select(loan=pl.col("loan_id").rank("dense"), w=weight, f=fitted, y=observed)
    is_binary = np.isin(observed, (0, 1)).all()
    counts = tally(observed if is_binary else np.zeros(len(rows)), fitted, weight)
    decile = np.searchsorted(band_edges(counts), fitted)
    is_ranked = counts.has_both_outcomes
    return Assessment(
        name=subject.name,
        is_ratio=not is_binary,
        loans=rows["loan_id"].n_unique(),
        whole=_cells(scored, np.zeros(len(rows), int), ["all"])[0],
        ks=ranking.ks(counts) if is_ranked else None,
        auc=ranking.auc(counts) if is_ranked else None,
        ks_curves=ranking.curves(counts) if is_ranked else None,
        deciles=_cells(scored, decile, [str(number) for number in range(1, 11)]),
        segments={label_of(n): _cells(scored, *_groups(rows[n], weight)) for n in segments},
        along={label_of(n): _curve(scored, rows[n]) for n in ALONG if _varies(rows, n)},
        marginals={
            label_of(name): _sweeps(subject, name, fitted, weight)
            for name in subject.swept
            if _varies(rows, name)
        },
        slices=[
            assess(part, segments) for name in slices for part in _sliced(subject, name, weight)
        ],
    )


def _varies(rows: pl.DataFrame, name: str) -> bool:
    return name in rows and rows[name].drop_nulls().n_unique() > 1


def _cells(scored: pl.DataFrame, group: np.ndarray, names: Sequence[str]) -> list[Cell]:
    """The error is that of a weighted mean, with each loan's residuals summed first."""
    w, y, total = pl.col("w"), pl.col("y"), scored["w"].sum()
    by_loan = (
        scored.with_columns(group=group)
        .group_by("group", "loan")
        .agg(w.sum(), y=w.dot(y), f=w.dot("f"), rows=pl.len())
    )
    mean, loans = y.sum() / w.sum(), pl.len()
    squares = ((y - mean * w) ** 2).sum() * loans / (loans - 1).clip(lower_bound=1)
    cells = by_loan.group_by("group").agg(
        pl.sum("rows"),
        share=w.sum() / total,
        fitted=pl.sum("f") / w.sum(),
        mean=mean,
        error=squares.sqrt() / w.sum(),
    )
    return [
        Cell(name=names[n], rows=rows, share=share, fitted=fitted, observed=Estimate.normal(*found))
        for n, rows, share, fitted, *found in cells.sort("group").rows()
    ]


def _groups(
    column: pl.Series, weight: np.ndarray, most: int = _MOST_LEVELS
) -> tuple[np.ndarray, list[str]]:
    """Numbers are cut at their percentiles. A category keeps its commonest levels."""
    if not column.dtype.is_numeric() or column.n_unique() <= most:
        text = column.cast(pl.String).fill_null(_MISSING)
        sizes = pl.DataFrame({"level": text, "value": column, "w": weight})
        sizes = sizes.group_by("level", "value").sum().sort(-pl.col("w").round(6), "level")
        names = sizes.head(most).sort("value", nulls_last=True)["level"].to_list()
        group = text.replace_strict(names, range(len(names)), default=len(names))
        return group.to_numpy(), [*names, _OTHER]
    values = column.cast(pl.Float64).to_numpy()
    known = ~np.isnan(values)
    cuts = np.unique(quantiles(values[known], PERCENTILES, weight[known]))
    if len(cuts) == 1:  # mostly one value, as delinquency is: cut the rest
        rest = known & (values != cuts[0])
        cuts = np.union1d(cuts, quantiles(values[rest], PERCENTILES[1:], weight[rest]))
    names = [f"≤ {_rounded(cut)}" for cut in cuts] + [f"> {_rounded(cuts[-1])}", _MISSING]
    return np.where(known, cuts.searchsorted(values), len(cuts) + 1), names


def _rounded(value: float) -> str:
    return show(float(f"{value:.3g}")).replace("-", "−")


def _curve(scored: pl.DataFrame, column: pl.Series) -> list[Cell]:
    """By quarter for dates, and in runs for numbers. Points on very few rows are left off."""
    if column.dtype == pl.Date:
        column = column.dt.strftime("%YQ%q")
    elif column.dtype.is_numeric():
        step = -(-column.n_unique() // _CURVE_POINTS)
        column = (column - 1) // step * step + 1
    names = column.unique().sort(nulls_last=True)
    group = column.replace_strict(names, range(len(names)))
    cells = _cells(scored, group.to_numpy(), names.cast(pl.String).fill_null(_MISSING).to_list())
    return [cell for cell in cells if cell.share >= _THIN / len(cells)]


def _sweeps(subject: Subject, name: str, fitted: np.ndarray, weight: np.ndarray) -> list[Sweep]:
    """In each band, a number runs over its own percentiles there, and a category its levels."""
    cuts, column = quantiles(fitted, PERCENTILES, weight), subject.rows[name]
    band, edges = cuts.searchsorted(fitted), [0, *(round(100 * p) for p in PERCENTILES), 100]
    is_known, rng, sweeps = column.is_not_null().to_numpy(), np.random.default_rng(0), []
    levels = column.drop_nulls().value_counts(name="__n").sort(-pl.col("__n").cast(int), name)[name]
    for number in np.unique(band[is_known]):
        members = np.flatnonzero((band == number) & is_known)
        shares = weight[members] / weight[members].sum()
        if column.dtype.is_numeric():
            own = column.gather(members).to_numpy()
            values = pl.Series(np.unique(quantiles(own, PERCENTILES, shares)))
            shown = values.cast(pl.Float64)
        else:
            values = levels.head(_MOST_LEVELS).sort()
            shown = values.cast(pl.String)
        chosen = np.tile(rng.choice(members, _SWEPT_ROWS, p=shares), len(values))
        tried = values.gather(np.arange(len(values)).repeat(_SWEPT_ROWS)).alias(name)
        outputs = subject.predict(subject.rows[chosen].with_columns(tried))
        sweeps.append(
            Sweep(
                band=f"{edges[number]} to {edges[number + 1]}%",
                values=shown.to_list(),
                fitted=np.quantile(
                    outputs.reshape(len(values), -1), (0.25, 0.5, 0.75), 1
                ).T.tolist(),
            )
        )
    return sweeps


def _sliced(subject: Subject, name: str, weight: np.ndarray) -> list[Subject]:
    group, names = _groups(subject.rows[name], weight, _MOST_SLICES)
    return [
        replace(
            subject,
            name=f"{subject.name}, where {name} is {names[number]}",
            rows=subject.rows.filter(group == number),
            observed=subject.observed[group == number],
        )
        for number in np.unique(group)
    ]
