"""Charts of accuracy by cluster, for the reports' section on blind spots."""

from typing import TYPE_CHECKING

from loanscore.report.drawing import (
    BLUE,
    INK,
    PALE,
    RED,
    as_amounts,
    as_percent,
    chart,
    panels,
    short,
)
from loanscore.scorecard.watch.spots import SpotReview

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@chart
def cluster_map(review: SpotReview) -> Figure:
    figure, (ax,) = panels(1, 1, 3.2, left=0.3, top=0.1, bottom=0.3)
    for row in review.clusters:
        size = 90 + 5000 * min(row.training.share if row.training else 0, 0.2)
        colour = RED if row.is_inaccurate else BLUE
        ax.scatter(*row.position, s=size, color=colour, alpha=0.25, linewidths=0)
        ax.text(*row.position, str(row.number), ha="center", va="center", size=7, color=INK)
    ax.set(xticks=[], yticks=[], xlabel="First principal component", ylabel="Second")
    ax.margins(0.06, 0.1)
    return figure


@chart
def cluster_accuracy(review: SpotReview) -> Figure:
    figure, axes = panels(2 if review.guide else 1, 2, 2.8, left=0.65)
    for row in review.clusters:
        colour = RED if row.is_inaccurate else BLUE
        if row.training and row.test:
            axes[0].plot(row.training.calls.accuracy, row.test.calls.accuracy, "o", color=colour)
        if row.test and row.guide_value is not None:
            axes[1].plot(row.guide_value, row.test.calls.accuracy, "o", color=colour)
    axes[0].axline((1, 1), slope=1, color=PALE, linewidth=1, zorder=0)
    axes[0].set(title="Training against test", xlabel="Accuracy in training")
    as_percent(axes[0].xaxis)
    if review.guide:
        guide = short(review.guide, 36)
        axes[1].set(title=f"{guide} against accuracy", xlabel="The cluster's mean")
        as_amounts(axes[1].xaxis, 5)
    for ax in axes:
        ax.set_ylabel("Accuracy in test")
        as_percent(ax.yaxis)
        ax.grid(axis="y")
    return figure
