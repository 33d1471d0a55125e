"""Read the vintages of a table with a date and a ready-made target, at its one horizon."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl

from loanscore.conf.modelling import WeightKind
from loanscore.conf.settings import Settings
from loanscore.data.scratch import draft_folder
from loanscore.monitoring.readings import VintageReading, read_vintage
from loanscore.monitoring.scored import ScoredLoans
from loanscore.parallel import spread
from loanscore.sampling.vintages import describe
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.inputs import table_settings
from loanscore.scorecard.loans import IS_BAD, WEIGHT, Loans
from loanscore.scorecard.provenance import code_hash, digest
from loanscore.scorecard.table_reading import blamed_on
from loanscore.scorecard.watch.history import Entry, History
from loanscore.scorecard.watch.loans import BATCH_LOANS, in_known_units, scored
from loanscore.scorecard.watch.scope import baseline_of
from loanscore.scorecard.watch.table_parts import DealtTable, TableVintage, deal_table
from loanscore.workspace import Workspace

_LABELLED_SHARE = 0.9
"""With fewer outcomes than this, those that are known would be the early defaults."""


def table_entries(
    card: Scorecard, path: Path, workspace: Workspace, settings: Settings, history: History
) -> Iterator[Entry]:
    """Each vintage in the table whose loans are new or changed, to replace that in `history`."""
    with draft_folder(workspace) as folder:
        table = deal_table(card, path, settings, folder)
        history.notes = _notes(table, history)
        weights = _weights(table, table_settings(card, settings).population_rate)
        sources = {
            name: digest([vintage.contents, vintage.loans, table.weight_kind, weights, code_hash()])
            for name, vintage in sorted(table.vintages.items())
        }
        due = [
            table.vintages[name]
            for name, source in sources.items()
            if name not in history.entries or history.entries[name].source != source
        ]
        read = partial(_reading, card, table.weight_kind, weights)
        with blamed_on(path):
            for reading in filter(None, spread("score vintage", read, due)):
                source = sources[reading.vintage]
                yield Entry(reading=reading, source=source, is_synthetic=table.is_synthetic)


def _notes(table: DealtTable, history: History) -> list[str]:
    notes = [f"{table.undated:,} loans have no date, and are left out."] * bool(table.undated)
    notes += filter(None, [table.weight_caution])
    notes += [
        f"{name} has fewer loans than before. A table replaces each vintage that it holds, so it "
        "must have all of that vintage's loans so far."
        for name, vintage in sorted(table.vintages.items())
        if name in history.entries and vintage.loans < history.entries[name].reading.loans
    ]
    if unfinished := [v.name for v in table.vintages.values() if v.labelled and not _is_graded(v)]:
        notes.append(
            f"The outcomes of {describe(unfinished)} are not used, since under "
            f"{_LABELLED_SHARE:.0%} of their loans have one."
        )
    return notes


def _is_graded(vintage: TableVintage) -> bool:
    return vintage.labelled / vintage.loans >= _LABELLED_SHARE


def _weights(table: DealtTable, population_rate: object) -> tuple[float, float] | None:
    """Of a bad loan and of any other, if the table sampled them apart."""
    if not isinstance(population_rate, float) or not 0 < table.bads < table.labelled:
        return None
    rate = table.bads / table.labelled
    return population_rate / rate, (1 - population_rate) / (1 - rate)


def _reading(
    card: Scorecard, kind: WeightKind, weights: tuple[float, float] | None, vintage: TableVintage
) -> VintageReading | None:
    baseline = baseline_of(card)
    outcomes = {at.age: IS_BAD for at in baseline.ages[-1:] if _is_graded(vintage)}
    rows = pl.concat([pl.scan_ipc(f, glob=False) for f in vintage.files], how="vertical_relaxed")
    if weights:
        weight = pl.when(pl.col(IS_BAD) == 1).then(weights[0]).otherwise(weights[1])
        rows = rows.with_columns(weight.alias(WEIGHT))

    def batches() -> Iterator[ScoredLoans]:
        frames = rows.collect_batches(chunk_size=BATCH_LOANS)
        for frame in in_known_units(card, vintage.name, frames):
            yield scored(card, Loans(frame, card.fitted.keying, kind), outcomes)

    return read_vintage(vintage.name, batches(), baseline)
