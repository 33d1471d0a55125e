"""The lake's loans, labelled, with a waterfall of those that cannot be used."""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np
import polars as pl

from loanscore.conf.data import LabelSettings
from loanscore.conf.hints import first_few
from loanscore.conf.settings import Settings
from loanscore.data.labels import origination_fields, scan_loans
from loanscore.data.lake import choose_deliveries
from loanscore.data.outcomes import DAYS_PAST_DUE, bad_age, label_columns, past_due_column
from loanscore.errors import InputError
from loanscore.sampling.keys import id_keys
from loanscore.sampling.vintages import describe, expand
from loanscore.schemas.canonical import CREDIT_EVENT_CODES
from loanscore.scorecard.loans import (
    INDETERMINATE,
    IS_BAD,
    KEY,
    LOSS_SHARE,
    OTHER_LABEL,
    OWED,
    STANDS_FOR,
    VINTAGE,
    WEIGHT,
    Keying,
    Loans,
)
from loanscore.scorecard.macro_fields import batches_with_macro_fields
from loanscore.scorecard.population import LossRecord, Population, Step, YearOutcomes
from loanscore.scorecard.target import Target
from loanscore.scorecard.thinning import thinned
from loanscore.scorecard.watch.loans import early_outcomes
from loanscore.workspace import Workspace

_CHOSEN = "In the chosen vintages"
_BATCH_ROWS = 100_000
_FEWEST_LOSSES = 20
_STATUS = pl.col("label_status")
_OWED = pl.col("balance_at_removal_usd")
_IS_LOST = pl.col("exit_code").is_in(CREDIT_EVENT_CODES).fill_null(False)
_IS_SETTLED = _IS_LOST & pl.col("loss_usd").is_not_null() & (_OWED > 0)
_IS_RELIEF = pl.col("relief_refinance").eq_missing("Y")


def other_labels(label: LabelSettings) -> dict[str, LabelSettings]:
    """Neighbouring definitions of bad, the first being the other way with forbearance."""
    way = "Forbearance not counted" if label.count_forbearance else "Forbearance counted"
    changes: dict[str, dict[str, object]] = {
        way: {"count_forbearance": not label.count_forbearance}
    }
    changes |= {
        f"{days} days past due": {"days": days} for days in (30, 90, 180) if days != label.days
    }
    if label.window_months > 24:
        changes["Within 24 months"] = {"window_months": 24}
    return {name: label.model_copy(update=change) for name, change in changes.items()}


def agency_loans(
    workspace: Workspace,
    keys: Sequence[str] | None,
    settings: Settings,
    vintages: Sequence[str] | None = None,
    *,
    after: str | None = None,
    with_immature: bool = False,
) -> tuple[Loans, Population]:
    """The labelled loans of the chosen, mature vintages, or of those `after` one.

    `with_immature` keeps the other loans of the chosen vintages too, with no label.
    """
    label, deliveries = settings.label, choose_deliveries(workspace, keys)
    rows = scan_loans(workspace, deliveries, settings.pooling).with_columns(label_columns(label))
    rows = rows.rename({"is_bad": IS_BAD})
    steps: list[tuple[str, pl.Expr]] = [("Each loan counted once", pl.lit(True))]
    if vintages is not None:
        steps.append((_CHOSEN, pl.col("vintage").is_in(vintages)))
    if after:
        steps.append(("In the vintages to validate on", pl.col("vintage") > after))
    if settings.model.preset == "pricing":
        steps.append(("Not a relief refinance", ~_IS_RELIEF))
    in_scope = dict(steps)
    steps += [
        ("With a payment history", _STATUS != "no history"),
        (f"Vintage at least {label.window_months} months old", pl.col("is_vintage_mature")),
        ("Neither first payment nor history starts too late", _STATUS != "late start"),
        (
            "History runs to the end of the window, a bad event or an exit",
            pl.col(IS_BAD).is_not_null(),
        ),
    ]
    counts = (
        rows.group_by(
            pl.col("vintage").alias(VINTAGE), IS_BAD, *(c.alias(name) for name, c in steps[1:])
        )
        .len(STANDS_FOR)
        .with_columns(**dict(steps[:1]))
        .collect()
    )
    files = [s for d in deliveries for s in d.sources if s.holds("origination")]
    is_monthly = any(source.holds("performance") for source in files)
    waterfall = [
        Step(name="Rows in the files that describe loans", loans=sum(s.rows_in for s in files)),
        Step(name="Not quarantined", loans=sum(s.rows_kept for s in files)),
    ]
    if is_monthly:
        waterfall.append(Step(name="One row a loan", loans=sum(d.merge.loans for d in deliveries)))
    names = list(dict(steps))
    waterfall += [Step.of(name, counts.filter(*names[:n])) for n, name in enumerate(names, 1)]

    is_usable, wanted = (
        pl.all_horizontal(dict(steps).values()),
        in_scope if with_immature else dict(steps),
    )
    usable = rows.filter(is_usable)
    chosen = rows.filter(*wanted.values()).select(
        *origination_fields(deliveries),
        pl.when(is_usable).then(IS_BAD).alias(IS_BAD),
        pl.col("vintage").alias(VINTAGE),
        *early_outcomes(label),
        *_indeterminate(label, settings.sample.indeterminate_days),
        pl.when(_IS_SETTLED).then((pl.col("loss_usd") / _OWED).clip(0, 1)).alias(LOSS_SHARE),
        pl.when(_IS_SETTLED).then(_OWED).alias(OWED),
        *([pl.col("weight").alias(WEIGHT)] if settings.pooling.sample_weights else []),
        *(
            label_columns(other)[0].alias(OTHER_LABEL + n)
            for n, other in other_labels(label).items()
        ),
    )
    batches = chain([chosen.clear().collect()], chosen.collect_batches(chunk_size=_BATCH_ROWS))
    frame, thinning = thinned(
        map(_with_keys, batches_with_macro_fields(batches, settings)),
        counts.filter(*wanted).with_columns(pl.when(*names).then(IS_BAD).alias(IS_BAD)),
        settings.sample.max_loans,
    )
    population = Population(
        target=Target(column="is_bad"),
        keying=Keying(id_column="loan_id"),
        weight_kind="sampling",
        roles={"id": "loan_id", "date": "vintage"},
        data_hashes={name: found for d in deliveries for name, found in d.hashes.items()},
        deliveries=tuple(sorted(deliveries, key=lambda delivery: delivery.key)),
        is_synthetic=deliveries[0].is_synthetic,
        waterfall=tuple(waterfall),
        years=_years(usable, label),
        roll_rates=_roll_rates(usable, label),
        losses=_losses(usable, label),
        thinning=thinning,
    )
    return population.loans(frame), population


def _with_keys(loans: pl.DataFrame) -> pl.DataFrame:
    """Text takes a quarter of the memory as categories."""
    return loans.with_columns(
        pl.col(pl.String).exclude("loan_id", "vintage", VINTAGE).cast(pl.Categorical),
        pl.Series(KEY, id_keys(loans["loan_id"])),
    )


def development_loans(
    workspace: Workspace, keys: Sequence[str] | None, settings: Settings
) -> tuple[Loans, Population]:
    """`agency_loans` for a build, which cannot go on without any."""
    sample, vintages = settings.sample, None
    if sample.vintages:
        kept_out = [] if sample.out_of_time in ("auto", "none") else expand(sample.out_of_time)
        vintages = expand(sample.vintages) + kept_out
    loans, population = agency_loans(workspace, keys, settings, vintages)
    if not len(loans):
        emptied = next(step.name for step in population.waterfall if not step.loans)
        held = (
            scan_loans(workspace, keys, settings.pooling)
            .select(pl.col("vintage").unique())
            .collect()
        )
        cutoffs = [delivery.cutoff for delivery in population.deliveries if delivery.cutoff]
        reach = f"performance to {max(cutoffs):%Y-%m}" if cutoffs else "no performance file"
        names = [source.name for delivery in population.deliveries for source in delivery.sources]
        advice = (
            "Choose among those vintages."
            if emptied == _CHOSEN
            else "Use older vintages and their performance files, or a shorter label.window_months."
        )
        raise InputError(
            f'There is no loan to fit on: none passes the step "{emptied}". The files '
            f"({first_few(names, 4)}) hold vintages "
            f"{describe(held['vintage'].drop_nulls().to_list())} and {reach}. {advice}"
        )
    return loans, population


def _indeterminate(label: LabelSettings, days: int | None) -> list[pl.Expr]:
    if days is None:
        return []
    if days >= label.days:
        raise InputError(
            f"sample.indeterminate_days must be under the {label.days} days that make a loan bad."
        )
    was_late = pl.col(past_due_column(days, label.count_forbearance)) <= label.window_months
    return [(was_late & (pl.col(IS_BAD) == 0)).fill_null(False).alias(INDETERMINATE)]


def _share(condition: pl.Expr) -> pl.Expr:
    weight = pl.col("weight")
    return (weight * condition).sum() / weight.filter(condition.is_not_null()).sum()


def _years(loans: pl.LazyFrame, label: LabelSettings) -> tuple[YearOutcomes, ...]:
    other_way = label_columns(next(iter(other_labels(label).values())))[0]
    is_bad = pl.col(IS_BAD) == 1
    years = (
        loans.with_columns(other=other_way, age=bad_age(label).clip(lower_bound=1))
        .group_by(year=pl.col("vintage").str.head(4))
        .agg(
            loans=pl.len(),
            bad_rate=_share(is_bad),
            bad_rate_other_way=_share(pl.col("other")),
            prepaid_share=_share(pl.col("is_prepaid")),
            ages=pl.col("age").filter(is_bad),
            shares=pl.col("weight").filter(is_bad) / pl.col("weight").sum(),
        )
        .sort("year")
        .collect()
    )
    found = []
    for row in years.iter_rows(named=True):
        by_age = np.bincount(
            np.array(row.pop("ages"), int), row.pop("shares"), label.window_months + 1
        )
        found.append(YearOutcomes(**row, curve=tuple(by_age[1:].cumsum().tolist())))
    return tuple(found)


def _roll_rates(loans: pl.LazyFrame, label: LabelSettings) -> dict[int, float]:
    ages = {days: pl.col(past_due_column(days, label.count_forbearance)) for days in DAYS_PAST_DUE}
    rates = loans.select(
        _share(pl.when(ages[days] <= label.window_months).then(ages[later].is_not_null())).alias(
            str(days)
        )
        for days, later in pairwise(DAYS_PAST_DUE)
    )
    return {
        int(days): rate
        for days, rate in rates.collect().row(0, named=True).items()
        if 0 <= rate <= 1
    }


def _losses(loans: pl.LazyFrame, label: LabelSettings) -> LossRecord | None:
    is_settled = _IS_SETTLED & pl.col("original_balance_usd").is_not_null()

    def total(amount: str) -> pl.Expr:
        return (pl.col(amount) * pl.col("weight")).filter(is_settled).sum()

    is_ever_bad = bad_age(label).is_not_null()
    found = (
        loans.select(
            losses=is_settled.sum(),
            lifetime_multiple=_share(is_ever_bad) / _share(pl.col(IS_BAD) == 1),
            loss_share_of_bads=_share(_IS_LOST) / _share(is_ever_bad),
            severity=(total("loss_usd") / total("balance_at_removal_usd")).clip(lower_bound=0),
            exposure=total("balance_at_removal_usd") / total("original_balance_usd"),
        )
        .collect()
        .row(0, named=True)
    )
    is_usable = found["losses"] >= _FEWEST_LOSSES and np.isfinite(list(found.values())).all()
    return LossRecord(**found) if is_usable else None
