"""Charts of a model's performance."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from loanscore.report.drawing import (
    BLUE,
    INK,
    MUTED,
    PALE,
    RED,
    SERIES,
    as_log_percent,
    as_percent,
    chart,
    dots,
    ks_steps,
    panels,
    short,
)
from loanscore.report.formats import sample_name
from loanscore.scorecard.evaluation import Evaluation
from loanscore.scorecard.population import YearOutcomes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from loanscore.scorecard.segments import Segment


@chart
def ks_curves(evaluations: Mapping[str, Evaluation]) -> Figure:
    ranked = {name: found.ranking for name, found in evaluations.items() if found.ranking}
    figure, axes = panels(len(ranked), max(len(ranked), 2), 2.7, left=0.5)
    for ax, (name, ranking) in zip(axes, ranked.items(), strict=True):
        curves = ranking.curves
        risk = ks_steps(ax, curves, 1e-4, ("Good loans", "Bad loans"))
        peak = curves.scores.index(ranking.ks_cutoff)
        ax.vlines(risk[peak], curves.bads[peak], curves.goods[peak], color=INK, linestyles=":")
        ax.set_title(f"{sample_name(name)}: KS {ranking.ks.value:.3f}")
        ax.set_xlabel("Probability of default (log scale)")
        as_log_percent(ax.xaxis)
    for ax in axes[:1]:
        ax.legend(loc="upper left", handlelength=1, borderaxespad=0.1)
    return figure


@chart
def expected_and_actual(evaluations: Mapping[str, Evaluation]) -> Figure:
    figure, axes = panels(len(evaluations), max(len(evaluations), 2), 2.5, left=0.5)
    top = max(max(b.bad_rate_high, b.mean_pd) for e in evaluations.values() for b in e.band_rows)
    for ax, (name, found) in zip(axes, evaluations.items(), strict=True):
        bands = found.band_rows
        places = [band.band for band in bands]
        ax.bar(places, [band.mean_pd for band in bands], color=PALE, label="Expected")
        ax.vlines(
            places,
            [b.bad_rate_low for b in bands],
            [b.bad_rate_high for b in bands],
            color=RED,
            linewidth=1,
        )
        ax.plot(
            places, [band.bad_rate for band in bands], "o", color=RED, label="Actual", clip_on=False
        )
        ax.set(title=sample_name(name), xlabel="Band of PD", xticks=places, ylim=(0, top * 1.04))
        as_percent(ax.yaxis)
        ax.grid(axis="y")
    axes[0].legend(loc="upper left")
    return figure


@chart
def vintage_curves(years: Sequence[YearOutcomes]) -> Figure:
    figure, (ax,) = panels(1, 1, 2.4, top=0.1, right=1.3)
    for position, year in enumerate(years):
        style = ("-", "--", ":", "-.")[position // len(SERIES) % 4]
        ax.plot(
            range(len(year.curve) + 1),
            (0, *year.curve),
            style,
            color=SERIES[position % len(SERIES)],
            label=year.year,
        )
    ax.set(xlabel="Months from first payment", ylabel="Bad so far", xlim=(0, len(years[0].curve)))
    ax.set_ylim(bottom=0)
    as_percent(ax.yaxis)
    ax.grid(axis="y")
    ax.legend(
        loc="upper left",
        bbox_to_anchor=(1, 1.05),
        ncols=1 + (len(years) > 12),
        columnspacing=0.6,
        handlelength=1.2,
    )
    return figure


@chart
def by_vintage(vintages: Sequence[Segment], reference_ks: float | None) -> Figure:
    figure, (ranks, levels) = panels(2, 2, 2.4, bottom=0.35)
    known = {place: vintage.ks for place, vintage in enumerate(vintages) if vintage.ks}
    dots(ranks, list(known), list(known.values()), BLUE)
    if reference_ks is not None:
        ranks.axhline(reference_ks, color=MUTED, linestyle="--", linewidth=1)
    ranks.set(title="KS", ylim=(0, None))
    places = range(len(vintages))
    levels.bar(places, [vintage.mean_pd for vintage in vintages], color=PALE, label="Mean PD")
    rates = [np.nan if vintage.bad_rate is None else vintage.bad_rate for vintage in vintages]
    levels.plot(places, rates, "o", color=RED, label="Bad rate")
    levels.set(title="Expected and actual bad rate")
    levels.set_ylim(0, levels.get_ylim()[1] * 1.2)
    levels.legend(loc="upper left", ncols=2, borderaxespad=0)
    as_percent(levels.yaxis)
    every = 1 + (len(vintages) - 1) // 6
    for ax in (ranks, levels):
        ax.set_xticks(places[::every], [short(vintage.name, 8) for vintage in vintages[::every]])
        ax.set_xlim(-0.6, len(vintages) - 0.4)
        ax.grid(axis="y")
    return figure
