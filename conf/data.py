"""Settings for agency data: the default definition, the quality gates and pooling."""

from typing import Literal

from pydantic import Field, PositiveFloat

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
    max_orphan_share: float = Field(0.02, ge=0, le=1)
    """The largest share of histories that may have no origination row."""
    max_vanished_share: float = Field(0.05, ge=0, le=1)
    """The largest share of a month's open loans that a lender's next extract may lack."""
    max_implausible_share: float = Field(0.05, ge=0, le=1)
    """The largest share of a field's values that may be implausible, and so made missing."""
    max_missing_share: float = Field(0.25, ge=0, le=1)
    """The largest share of loans that may lack a credit score, LTV, amount or note rate."""
    max_bad_rate: float = Field(0.75, ge=0, le=1)
    """The highest believable share of labelled loans that are 60 days past due in 48 months."""
    min_loans: int = Field(1, ge=1)
    """The fewest loans that a delivery may hold."""
    min_loans_to_judge: int = Field(100, ge=0)
    """With fewer loans, implausible values, missing values and the bad rate only warn."""


class PoolingSettings(Section):
    """How Freddie Mac's samples are combined with full sets."""

    sample_weights: dict[str, PositiveFloat] = Field(default_factory=dict)
    """By sample year, how many loans of the full set each sampled loan stands for."""
