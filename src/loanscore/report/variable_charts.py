"""Charts of a model's variables: how they are spread, and what they do."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from loanscore.report.drawing import (
    BLUE,
    MUTED,
    PALE,
    RED,
    as_amounts,
    as_percent,
    chart,
    dots,
    panels,
    short,
)
from loanscore.scorecard.profiles import Profile
from loanscore.scorecard.readings import Point, Reading

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS = 3


def _name_places(ax: Axes, places: Sequence[float], labels: Sequence[str]) -> None:
    room = 34 // len(labels)
    if all(len(word) <= room for label in labels for word in label.split()):
        wrapped = [label if len(label) <= room else label.replace(" ", "\n", 1) for label in labels]
        ax.set_xticks(
            places,
            ["\n".join(short(part, room) for part in w.split("\n")) for w in wrapped],
            fontsize=7.5,
        )
    else:
        ax.set_xticks(
            places,
            [short(label, 15) for label in labels],
            rotation=28,
            ha="right",
            rotation_mode="anchor",
            fontsize=7,
        )


@chart
def histograms(profiles: Sequence[Profile]) -> Figure:
    figure, axes = panels(len(profiles), _COLUMNS, 1.8, left=0.42, right=0.42, bottom=0.5)
    for ax, profile in zip(axes, profiles, strict=True):
        bars = profile.bars
        shares = [bar.share for bar in bars]
        if profile.is_histogram:
            places = [(bar.low + bar.high) / 2 for bar in bars]
            ax.stairs(shares, [bars[0].low, *(bar.high for bar in bars)], fill=True, color=PALE)
            as_amounts(ax.xaxis)
        else:
            places = list(range(len(bars)))
            ax.bar(places, shares, color=PALE)
            _name_places(ax, places, [bar.label for bar in bars])
        as_percent(ax.yaxis, 3)
        ax.set_title(short(profile.label, 36))
        if any(bar.bad_rate is not None for bar in bars):
            _on_right_scale(ax, places, np.array([bar.bad_rate for bar in bars], dtype=float))
    return figure


def _on_right_scale(ax: Axes, places: Sequence[float], rates: np.ndarray) -> None:
    """In place of twin axes, which would double the time that the panel takes."""
    from matplotlib.ticker import MaxNLocator

    top = 1.1 * (np.nanmax(rates) or 0.01)
    style: dict[str, Any] = {"color": RED, "clip_on": False}
    ax.plot(places, rates / top, "o", markersize=2.5, transform=ax.get_xaxis_transform(), **style)
    for tick in MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, top):
        if tick <= top:
            words = f"{100 * tick:g}%"
            ax.text(1.03, tick / top, words, size=8, va="center", transform=ax.transAxes, **style)


@chart
def shapes(readings: Sequence[Reading]) -> Figure:
    figure, axes = panels(len(readings), _COLUMNS, 1.85, left=0.45, bottom=0.5)
    for ax, reading in zip(axes, readings, strict=True):
        curve = [point for point in reading.points if point.value is not None]
        codes = [point for point in reading.points if point.value is None]
        if len(curve) > 2:
            values = np.array([point.value for point in curve])
            lows, highs = [p.effect.low for p in curve], [p.effect.high for p in curve]
            ax.fill_between(values, lows, highs, color=BLUE, alpha=0.15, linewidth=0)
            ax.plot(values, [point.effect.value for point in curve], color=BLUE)
            as_amounts(ax.xaxis)
            if codes:
                _codes_beside(ax, values, codes)
        else:
            places = range(len(reading.points))
            dots(ax, places, [point.effect for point in reading.points], BLUE)
            _name_places(ax, places, [point.label for point in reading.points])
            ax.set_xlim(-0.5, len(places) - 0.5)
        ax.axhline(0, color=MUTED, linewidth=0.6)
        ax.set_title(short(reading.label, 38))
        as_amounts(ax.yaxis)
        ax.grid(axis="y")
    return figure


def _codes_beside(ax: Axes, values: np.ndarray, codes: Sequence[Point]) -> None:
    span = np.ptp(values)
    places = values[-1] + span * (0.08 + 0.2 * np.arange(1, len(codes) + 1))
    ticks = [tick for tick in ax.get_xticks() if values[0] - span / 20 <= tick <= values[-1]]
    labels = ax.xaxis.get_major_formatter().format_ticks(ticks)
    dots(ax, places.tolist(), [code.effect for code in codes], BLUE)
    ax.set_xticks([*ticks, *places], labels + [code.label.removeprefix("code ") for code in codes])
    ax.set_xlim(values[0] - span / 20, places[-1] + span / 8)
