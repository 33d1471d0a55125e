"""What the monitor has read and said about one model, kept in the workspace."""

from datetime import date
from pathlib import Path

from pydantic import Field

from loanscore.models.plain import Plain
from loanscore.monitoring.policy import Kind
from loanscore.monitoring.readings import VintageReading
from loanscore.monitoring.scored import Age
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.provenance import short_id
from loanscore.workspace import Ledger, Workspace


class Course(Plain):
    """When a vintage's loans went bad, inside the window. Counts are weighted."""

    curve: tuple[float, ...] = ()
    """The share bad by each age from 1, as far as the vintage has come."""
    months: dict[date, tuple[float, float]] = {}
    """By calendar month, the new bads and the loans that could have gone bad."""


class Entry(Plain):
    reading: VintageReading
    course: Course = Course()
    source: str
    """Changes whenever the loans or the code behind the reading may have."""
    is_synthetic: bool
    last_made: int = 0
    """For a model with macro fields, a month's number after which no loan was made."""


class Figures(Plain):
    age: Age
    loans: int
    bads: int | None
    ks: float | None
    mean_pd: float


class Revision(Plain):
    """A figure that restated data has changed."""

    on: date
    vintage: str
    before: Figures
    after: Figures | None


class History(Ledger):
    entries: dict[str, Entry] = Field(default_factory=dict)
    revisions: list[Revision] = Field(default_factory=list)
    alerted: list[tuple[str, Kind]] = Field(default_factory=list)
    vintages_by_folder: dict[str, list[str]] = Field(default_factory=dict)
    """What each of the lake's folders holds, so that none is opened twice to find out."""
    notes: list[str] = Field(default_factory=list)
    """On what the latest reading had to leave out."""

    def record(self, entry: Entry) -> None:
        """Growing older is no revision. Any other change keeps the earlier figures."""
        name = entry.reading.vintage
        if earlier := self.entries.get(name):
            before, after = _figures(earlier.reading), _figures(entry.reading)
            self.revisions += [
                Revision(on=date.today(), vintage=name, before=figures, after=after.get(age))
                for age, figures in before.items()
                if figures != after.get(age)
            ]
        self.entries[name] = entry

    def withdraw(self, name: str) -> None:
        """Stop judging a vintage whose loans are gone, and keep its figures as revised."""
        if earlier := self.entries.pop(name, None):
            self.revisions += [
                Revision(on=date.today(), vintage=name, before=figures, after=None)
                for figures in _figures(earlier.reading).values()
            ]


def _figures(reading: VintageReading) -> dict[Age, Figures]:
    """Age 0 is origination. Rounded, since a sum's last digits depend on the order of the rows."""
    mean_pd = round(reading.mean_pd, 8)
    found: dict[Age, Figures] = {
        0: Figures(age=0, loans=reading.loans, bads=None, ks=None, mean_pd=mean_pd)
    }
    for at in reading.ages:
        ks = round(at.ks.value, 8) if at.ks else None
        found[at.age] = Figures(age=at.age, loans=at.loans, bads=at.bads, ks=ks, mean_pd=mean_pd)
    return found


def history_path(workspace: Workspace, card: Scorecard, *, of_tables: bool) -> Path:
    """Tables and the lake may name the same vintage for other loans, so each has its own."""
    contents = short_id(card.equation.model_dump(), card.baseline and card.baseline.model_dump())
    name = f"{card.id}-{contents}" if card.id and card.id.isalnum() else contents
    return workspace.monitoring / (name + "-tables" * of_tables) / "history.json"
