"""What a delivery as a whole must satisfy, as Great Expectations suites.

Each expectation's `meta` holds the words and the setting that explain it to a user.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from great_expectations import expectations as gxe
from great_expectations.expectations.expectation import Expectation

from loanscore.conf.data import GateSettings
from loanscore.schemas.fields import catalogue

CORE_FIELDS = ("fico", "ltv_pct", "original_balance_usd", "note_rate_pct")
USUAL_MEDIANS = {
    "fico": (600, 820),
    "ltv_pct": (40, 130),
    "original_balance_usd": (30_000, 1_000_000),
    "note_rate_pct": (1, 15),
}
MAX_NO_HISTORY_SHARE = 0.01
MAX_STALE_SHARE = 0.5
SEASONED_AGE = 12
MAX_SEASONED_SHARE = 0.1
CHECK_THE_FILES = "Check that the files are as their source wrote them"


def loan_suite(
    gates: GateSettings, loans: int, labelled: int, fields: Iterable[str]
) -> list[Expectation]:
    """On a frame with one row a loan. Flags are 0 or 1, so that their means are shares."""
    suite: list[Expectation] = [
        gxe.ExpectTableRowCountToBeBetween(
            min_value=gates.min_loans,
            meta=_meta("Number of loans", CHECK_THE_FILES, "min_loans", is_share=False),
        ),
        _mean_at_most(
            "lacks_history",
            MAX_NO_HISTORY_SHARE,
            _meta("Loans with no history", "They are unknown until their performance file arrives"),
        ),
        _mean_at_most(
            "begins_late",
            MAX_SEASONED_SHARE,
            _meta(
                f"Histories that begin after age {SEASONED_AGE}",
                "Their earlier months are unseen, which lowers the bad rate",
            ),
        ),
        _mean_at_most(
            "stops_early",
            MAX_STALE_SHARE,
            _meta(
                "Open loans whose history stops before the cut-off",
                "Look for a mistyped month or a missing part of the performance file",
            ),
        ),
        _mean_at_most(
            "is_bad",
            gates.max_bad_rate,
            _meta(
                "Bad rate at 60 days in 48 months",
                "Check that the status is in months past due",
                "max_bad_rate",
                stops=labelled >= gates.min_loans_to_judge,
            ),
        ),
    ]
    for name in fields:
        label = catalogue()[name].label
        missing = _meta(
            f"{label} missing",
            CHECK_THE_FILES,
            "max_missing_share",
            stops=loans >= gates.min_loans_to_judge,
        )
        low, high = USUAL_MEDIANS[name]
        suite += [
            _mean_at_most(f"lacks_{name}", gates.max_missing_share, missing),
            gxe.ExpectColumnMedianToBeBetween(
                column=name,
                min_value=low,
                max_value=high,
                meta=_meta(f"{label}, median", "Check the field's unit", is_share=False),
            ),
        ]
    return suite


def file_suite(gates: GateSettings, loans: int, files: Iterable[str]) -> list[Expectation]:
    """On a frame of one row, with the shares that were counted while reading the files."""
    quarantined = [
        _mean_at_most(
            f"quarantined_{number}",
            gates.max_quarantined_share,
            _meta(
                f"Rows of {name} in quarantine",
                "Mend those rows or download the file again",
                "max_quarantined_share",
            ),
        )
        for number, name in enumerate(files)
    ]
    implausible = _meta(
        "Implausible values in the worst field",
        CHECK_THE_FILES,
        "max_implausible_share",
        stops=loans >= gates.min_loans_to_judge,
    )
    orphans = _meta(
        "Histories with no origination row",
        "Give the whole origination file of the same period and release",
        "max_orphan_share",
    )
    return [
        *quarantined,
        _mean_at_most("implausible", gates.max_implausible_share, implausible),
        _mean_at_most("orphans", gates.max_orphan_share, orphans),
    ]


def book_suite(gates: GateSettings, loans: int, extracts: Mapping[str, str]) -> list[Expectation]:
    """On the same row, for a lender's book. `extracts` gives each file's name by its column."""
    stops = loans >= gates.min_loans_to_judge
    impossible = _meta(
        "Rows past due for longer than their loan has run",
        "Check book.delinquency_unit, book.statuses and the first payment dates",
        "max_implausible_share",
        stops=stops,
    )
    vanished = [
        _mean_at_most(
            column,
            gates.max_vanished_share,
            _meta(
                f"Open loans of the month before that {name} lacks",
                "Check that the extract is whole and keeps loans in the month of their exit",
                "max_vanished_share",
                stops=stops,
            ),
        )
        for column, name in extracts.items()
    ]
    return [_mean_at_most("impossible", gates.max_implausible_share, impossible), *vanished]


def _mean_at_most(column: str, limit: float, meta: dict[str, Any]) -> Expectation:
    return gxe.ExpectColumnMeanToBeBetween(column=column, max_value=limit, meta=meta)


def _meta(
    check: str, advice: str, setting: str = "", *, stops: bool = True, is_share: bool = True
) -> dict[str, Any]:
    """A check with no setting to relax it only warns."""
    return {
        "check": check,
        "advice": advice,
        "setting": setting,
        "severity": "stop" if setting and stops else "warn",
        "is_share": is_share,
    }
