"""Charts of scenarios, forecasts and back-tests."""

from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING, Literal

from loanscore.forecast.backtest import Backtest
from loanscore.forecast.outlook import Outlook
from loanscore.report.drawing import BLUE, INK, PALE, RED, SERIES, as_percent, chart, panels, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MEASURES = {
    "defaulted": "Loans defaulted so far",
    "prepaid": "Loans prepaid so far",
    "serious": "Loans 90 days or more past due",
    "loss_share": "Loss so far, over the starting balance",
}
_SCENARIO_COLOURS = (BLUE, RED, *(colour for colour in SERIES if colour not in (BLUE, RED)))


@chart
def scenario_curves(outlook: Outlook) -> Figure:
    measures = [name for name in MEASURES if getattr(outlook.scenarios["base"].curves, name)]
    figure, axes = panels(len(measures), 2, 2.2, bottom=0.35)
    for ax, measure in zip(axes, measures, strict=True):
        lines = [getattr(found.curves, measure) for found in outlook.scenarios.values()]
        _by_scenario(ax, MEASURES[measure], lines, outlook)
        ax.set_ylim(bottom=0)
        as_percent(ax.yaxis)
    _legend(axes[0], outlook)
    return figure


@chart
def scenario_paths(outlook: Outlook) -> Figure:
    paths = {
        "house_price_change": "House prices",
        "unemployment_points": "Unemployment, points",
        "mortgage_rate_points": "Mortgage rates, points",
    }
    figure, axes = panels(3, 3, 1.9, left=0.5, bottom=0.35)
    for ax, (name, title) in zip(axes, paths.items(), strict=True):
        _by_scenario(ax, title, [getattr(s, name) for s in outlook.scenarios.values()], outlook, 3)
    axes[0].yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%".replace("-", "−"))
    _legend(axes[0], outlook, "best")
    return figure


@chart
def backtest_curves(backtest: Backtest) -> Figure:
    figure, axes = panels(len(backtest.measures), 2, 2.2, bottom=0.35)
    months = range(1, len(backtest.months) + 1)
    marker = "o" if len(months) < 7 else ""
    for ax, (name, found) in zip(axes, backtest.measures.items(), strict=True):
        ax.fill_between(months, found.low, found.high, color=PALE, linewidth=0)
        ax.plot(months, found.actual, color=INK, marker=marker, label="Actual")
        ax.plot(months, found.forecast, "--", color=BLUE, marker=marker, label="Forecast")
        ax.set(title=MEASURES[name], ylim=(0, None))
        as_percent(ax.yaxis)
        _calendar(ax, backtest.months)
    axes[0].legend(loc="upper left")
    return figure


def _by_scenario(
    ax: Axes, title: str, lines: Sequence[Sequence[float]], outlook: Outlook, ticks: int = 6
) -> None:
    for position, line in enumerate(lines):
        colour = _SCENARIO_COLOURS[position % len(_SCENARIO_COLOURS)]
        ax.plot(range(1, len(line) + 1), line, color=colour, marker="o" if len(line) < 7 else "")
    ax.set_title(title)
    _calendar(ax, outlook.months, ticks)


def _legend(
    ax: Axes, outlook: Outlook, place: Literal["upper left", "best"] = "upper left"
) -> None:
    ax.legend(ax.lines, [short(name, 24) for name in outlook.scenarios], loc=place)


def _calendar(ax: Axes, months: Sequence[date], most: int = 6) -> None:
    """Ticks on Januaries, or on other months where there are too few of those."""
    januaries = [n for n, month in enumerate(months, 1) if month.month == 1]
    places, form = (januaries, "%Y") if len(januaries) > 2 else (range(1, len(months) + 1), "%b %Y")
    places = places[:: -(-len(places) // (most if form == "%Y" else most - 1))]
    ax.set_xticks(places, [months[place - 1].strftime(form) for place in places])
    ax.grid(axis="y")
