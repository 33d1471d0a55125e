"""Read the lake's new and restated vintages, each in batches."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl
from xxhash import xxh3_128_hexdigest

from loanscore.conf.data import LabelSettings
from loanscore.conf.modelling import TableSettings
from loanscore.conf.serve import ServeSettings
from loanscore.conf.settings import Settings
from loanscore.data.agency.parts import stored_loans
from loanscore.data.deliveries import Delivery
from loanscore.data.labels import scan_loans
from loanscore.data.lake import choose_deliveries
from loanscore.data.macro import read_macro
from loanscore.data.macro.grids import Grid
from loanscore.data.macro.origination import ORIGINATION_FIELDS
from loanscore.data.outcomes import FIRST_PAYMENT_LAG_MONTHS, bad_age, month_number, vintage_age
from loanscore.monitoring.readings import read_vintage
from loanscore.monitoring.scored import Age, ScoredLoans
from loanscore.parallel import spread
from loanscore.sampling.keys import id_keys
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.columns import locate_inputs
from loanscore.scorecard.loans import WEIGHT, Keying, Loans
from loanscore.scorecard.macro_fields import (
    batches_with_macro_fields,
    lacking_macro_fields,
    macro_sources,
)
from loanscore.scorecard.provenance import code_hash, digest
from loanscore.scorecard.watch.course import TIMING, CourseTotals
from loanscore.scorecard.watch.history import Entry, History
from loanscore.scorecard.watch.loans import (
    BAD_AGE,
    BATCH_LOANS,
    bad_by,
    in_known_units,
    label_at,
    scored,
)
from loanscore.scorecard.watch.scope import baseline_of, label_of, watched
from loanscore.workspace import Workspace


@dataclass(frozen=True)
class _Vintage:
    name: str
    deliveries: list[Delivery]


def lake_entries(
    card: Scorecard, workspace: Workspace, settings: Settings, history: History
) -> Iterator[Entry]:
    """For each vintage whose deliveries, macro data or code are not those that `history` read."""
    label, holders = label_of(card, settings), defaultdict(list)
    deliveries, known = choose_deliveries(workspace, None), history.vintages_by_folder
    history.vintages_by_folder = {
        d.folder: known.get(d.folder) or _vintages_in(d, workspace) for d in deliveries
    }
    for delivery in deliveries:
        for name in history.vintages_by_folder[delivery.folder]:
            holders[name].append(delivery)
    series = _macro_series(card, settings)

    def source(name: str, entry: Entry) -> str:
        folders = [delivery.folder for delivery in holders[name]]
        economy = _digests_until(entry.last_made, series)
        rules = [label.model_dump(), settings.pooling.model_dump(), code_hash()]
        return digest([folders, *rules, *economy])

    for name in sorted(history.entries.keys() - holders.keys()):
        history.withdraw(name)
    due = [
        _Vintage(name, holders[name])
        for name in watched(card, holders)
        if not (entry := history.entries.get(name)) or entry.source != source(name, entry)
    ]
    settings = settings.changed(
        macro={"paths": [str(Path(path).absolute()) for path in settings.macro.paths]}
    ).model_copy(update={"serve": ServeSettings()})  # a webhook is a secret
    read = partial(_entry, card, Workspace(workspace.root.absolute()), label, settings)
    for vintage, entry in zip(due, spread("score vintage", read, due), strict=True):
        if entry:
            yield entry.model_copy(update={"source": source(vintage.name, entry)})
        else:
            history.withdraw(vintage.name)


def _vintages_in(delivery: Delivery, workspace: Workspace) -> list[str]:
    names = stored_loans(delivery, workspace.lake).select(pl.col("vintage").drop_nulls().unique())
    return sorted(names.collect().to_series())


def _macro_series(card: Scorecard, settings: Settings) -> list[tuple[Grid, str]]:
    """Those behind the model's inputs, each with a digest of what its rows and columns are."""
    names = {name for v in card.equation.inputs for name in ORIGINATION_FIELDS.get(v.name, ())}
    if not names:
        return []
    macro, found = read_macro(settings.macro.paths, settings.files), []
    for name in sorted(names & macro.grids.keys()):
        grid = macro.grids[name]
        areas = {
            level: [area for area, row in zip(macro.areas[level], rows[1:], strict=True) if row]
            for level, rows in grid.rows.items()
        }
        found.append((grid, digest([name, grid.first_month, areas])))
    return found


def _digests_until(month: int, series: list[tuple[Grid, str]]) -> list[str]:
    """Months that are added after a vintage's loans were made change nothing for it."""
    return [
        axes + xxh3_128_hexdigest(grid.values[:, : max(month - grid.first_month, 0)].tobytes())
        for grid, axes in series
    ]


def _last_made(card: Scorecard, rows: pl.LazyFrame) -> int:
    """From the loans, since a few start years after their vintage."""
    if not any(variable.name in ORIGINATION_FIELDS for variable in card.equation.inputs):
        return 0
    made = pl.coalesce(
        month_number(pl.col("origination_month")),
        month_number(pl.col("first_payment_month")) - FIRST_PAYMENT_LAG_MONTHS,
    )
    return rows.select(made.max()).collect().item() or 0


def _entry(
    card: Scorecard,
    workspace: Workspace,
    label: LabelSettings,
    settings: Settings,
    vintage: _Vintage,
) -> Entry | None:
    """Without its source. None if no loan is left to grade."""
    rows = scan_loans(workspace, vintage.deliveries, settings.pooling).filter(vintage=vintage.name)
    if card.label and card.provenance and card.provenance.preset == "pricing":
        rows = rows.filter(pl.col("relief_refinance").ne_missing("Y"))
    baseline, reached = baseline_of(card, label.window_months), _age_reached(rows)
    ages = [at.age for at in baseline.ages if at.age and at.age <= reached]
    outcomes: dict[Age, str] = {age: bad_by(age) for age in ages}
    course = CourseTotals(min(reached, label.window_months), label.window_months)

    def batches() -> Iterator[ScoredLoans]:
        frames = _unseen_loans(card, rows, label, ages, settings)
        for frame in in_known_units(card, vintage.name, frames):
            course.add(frame)
            yield scored(card, Loans(frame, Keying(id_column="loan_id")), outcomes)

    if not (reading := read_vintage(vintage.name, batches(), baseline)):
        return None
    return Entry(
        reading=reading,
        course=course.total(),
        source="",
        is_synthetic=vintage.deliveries[0].is_synthetic,
        last_made=_last_made(card, rows),
    )


def _unseen_loans(
    card: Scorecard, rows: pl.LazyFrame, label: LabelSettings, ages: list[int], settings: Settings
) -> Iterator[pl.DataFrame]:
    names, held = [v.name for v in card.equation.inputs], rows.collect_schema().names()
    derived = lacking_macro_fields(names, held, TableSettings())
    inputs = locate_inputs([n for n in names if n not in derived], held, TableSettings())
    places = macro_sources(held, TableSettings()) if derived else {}
    chosen = rows.select(
        *dict.fromkeys(["loan_id", *inputs.values(), *places.values(), *TIMING]),
        pl.col("weight").alias(WEIGHT),
        bad_age(label).alias(BAD_AGE),
        *(label_at(label, age).alias(bad_by(age)) for age in ages),
    )
    frames = chosen.collect_batches(chunk_size=BATCH_LOANS)
    unseen = (frame.filter(~card.fitted.in_batch(id_keys(frame["loan_id"]))) for frame in frames)
    yield from batches_with_macro_fields(filter(len, unseen), settings, names)


def _age_reached(rows: pl.LazyFrame) -> int:
    """By most of the loans with a history: a vintage may span deliveries with several cut-offs."""
    by_age = rows.drop_nulls("first_age").group_by(age=vintage_age()).len().drop_nulls().sort("age")
    in_older_half = 2 * pl.col("len").cum_sum() >= pl.col("len").sum()
    return max(by_age.filter(in_older_half).select(pl.first("age")).collect().item() or 0, 0)
