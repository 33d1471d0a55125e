"""The records of ingest: files, deliveries, what is staged and what was committed."""

from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from loanscore.schemas.canonical import Table
from loanscore.schemas.layout import Agency, layouts

DataSet = Literal["sample", "full", "non-standard"]
Action = Literal["added", "replaced", "unchanged", "older release ignored"]


class SourceFile(BaseModel):
    """One text file. Blank lines and the header are not rows."""

    name: str
    location: str
    """Where it was when it was read."""
    content_hash: str
    """XXH3-128 of the text, however it was packed."""
    layout: str
    width: int
    rows_in: int
    rows_kept: int
    quarantine_reasons: dict[str, int]
    rows_quarantined: int
    implausible_monthly: dict[str, int]
    """By performance field, the values that were made missing."""
    id_range: tuple[str, str] | None

    @property
    def agency(self) -> Agency:
        return layouts()[self.layout].agency

    def holds(self, table: Table) -> bool:
        return table in layouts()[self.layout].holds


class MergeChecks(BaseModel):
    loans: int
    loans_without_history: int
    histories_without_origination: int


class GateResult(BaseModel):
    check: str
    observed: str
    limit: str
    passed: bool
    severity: Literal["stop", "warn"]
    value: float
    """The figure that `observed` spells out."""
    setting: str
    advice: str


class Delivery(BaseModel):
    """What one pair of files holds."""

    key: str
    agency: Agency
    data_set: DataSet
    period: str
    release: str
    """The layouts of its files, in words."""
    cutoff: date | None
    """The last month of its performance files."""
    is_synthetic: bool
    sources: list[SourceFile]
    implausible: dict[str, int]
    """By field, the values that were made missing."""
    not_available: dict[str, int]
    """By origination field, the loans for which the agency gives no value."""
    merge: MergeChecks
    gates: list[GateResult] = []
    folder: str
    """The name of its folder, in the lake or the scratch."""
    shares_loans_with: list[str] = []
    quarantine_file: str | None = None
    """Its name in the workspace's quarantine folder."""


class Staging(BaseModel):
    """Deliveries that are read but not yet in the lake."""

    folder: Path
    deliveries: list[Delivery]
    downloads: dict[str, list[str]]
    """For the hash of each given file, the hashes of the text files in it."""
    warnings: list[str]


class DeliveryChange(BaseModel):
    key: str
    action: Action
    rows_in: int
    rows_kept: int
    rows_quarantined: int
    labels_changed: int = 0
    """Loans whose label differs from the replaced delivery's, unknown ones included."""
    labels_reversed: int = 0
    """Those among them that went from good to bad, or from bad to good."""


class IngestResult(BaseModel):
    deliveries: list[DeliveryChange]
    warnings: list[str]
    delivery_keys: list[str]
    """Every delivery that the paths hold, new or seen before."""
