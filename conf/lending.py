"""Settings for putting a model to work: points, pricing and the report's thresholds."""

from itertools import pairwise

from pydantic import Field, PositiveFloat, field_validator

from loanscore.conf.section import Section


class PointsSettings(Section):
    """The points scale. More points are safer."""

    to_double_odds: PositiveFloat = 20
    """The points that double the odds of being good."""
    base_score: float = 600
    """The points of a loan at the base odds."""
    base_odds: PositiveFloat = 50
    """Goods to one bad at the base score."""


class PricingSettings(Section):
    """From PD to price. A loss input that is not set comes from the agency files if they allow."""

    lifetime_multiple: float | None = Field(None, ge=1)
    """Loans that ever go bad, for each that does inside the window."""
    loss_share_of_bads: float | None = Field(None, ge=0, le=1)
    """The share of bad loans that end in a sale or write-off."""
    severity: float | None = Field(None, ge=0, le=2)
    """The loss on such a loan, after insurance, over its balance then."""
    exposure: float | None = Field(None, gt=0, le=2)
    """Its balance then, over the original balance."""
    recovery_formula: str | None = None
    """Terms for a model of severity on the files' losses, as in "spline(ltv_pct) + mi_pct"."""
    expected_life_years: PositiveFloat = 5
    """Turns an upfront charge into a yearly add-on to the rate."""
    capital_charge_pct: float = Field(0, ge=0)
    """Added to every upfront charge, in percent of the balance."""
    downturn_odds: float | None = Field(None, ge=1)
    """How many times the odds of default rise in a downturn. From the data if not set."""
    grade_edges: tuple[float, ...] = (0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64)
    """The PDs at which one grade of the master scale ends and the next starts."""
    fico_cuts: tuple[float, ...] = (639, 659, 679, 699, 719, 739, 759, 779)
    """The highest credit score of each row of the grid but the last."""
    ltv_cuts: tuple[float, ...] = (60, 70, 75, 80, 85, 90, 95)
    """The highest LTV of each column of the grid but the last."""
    approval_rate: float = Field(0.8, gt=0, lt=1)
    """The share of loans approved when groups are compared."""

    @field_validator("grade_edges", "fico_cuts", "ltv_cuts")
    @classmethod
    def _ascend(cls, points: tuple[float, ...]) -> tuple[float, ...]:
        if not points or any(a >= b for a, b in pairwise((0, *points))):
            raise ValueError("they must be positive and ascend, with no repeats")
        return points


class ReportSettings(Section):
    """The report's heading, and the lender's policy on what is material."""

    title: str = "Default scorecard"
    """The model's name."""
    owner: str | None = None
    """Who answers for the model."""
    min_bads: int = Field(30, ge=1)
    """The fewest bads on which a test sample is judged."""
    material_ks_fall: float = Field(0.03, ge=0)
    """The smallest fall in KS that matters."""
    material_level_ratio: float = Field(1.25, gt=1)
    """The smallest ratio of actual to expected bads, or its inverse, that matters."""
    asset_correlation: float = Field(0.15, gt=0, lt=1)
    """How strongly all loans share one shock. Basel's figure for mortgages is 0.15."""
