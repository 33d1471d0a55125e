"""The record of how a panel was drawn. It holds counts, and no loan's row."""

from pathlib import Path

from pydantic import BaseModel

from loanscore.conf.panel import PanelSettings
from loanscore.data.macro.grids import SeriesSource
from loanscore.sampling.panel.passes import Stratum
from loanscore.workspace import Record


class Step(BaseModel):
    name: str
    count: int


class MacroJoin(BaseModel):
    """How many rows took one series from each level of area."""

    series: str
    rows_by_level: dict[str, int]
    rows_fallen_back: int
    """Those that took it from a wider area than the finest supplied."""
    rows_carried: int
    """Those with a value that was carried on from an earlier month."""
    rows_incomplete: int
    """Those with no value at first payment, in the as-of month or in the target month."""


class TargetRate(BaseModel):
    target: str
    level: int
    rows: int
    weighted_share: float


class PanelSummary(Record):
    path: Path | None = None
    settings: PanelSettings
    deliveries: list[str]
    is_synthetic: bool
    rows: int
    loans: int
    columns: list[str]
    steps: list[Step]
    pass_1: list[Stratum]
    pass_2: list[Stratum]
    rows_by_sample: dict[str, int]
    targets: list[TargetRate]
    macro_sources: list[SeriesSource]
    macro_joins: list[MacroJoin]
    left_out: dict[str, list[str]]
    """By field, the series that were not supplied."""
    sampling_notes: list[str]
    macro_notes: list[str]

    @property
    def notes(self) -> list[str]:
        lacking = dict.fromkeys(series for needs in self.left_out.values() for series in needs)
        left_out = f"{len(self.left_out)} fields are left out for want of {', '.join(lacking)}."
        return self.sampling_notes + self.macro_notes + [left_out] * bool(lacking)
