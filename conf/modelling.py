"""Settings for building a model: the table, the sample and the specification."""

from itertools import pairwise
from typing import Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from loanscore.conf.section import Section

Preset = Literal["pricing", "ranking"]
Style = Literal["smooth", "binned"]


class TableSettings(Section):
    """What the columns of a lender's own table mean."""

    target: str | None = None
    """The column that says whether a loan went bad."""
    bad_values: tuple[str | int | float, ...] = ()
    """The target's values that mean bad, unless it is 0/1, true/false, yes/no or good/bad."""
    id: str | None = None
    """The column that identifies a loan. One with an agency's usual name is found by itself."""
    date: str | None = None
    """The column with the origination date or vintage. One named `vintage` is found by itself."""
    weight: str | None = None
    """The column of weights."""
    weight_kind: Literal["sampling", "frequency"] = "sampling"
    """`frequency` if a row stands for that many identical loans, each of them observed."""
    group: str | None = None
    """A column of groups to compare scores, approvals and calibration across. It is never
    scored.
    """
    columns: dict[str, str] = Field(default_factory=dict)
    """Your column names and the model's, as in { BureauScore = "fico" }."""
    codes: dict[str, dict[str, str | int | float]] = Field(default_factory=dict)
    """By model column, your codes and the model's, as in { occupancy = { Owner = "P" } }."""
    multiply: dict[str, PositiveFloat] = Field(default_factory=dict)
    """By model column, a factor to the model's unit, as in { ltv_pct = 100 }."""


class SampleSettings(Section):
    """Which vintages to use."""

    vintages: str | None = None
    """Years, quarters and ranges, as in "2005..2006Q2" or "2003,2005". All mature ones if
    not set.
    """
    out_of_time: str = "auto"
    """The vintages kept out as the out-of-time test; "auto" for the latest year, or "none"."""


class ModelSettings(Section):
    """How the terms are chosen."""

    preset: Preset = "pricing"
    """`pricing` leaves out the note rate, seller, geography and relief refinances;
    `ranking` uses them.
    """
    formula: str | None = None
    """Terms of your own, in place of the automatic search."""
    style: Style = "smooth"
    """`smooth` fits curves; `binned` makes the classic card, with whole points for each bin."""
    max_pairs: int = Field(16, ge=0, le=50)
    """The most interactions that the search may keep."""
    allow_prohibited: bool = False
    """Whether to use columns named for a basis that lending law prohibits."""
    constraint_costs: Literal["declared", "all", "none"] = "declared"
    """Which constraints to cross-validate: those in these settings, the built-in ones too,
    or none.
    """
    refit_on_all: bool = False
    """Whether to refit the chosen terms on every labelled loan once they have been tested."""


class VariableSettings(Section):
    """A modeller's word on one variable, under [variables.NAME]."""

    use: Literal["auto", "in", "out"] = "auto"
    """Force the variable in or out."""
    kind: Literal["number", "category"] | None = None
    """`category` for numbers that are codes."""
    style: Style | None = None
    """Overrides the model's style."""
    knots: tuple[float, ...] | None = Field(None, min_length=2, max_length=100)
    """Where the curve may bend. It is flat beyond the first and the last."""
    bins: tuple[float, ...] | None = Field(None, min_length=1, max_length=100)
    """Cuts between bins. A value on a cut belongs to the bin below."""
    special_codes: tuple[float, ...] = ()
    """Values that are not amounts, each to have an effect of its own."""
    missing_codes: tuple[str | int | float, ...] = ()
    """Values that mean "not available"."""
    sign: Literal["+", "-"] | None = None
    """Risk must be no lower (+) or no higher (-) at the top of the range than at the bottom."""
    monotone: Literal["increasing", "decreasing", "none"] | None = None
    """Risk must move this way at every step. `none` lifts a built-in shape."""
    label: str | None = None
    """Its name in reports."""
    expectation: str | None = None
    """Why it should matter, for the report."""
    reason: str | None = None
    """The adverse-action reason."""
    missing_reason: str | None = None
    """The adverse-action reason when the value is missing or cannot be used."""

    @field_validator("knots", "bins")
    @classmethod
    def _ascend(cls, points: tuple[float, ...] | None) -> tuple[float, ...] | None:
        if points and any(a >= b for a, b in pairwise(points)):
            raise ValueError("they must ascend, with no repeats")
        return points

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if (self.knots or self.style == "smooth") and (self.bins or self.style == "binned"):
            raise ValueError("a variable has knots and a smooth style, or bins, but not both")
        if (self.sign, self.monotone) in (("+", "decreasing"), ("-", "increasing")):
            raise ValueError("its sign and its monotone shape contradict each other")
        return self
