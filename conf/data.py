"""Settings for agency data: the default definition and the quality gates."""

from typing import Literal

from pydantic import Field

from loanscore.conf.section import Section


class LabelSettings(Section):
    """What counts as a bad loan."""

    days: Literal[30, 60, 90, 120, 150, 180] = 60
    """Days past due at which a loan is bad."""
    window_months: int = Field(48, ge=1, le=480)
    """The last age, in months from first payment, at which a bad event counts."""
    count_forbearance: bool = False
    """Whether months in forbearance or a declared disaster count as past due."""


class GateSettings(Section):
    """When a delivery is too faulty to use."""

    max_quarantined_share: float = Field(0.01, ge=0, le=1)
    """The largest share of a file's rows that may go to quarantine."""
