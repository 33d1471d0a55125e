"""Charts of a model's assessment on a panel."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from loanscore.forecast.assessment import Assessment, Cell, Sweep
from loanscore.report.drawing import (
    AMBER,
    BLUE,
    PALE,
    RED,
    as_amounts,
    as_log_percent,
    as_percent,
    chart,
    ks_steps,
    panels,
    short,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BAND_COLOURS = ("#9cc3e4", "#5b9bd0", BLUE, AMBER, "#cf6a3a", "#8f231c")
_FLOOR = 1e-6


@chart
def deciles_and_ks(found: Assessment) -> Figure:
    figure, axes = panels(1 + bool(found.ks_curves), 2, 2.3)
    _cells(axes[0], "By decile of the fitted value", found.deciles)
    axes[0].set_ylim(0, axes[0].get_ylim()[1] * 1.15)
    axes[0].legend(loc="upper left", ncols=2, borderaxespad=0)
    if curves := found.ks_curves:
        ax = axes[1]
        scores = ks_steps(ax, curves, _FLOOR, ("No event", "Event"))
        ax.set_title(f"KS {found.ks:.3f}")
        ax.set_xlim(left=scores[np.searchsorted(curves.goods, 0.01)] / 2)
        ax.set_xlabel("Fitted probability (log scale)")
        as_log_percent(ax.xaxis)
        ax.legend(loc="upper left", handlelength=1)
    return figure


@chart
def segments(groups: Mapping[str, Sequence[Cell]]) -> Figure:
    figure, axes = panels(len(groups), 2, 1.75, bottom=0.32)
    for ax, (label, cells) in zip(axes, groups.items(), strict=True):
        _cells(ax, label, cells)
    return figure


@chart
def time_curves(groups: Mapping[str, Sequence[Cell]]) -> Figure:
    figure, axes = panels(len(groups), 2, 1.75, bottom=0.32)
    for ax, (label, cells) in zip(axes, groups.items(), strict=True):
        places, observed = range(len(cells)), [cell.observed for cell in cells]
        low, high = [max(e.low, 0) for e in observed], [e.high for e in observed]
        ax.fill_between(places, low, high, color=RED, alpha=0.12, linewidth=0)
        ax.plot(places, [e.value for e in observed], color=RED, linewidth=1.1, label="Observed")
        ax.plot(places, [cell.fitted for cell in cells], color=BLUE, label="Fitted")
        every = -(-len(cells) // 6)
        ax.set_xticks(places[::every], [short(cell.name, 8) for cell in cells[::every]])
        _finish(ax, label)
    axes[0].legend(loc="upper left")
    return figure


@chart
def marginals(inputs: Mapping[str, Sequence[Sweep]], is_ratio: bool) -> Figure:
    figure, axes = panels(len(inputs), 2, 2.0, left=0.7, right=0.95, bottom=0.32)
    for ax, (label, sweeps) in zip(axes, inputs.items(), strict=True):
        is_number = isinstance(sweeps[0].values[0], float)
        for sweep, colour in zip(sweeps, _BAND_COLOURS, strict=False):
            low, middle, high = np.maximum(np.array(sweep.fitted).T, _FLOOR)
            places = np.array(sweep.values) if is_number else np.arange(len(middle))
            ax.vlines(places, low, high, color=colour, linewidth=0.8)
            ax.plot(
                places, middle, "o-", color=colour, label=sweep.band, linewidth=1, markersize=2.5
            )
        if is_number:
            as_amounts(ax.xaxis)
        else:
            ax.set_xticks(places, [short(str(value), 40 // len(places)) for value in sweep.values])
        ax.set(title=short(label, 58), yscale="linear" if is_ratio else "log")
        (as_percent if is_ratio else as_log_percent)(ax.yaxis)
        ax.grid(axis="y")
    axes[0].legend(
        loc="upper left", bbox_to_anchor=(1, 1), reverse=True, handlelength=1, fontsize=7
    )
    return figure


def _cells(ax: Axes, title: str, cells: Sequence[Cell]) -> None:
    places, observed = range(len(cells)), [cell.observed for cell in cells]
    ax.bar(places, [cell.fitted for cell in cells], color=PALE, label="Fitted")
    low, high = [max(e.low, 0) for e in observed], [e.high for e in observed]
    ax.vlines(places, low, high, color=RED, linewidth=1)
    ax.plot(places, [e.value for e in observed], "o", color=RED, label="Observed", clip_on=False)
    ax.set_xticks(places, [short(cell.name, max(60 // len(cells), 5)) for cell in cells])
    _finish(ax, title)


def _finish(ax: Axes, title: str) -> None:
    ax.set(title=short(title, 58), ylim=(0, None))
    as_percent(ax.yaxis, 4)
    ax.grid(axis="y")
