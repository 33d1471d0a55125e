"""Read the lake's new and restated vintages, one at a time."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date

import numpy as np
import polars as pl

from loanscore.conf.data import LabelSettings
from loanscore.conf.modelling import TableSettings
from loanscore.conf.settings import Settings
from loanscore.data.agency.parts import stored_loans
from loanscore.data.deliveries import Delivery
from loanscore.data.labels import scan_loans
from loanscore.data.lake import choose_deliveries
from loanscore.data.outcomes import bad_age, month_number, vintage_age
from loanscore.monitoring.readings import read_vintage
from loanscore.monitoring.scored import Age
from loanscore.sampling.keys import id_keys
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.columns import locate_inputs
from loanscore.scorecard.loans import WEIGHT, Keying, Loans
from loanscore.scorecard.provenance import digest
from loanscore.scorecard.watch_history import Course, Entry, History
from loanscore.scorecard.watch_loans import BAD_AGE, bad_by, label_at, scored
from loanscore.scorecard.watch_scope import baseline_of, label_of, watched
from loanscore.workspace import Workspace

_TIMING = ("first_payment_month", "first_age", "last_known_age", "exit_age", "cutoff_age")


def lake_entries(
    card: Scorecard, workspace: Workspace, settings: Settings, history: History
) -> Iterator[Entry]:
    """For each vintage whose deliveries have changed since `history` read it."""
    label, holders = label_of(card, settings), defaultdict(list)
    deliveries, known = choose_deliveries(workspace, None), history.vintages_by_folder
    history.vintages_by_folder = {
        d.folder: known.get(d.folder) or _vintages_in(d, workspace) for d in deliveries
    }
    for delivery in deliveries:
        for vintage in history.vintages_by_folder[delivery.folder]:
            holders[vintage].append(delivery)
    baseline = baseline_of(card, label.window_months)
    ages = [at.age for at in baseline.ages if at.age]
    for vintage in watched(card, holders):
        keys, folders = zip(*((d.key, d.folder) for d in holders[vintage]), strict=True)
        source = digest([folders, label.model_dump(), settings.pooling.model_dump()])
        if vintage in history.entries and history.entries[vintage].source == source:
            continue
        rows = scan_loans(workspace, keys, settings.pooling).filter(pl.col("vintage") == vintage)
        frame = _unseen_loans(card, rows, label, ages)
        if frame.is_empty():
            continue
        reached = _age_reached(frame)
        outcomes: dict[Age, str] = {age: bad_by(age) for age in ages if age <= reached}
        seen = scored(card, Loans(frame, Keying(id_column="loan_id")), outcomes)
        yield Entry(
            reading=read_vintage(vintage, seen, baseline),
            course=_course(frame, min(reached, label.window_months), label.window_months),
            source=source,
            is_synthetic=deliveries[0].is_synthetic,
        )


def _vintages_in(delivery: Delivery, workspace: Workspace) -> list[str]:
    names = stored_loans(delivery, workspace.lake).select(pl.col("vintage").drop_nulls().unique())
    return sorted(names.collect().to_series())


def _unseen_loans(
    card: Scorecard, rows: pl.LazyFrame, label: LabelSettings, ages: list[int]
) -> pl.DataFrame:
    if card.provenance and card.provenance.label and card.provenance.preset == "pricing":
        rows = rows.filter(pl.col("relief_refinance").ne_missing("Y"))
    names = [variable.name for variable in card.equation.inputs]
    inputs = locate_inputs(names, rows.collect_schema().names(), TableSettings()).values()
    frame = rows.select(
        *dict.fromkeys(["loan_id", *inputs, *_TIMING]),
        pl.col("weight").alias(WEIGHT),
        vintage_age().alias("vintage_age"),
        bad_age(label).alias(BAD_AGE),
        *(label_at(label, age).alias(bad_by(age)) for age in ages),
    ).collect()
    return frame.filter(~card.fitted.among(id_keys(frame["loan_id"])))


def _age_reached(frame: pl.DataFrame) -> int:
    """By most of the loans with a history: a vintage may span deliveries with several cut-offs."""
    age = pl.col("vintage_age").filter(pl.col("first_age").is_not_null())
    return max(int(frame.select(age.quantile(0.5, "lower")).item() or 0), 0)


def _course(frame: pl.DataFrame, reached: int, window: int) -> Course:
    went_bad = pl.col(BAD_AGE).clip(1)
    last = pl.min_horizontal(went_bad, "last_known_age", "exit_age", window)
    frame = frame.filter(pl.col("first_age") <= window, pl.col("last_known_age") >= 1).drop_nulls(
        "first_payment_month"
    )
    if frame.is_empty():
        return Course()
    start = month_number(pl.col("first_payment_month")) - 1
    loans = frame.select(
        weight=WEIGHT,
        age=last,
        is_bad=(went_bad == last).fill_null(False),
        is_old_enough=pl.col("cutoff_age") >= reached,
        enters=start + pl.min_horizontal(pl.col("first_age").clip(1), last) - 1,
        leaves=start + last,
    )
    weight, age, is_bad, is_old_enough, enters, leaves = (c.to_numpy() for c in loans)
    first, months = int(enters.min()), int(leaves.max() - enters.min()) + 1
    entering, leaving = (np.bincount(at - first, weight, months) for at in (enters, leaves))
    bads = np.bincount(leaves - 1 - first, weight * is_bad, months)
    by_age = np.bincount(age, weight * is_bad * is_old_enough, window + 1).cumsum()
    followed = weight @ is_old_enough
    return Course(
        curve=tuple((by_age[1 : reached + 1] / followed).tolist()) if followed else (),
        months={
            date(month // 12, month % 12 + 1, 1): (new, open_loans)
            for month, new, open_loans in zip(
                range(first, first + months - 1), bads, (entering - leaving).cumsum(), strict=False
            )
        },
    )
