"""The dashboard's charts."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from loanscore.measures.ranking import Estimate
from loanscore.monitoring.baseline import AgeBaseline
from loanscore.monitoring.verdicts import AgeJudgement
from loanscore.report.drawing import (
    AMBER,
    BLUE,
    INK,
    MUTED,
    PALE,
    RED,
    SERIES,
    as_percent,
    chart,
    dots,
    panels,
    short,
)
from loanscore.scorecard.watch.run import Watch

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLOURS = {"stable": BLUE, "too_early": "#a3aeb9", "watch": AMBER, "alarm": RED}


def _label_vintages(ax: Axes, watch: Watch, most: int) -> None:
    names = [judgement.reading.vintage for judgement in watch.judgements]
    step = -(-len(names) // most)
    step = step if step <= 2 else -(-step // 4) * 4
    ax.set_xticks(range(0, len(names), step), names[::step])
    ax.set_xlim(-0.5, len(names) - 0.5)


def _by_age(
    watch: Watch, point: Callable[[AgeJudgement], tuple[Estimate | None, str]]
) -> tuple[Figure, Iterator[tuple[Axes, AgeBaseline]]]:
    """A panel for each age reached, with each vintage's figure in the colour of its verdict."""
    reached = {at.reading.age for judgement in watch.judgements for at in judgement.ages}
    ages = [before for before in watch.baseline.ages if before.age in reached]
    figure, axes = panels(len(ages), min(len(ages), 2), 2.0, left=0.5, bottom=0.32)
    for ax, before in zip(axes, ages, strict=True):
        for place, judgement in enumerate(watch.judgements):
            for found, verdict in (point(a) for a in judgement.ages if a.reading.age == before.age):
                if found:
                    dots(ax, [place], [found], _COLOURS[verdict])
        ax.set_title(f"By month {before.age}" if before.age else "At the table's horizon")
        _label_vintages(ax, watch, 6 if len(ages) > 1 else 12)
        ax.grid(axis="y")
    return figure, zip(axes, ages, strict=True)


@chart
def ks_by_age(watch: Watch) -> Figure:
    figure, drawn = _by_age(watch, lambda at: (at.reading.ks, at.ranking.verdict))
    for ax, before in drawn:
        usual, material = before.capture.ks, watch.policy.report.material_ks_fall
        ax.axhspan(usual - material, usual + material, color=PALE, alpha=0.6, linewidth=0)
        ax.axhline(usual, color=INK, linestyle="--", linewidth=0.8)
        ax.set_ylim(0, max(ax.get_ylim()[1], 0.7))
    return figure


@chart
def actual_against_expected(watch: Watch) -> Figure:
    figure, drawn = _by_age(watch, lambda at: (at.reading.actual_to_expected, at.level.verdict))
    for ax, before in drawn:
        ax.axhspan(*before.level_range, color=PALE, alpha=0.6, linewidth=0)
        ax.axhline(1, color=INK, linestyle="--", linewidth=0.8)
        ax.set_ylim(0, max(ax.get_ylim()[1], 1.5))
        ax.yaxis.set_major_formatter(lambda ratio, _: f"{ratio:g}×")
    return figure


@chart
def vintage_curves(watch: Watch) -> Figure:
    figure, (ax,) = panels(1, 1, 2.8, top=0.1)
    entries = sorted(watch.history.entries.items())
    years = sorted({name[:4] for name, entry in entries if entry.course.curve})[-len(SERIES) + 1 :]
    colours, named = dict(zip(years, SERIES, strict=False)), set()
    for name, entry in entries:
        if curve := entry.course.curve:
            year = name[:4] if name[:4] in colours else "Earlier"
            label = None if year in named else year
            ax.plot(_ages(curve), curve, color=colours.get(year, PALE), linewidth=1.2, label=label)
            named.add(year)
    if curve := watch.baseline.curve:
        ax.plot(_ages(curve), curve, color=INK, linestyle="--", label="Development")
    ax.set(xlabel="Months from first payment", xlim=(0, None), ylim=(0, None))
    as_percent(ax.yaxis)
    ax.grid(axis="y")
    ax.legend(loc="upper left", ncols=2)
    return figure


def _ages(curve: Sequence[float]) -> range:
    return range(1, len(curve) + 1)


@chart
def bads_by_month(watch: Watch) -> Figure:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    figure, (ax,) = panels(1, 1, 2.0, top=0.1, bottom=0.3)
    rates = watch.bad_rate_by_month()
    months, width = np.array(list(rates), "datetime64[D]"), np.timedelta64(24, "D")
    ax.bar(months, list(rates.values()), width=width, color=BLUE)
    ax.xaxis.set_major_locator(dates := AutoDateLocator(minticks=3))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(dates))
    as_percent(ax.yaxis)
    ax.grid(axis="y")
    return figure


@chart
def stability_map(watch: Watch) -> Figure:
    from matplotlib.colors import ListedColormap

    checks = [judgement.population for judgement in watch.judgements]
    rows = [("Score", [check.score for check in checks])] + [
        (trait.label, [check.variables[trait.name] for check in checks])
        for trait in watch.card.equation.traits
    ]
    figure, (ax,) = panels(1, 1, 0.4 + 0.21 * len(rows), left=2.0, top=0.05, bottom=0.3)
    fills = {"stable": "#eef2f6", "too_early": "#ffffff", "watch": "#f3d48f", "alarm": "#e59a93"}
    cells = [[list(fills).index(shift.verdict) for shift in shifts] for _, shifts in rows]
    ax.pcolormesh(
        np.arange(len(checks) + 1) - 0.5,
        np.arange(len(rows) + 1) - 0.5,
        cells,
        cmap=ListedColormap(list(fills.values())),
        vmin=0,
        vmax=len(fills) - 1,
        edgecolors="white",
        linewidth=0.6,
    )
    for row, (_, shifts) in enumerate(rows if len(checks) <= 20 else []):
        for place, shift in enumerate(shifts):
            words = "n/a" if shift.psi is None else f"{shift.psi:.2f}"
            colour = INK if shift.verdict in ("watch", "alarm") else MUTED
            ax.text(place, row, words, ha="center", va="center", size=7, color=colour)
    ax.set_yticks(range(len(rows)), [short(label, 34) for label, _ in rows], color=INK)
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    _label_vintages(ax, watch, 10)
    return figure


@chart
def spot_shares(watch: Watch) -> Figure:
    spots = watch.baseline.blind_spots.spots if watch.baseline.blind_spots else ()
    figure, axes = panels(len(spots), 1, 1.6, bottom=0.3)
    for number, (ax, spot) in enumerate(zip(axes, spots, strict=True)):
        ax.bar(
            range(len(watch.judgements)),
            [judgement.reading.spot_shares[number] for judgement in watch.judgements],
            color=[_COLOURS[judgement.migration[number]] for judgement in watch.judgements],
            width=0.6,
        )
        ax.axhline(spot.share, color=INK, linestyle="--", linewidth=0.8)
        ax.set_title(short(spot.words, 120))
        _label_vintages(ax, watch, 12)
        as_percent(ax.yaxis, 3)
    return figure
