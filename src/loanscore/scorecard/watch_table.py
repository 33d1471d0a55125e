"""Read the vintages of a table with a date and a ready-made target, at its one horizon."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from loanscore.conf.settings import Settings
from loanscore.errors import InputError
from loanscore.monitoring.readings import read_vintage
from loanscore.sampling.vintages import describe, quarters
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.columns import find, model_names
from loanscore.scorecard.grading import later_loans
from loanscore.scorecard.loans import IS_BAD, VINTAGE, Loans
from loanscore.scorecard.scoring import table_settings
from loanscore.scorecard.table_loans import blamed_on, columns_of, read_for_inputs
from loanscore.scorecard.table_population import describe_table
from loanscore.scorecard.watch_history import Entry, History
from loanscore.scorecard.watch_loans import scored
from loanscore.scorecard.watch_scope import baseline_of, watched

_LABELLED_SHARE = 0.9
"""With fewer outcomes than this, those that are known would be the early defaults."""


def table_entries(
    card: Scorecard, path: Path, settings: Settings, history: History
) -> Iterator[Entry]:
    """Each vintage in the table takes the place of the same vintage in `history`."""
    baseline, loans = baseline_of(card), _dated_loans(card, path, settings)
    table = describe_table(path, len(loans), loans, card.target)
    undated = loans.frame[VINTAGE].is_in([v for v in loans.vintages if not quarters(v)]).sum()
    if undated == len(loans):
        raise InputError(f"{path}: no loan has a date, quarter or year in {loans.roles['date']!r}.")
    history.notes = [f"{undated:,} loans have no date, and are left out."] * bool(undated)
    loans, unfinished = loans.where(~card.fitted.among(loans.keys)), []
    for vintage in watched(card, loans.vintages):
        part = loans.where(pl.col(VINTAGE) == vintage)
        if vintage in history.entries and len(part) < history.entries[vintage].reading.loans:
            history.notes.append(
                f"{vintage} has fewer loans than before. A table replaces each vintage that it "
                "holds, so it must have all of that vintage's loans so far."
            )
        known = part.frame[IS_BAD].count() / len(part)
        unfinished += [vintage] * (0 < known < _LABELLED_SHARE)
        outcomes = {at.age: IS_BAD for at in baseline.ages[-1:] if known >= _LABELLED_SHARE}
        with blamed_on(path):
            seen = scored(card, part, outcomes)
        yield Entry(
            reading=read_vintage(vintage, seen, baseline),
            source=table.data_hashes[path.name],
            is_synthetic=table.is_synthetic,
        )
    if unfinished:
        history.notes.append(
            f"The outcomes of {describe(unfinished)} are not used, since under "
            f"{_LABELLED_SHARE:.0%} of their loans have one."
        )


def _dated_loans(card: Scorecard, path: Path, settings: Settings) -> Loans:
    """A table of new loans may have no target yet."""
    table = table_settings(card, settings)
    given = columns_of(path, settings.files)
    names, target = [*given, *model_names(given, table).values()], table.target or ""
    if settings.table.target or find(target, names):
        loans = later_loans(card, path, settings)
    else:
        raw = read_for_inputs(path, settings, table, card.equation.inputs)
        with blamed_on(path):
            loans = later_loans(
                card, raw.with_columns(pl.lit(None, pl.Int8).alias(target)), settings
            )
    if VINTAGE not in loans.frame:
        raise InputError(
            f"{path}: monitoring goes by vintage. Name the date column with --date or table.date."
        )
    return loans
