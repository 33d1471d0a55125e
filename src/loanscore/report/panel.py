"""The report on how a panel was drawn, and the one on a model assessed on a panel."""

from collections.abc import Sequence
from typing import Any

from loanscore.forecast.assessment import Assessment
from loanscore.report import panel_charts
from loanscore.report.page import render
from loanscore.sampling.panel.choices import label_of
from loanscore.sampling.panel.summary import PanelSummary
from loanscore.schemas.macro import SERIES

STATE_LABELS = (
    "Current",
    *(f"{30 * months} days past due" for months in range(1, 12)),
    "360 days or more, or property taken",
    "Prepaid",
    "Defaulted",
    "Otherwise removed",
)
PANEL_WORDS: dict[str, Any] = {
    "label_of": label_of,
    "series": SERIES,
    "state_labels": STATE_LABELS,
    "panel_charts": panel_charts,
}


def panel_report(summary: PanelSummary) -> str:
    return render(
        "panel_report.html",
        title="Loan-month panel",
        is_synthetic=summary.is_synthetic,
        panel=summary,
        **PANEL_WORDS,
    )


def assessment_report(
    assessments: Sequence[Assessment], file: str, is_synthetic: bool, may_be_in_sample: bool = False
) -> str:
    return render(
        "panel_assessment.html",
        title="Model assessment",
        is_synthetic=is_synthetic,
        assessments=assessments,
        file=file,
        may_be_in_sample=may_be_in_sample,
        **PANEL_WORDS,
    )
