"""The house style for charts, which are SVG with their text kept as text."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

    from loanscore.measures.ranking import Curves, Estimate


INK, MUTED, PALE = "#1d2733", "#66727f", "#d5dde5"
BLUE, RED, GREEN, AMBER = "#1f5c99", "#b5372e", "#2f7d5b", "#c78a1e"
SERIES = (BLUE, AMBER, GREEN, RED, "#6b4c9a", "#3a9bb5", "#8a6d4b", MUTED)
WIDTH_INCHES = 8.2

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "loanscore",
    "text.parse_math": False,  # a $ in a user's label is a dollar sign
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8.5,
    "text.color": INK,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.edgecolor": PALE,
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e9eef2",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.major.size": 2,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
}


def chart[**P](draw: Callable[P, Figure]) -> Callable[P, Markup]:
    """Turn a function that draws a figure into one that returns SVG, ready for a page."""

    @wraps(draw)
    def as_svg(*args: P.args, **kwargs: P.kwargs) -> Markup:
        from matplotlib import rc_context

        svg = io.StringIO()
        with rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
            blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            figure = draw(*args, **kwargs)
            for ax in figure.axes:
                _spare_work(ax.xaxis)
                _spare_work(ax.yaxis)
            figure.savefig(svg, format="svg", metadata=blank)
        return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])

    return as_svg


def _spare_work(axis: Axis) -> None:
    """Ticks take most of the drawing. Matplotlib also makes those out of view, and measures them
    all again to place a label that is empty.
    """
    from matplotlib.ticker import FixedLocator, LogLocator, MaxNLocator

    if isinstance(locator := axis.get_major_locator(), MaxNLocator | LogLocator):
        low, high = sorted(axis.get_view_interval())
        slack = 1e-9 * (high - low)
        in_view = [tick for tick in locator() if low - slack <= tick <= high + slack]
        axis.set_major_locator(FixedLocator(in_view))
    if not axis.get_label_text():
        axis.set_label_coords(0, 0)


def panels(count: int, columns: int, height: float, **margins: float) -> tuple[Figure, list[Axes]]:
    """A grid of `count` axes, each `height` inches tall with its labels. Margins are in inches."""
    from matplotlib.figure import Figure

    space = {"left": 0.6, "right": 0.15, "top": 0.28, "bottom": 0.45} | margins
    rows, width = -(-max(count, 1) // columns), WIDTH_INCHES / columns
    figure = Figure(figsize=(WIDTH_INCHES, rows * height))
    boxes = (
        (
            (position % columns * width + space["left"]) / WIDTH_INCHES,
            ((rows - 1 - position // columns) * height + space["bottom"]) / (rows * height),
            (width - space["left"] - space["right"]) / WIDTH_INCHES,
            (height - space["top"] - space["bottom"]) / (rows * height),
        )
        for position in range(count)
    )
    return figure, [figure.add_axes(box) for box in boxes]


def dots(ax: Axes, places: Sequence[float], found: Sequence[Estimate], colour: str) -> None:
    """Each figure as a dot on its interval."""
    ax.vlines(places, [e.low for e in found], [e.high for e in found], color=colour, linewidth=1)
    ax.plot(places, [estimate.value for estimate in found], "o", color=colour)


def ks_steps(ax: Axes, curves: Curves, floor: float, names: tuple[str, str]) -> np.ndarray:
    """The shares of goods and of bads, by score on a log scale. Returns the scores as drawn."""
    scores = np.maximum(curves.scores, floor)
    for shares, colour, name in zip((curves.goods, curves.bads), (BLUE, RED), names, strict=True):
        ax.step(scores, shares, where="post", color=colour, label=name)
    ax.set(xscale="log", ylim=(0, 1.01))
    as_percent(ax.yaxis)
    ax.grid(axis="y")
    return scores


def as_log_percent(axis: Axis) -> None:
    from matplotlib.ticker import LogLocator, NullLocator

    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1,) if high > 60 * low else (1, 2, 5), numticks=6))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(
        lambda share, _: f"{np.format_float_positional(100 * share, 6, trim='-')}%"
    )


def as_percent(axis: Axis, ticks: int = 5) -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def as_amounts(axis: Axis, ticks: int = 4) -> None:
    from matplotlib.ticker import MaxNLocator

    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(
        lambda x, _: (
            f"{x / 1000:,g}k" if abs(x) >= 10_000 else f"{round(x, 10):g}".replace("-", "−")
        )
    )


def short(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
