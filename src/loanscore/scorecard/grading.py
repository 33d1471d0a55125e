"""Measure a finished model on labelled loans. It is never refitted here."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from xxhash import xxh3_128_hexdigest

from loanscore.conf.settings import Settings, SettingsSource, load_settings
from loanscore.errors import InputError
from loanscore.measures import calibration, ranking
from loanscore.measures.ranking import Estimate
from loanscore.measures.stability import bin_shares, psi
from loanscore.measures.tally import Tally
from loanscore.measures.threads import in_parallel, on_one_blas_thread
from loanscore.models.diagnostics import regress
from loanscore.models.links import logistic
from loanscore.models.marginal_effects import marginal_effects
from loanscore.models.variables import Cleaned, is_unusable, take
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.columns import has_column
from loanscore.scorecard.evaluation import Evaluation, Ranking
from loanscore.scorecard.inputs import equation_inputs, table_settings
from loanscore.scorecard.loans import OURS, Loans
from loanscore.scorecard.scoring import flag_counts
from loanscore.scorecard.table_loans import table_loans
from loanscore.scorecard.table_reading import blamed_on, columns_of, read_for_models


def cleaned_loans(card: Scorecard, loans: Loans) -> Cleaned:
    return card.equation.clean(equation_inputs(card.equation, loans.frame))


def with_log_odds(card: Scorecard, loans: Loans) -> Loans:
    """Score the loans once, for all that is then measured on any part of them."""
    found = pl.Series(_column_of(card), log_odds_of(card, loans))
    return replace(loans, frame=loans.frame.with_columns(found))


def _column_of(card: Scorecard) -> str:
    return f"{OURS}log_odds {xxh3_128_hexdigest(card.equation.model_dump_json().encode())}"


def log_odds_of(card: Scorecard, loans: Loans, cleaned: Cleaned | None = None) -> np.ndarray:
    if (column := _column_of(card)) in loans.frame:
        return loans.frame[column].to_numpy()
    values = (cleaned or cleaned_loans(card, loans)).values
    return card.equation.link.log_odds(card.equation.index(values, len(loans)))


def risk_of(card: Scorecard, loans: Loans) -> np.ndarray:
    return logistic(log_odds_of(card, loans))


@on_one_blas_thread
def grade(card: Scorecard, loans: Loans, *, in_sample: bool = False) -> Evaluation:
    """Every loan must be labelled."""
    # A model's own loans have its names and units.
    cleaned = card.equation.clean(loans.frame) if in_sample else cleaned_loans(card, loans)
    sample = loans.sample()
    log_odds = log_odds_of(card, loans, cleaned)
    risk = logistic(log_odds)
    has_both, clipped = 0 < sample.bad_rate < 1, log_odds.clip(-40, 40)
    line, level = ([0.0, 1.0], [0.0]) if in_sample else (None, None)  # as the fit has made them
    parts: list[Callable[[], Any]] = [
        lambda: regress([clipped], sample, start=line)[1] if has_both else None,
        lambda: regress([], sample, clipped, start=level)[0] if has_both else None,
        lambda: sample.tally(risk),
    ]
    slope, intercept, counts = in_parallel(lambda part: part(), parts, len(loans))
    bands = calibration.band_table(counts, card.band_edges)
    ranked = _ranking(counts, slope, intercept) if has_both else None
    development = card.evaluations.get("development")
    reference = (development and development.ranking) or ranked
    cutoffs = [0.5, *([reference.ks_cutoff] if reference else [])]
    return Evaluation(
        loans=loans.count(),
        sampled_loans=len(loans) if loans.is_thinned else None,
        bads=loans.bads,
        effective_bads=counts.effective_bads,
        bad_rate=sample.bad_rate,
        mean_pd=float(np.average(risk, weights=sample.weight)),
        ranking=ranked,
        band_rows=tuple(bands),
        hosmer_lemeshow=calibration.hosmer_lemeshow(bands, in_sample=in_sample),
        spiegelhalter=calibration.spiegelhalter(counts),
        actual_to_expected=calibration.actual_to_expected(counts),
        brier=calibration.brier(counts),
        log_loss=calibration.log_loss(counts),
        psi=psi(card.band_shares, bin_shares(risk, card.band_edges, sample.weight)),
        matrices=tuple(calibration.prediction_matrix(counts, cutoff) for cutoff in cutoffs),
        flagged=flag_counts(cleaned.flags, loans.stands_for),
    )


def with_development_figures(card: Scorecard, fitted: Loans) -> Scorecard:
    """Later samples are shown beside these."""
    return card.model_copy(
        update={"evaluations": {"development": grade(card, fitted, in_sample=True)}}
    )


def _ranking(counts: Tally, slope: Estimate | None, intercept: Estimate | None) -> Ranking:
    return Ranking(
        ks=ranking.ks_estimate(counts),
        auc=ranking.auc_estimate(counts),
        ks_cutoff=ranking.ks_cutoff(counts),
        curves=ranking.curves(counts),
        calibration_slope=slope,
        calibration_intercept=intercept,
    )


def later_loans(
    card: Scorecard, data: Any, settings: Settings, also: Scorecard | None = None
) -> Loans:
    """A table like the one that the model was built on. It may lack that one's optional columns.

    `also` is a second model that is to score it.
    """
    if not isinstance(card, Scorecard):
        raise InputError(
            f"The first argument must be a model, not {type(card).__name__}. "
            "loanscore.load reads one from its file."
        )
    loans = later_batch(card, data, settings, also)
    with blamed_on(data):
        equation_inputs(card.equation, loans.frame)
        if loans.choice:
            require_own_rate(settings, card.fitted.among(loans.keys).mean())
    return loans


def weight_caution(card: Scorecard, loans: Loans) -> str | None:
    """A whole book rightly has no weights, so a table without the model's is not refused."""
    is_table = "target" in loans.roles
    if not (card.table.weight and is_table) or "weight" in loans.roles:
        return None
    return (
        f"The model was built with the weights in {card.table.weight!r}, and this table is graded "
        "without them. If it has them under another name, give that as table.weight."
    )


def require_own_rate(settings: Settings, fitted_share: float) -> None:
    """The population rate of a model's own table does not hold for one of mostly other loans."""
    if not settings.table.population_rate and fitted_share < 0.5:
        raise InputError(
            "The model was built on a sample of goods and bads drawn apart. Give these loans' "
            'population rate, or "none" if they are not such a sample.'
        )


def later_batch(
    card: Scorecard, data: Any, settings: Settings, also: Scorecard | None = None
) -> Loans:
    """`later_loans` without the checks that need the whole table."""
    table = table_settings(card, settings)
    columns = columns_of(data, settings.files)
    optional = {role: getattr(table, role) for role in ("id", "date", "weight", "group")}
    absent = {
        role: None
        for role, name in optional.items()
        if name and not getattr(settings.table, role) and not has_column(name, columns, table)
    }
    table = table.model_copy(update=absent)
    raw = read_for_models(data, settings, table, card, *([also] if also else []))
    with blamed_on(data):
        target = (
            card.target.for_later(table.bad_values) if settings.table.bad_values else card.target
        )
        return table_loans(raw, table, target, card.fitted.keying)[0]


def evaluate(
    card: Scorecard, loans: Any, settings: SettingsSource = None, *, target: str | None = None
) -> Evaluation:
    """KS, AUC, calibration and bands on every labelled row of `loans`."""
    labelled = later_loans(
        card, loans, load_settings(settings).changed(table={"target": target})
    ).labelled()
    if not len(labelled):
        raise InputError("No loan has a known outcome yet, so there is nothing to evaluate.")
    return grade(card, labelled)


def marginal_effects_table(card: Scorecard, data: Any, settings: Settings) -> pl.DataFrame:
    """Averaged over the labelled rows that the model can score as they are."""
    loans = later_loans(card, data, settings).labelled()
    cleaned = cleaned_loans(card, loans)
    usable = np.ones(len(loans), bool)
    for flags in cleaned.flags.values():
        usable &= ~is_unusable(flags)
    effects = marginal_effects(
        card.fit, take(cleaned.values, usable), loans.sample().weights[usable]
    )
    return pl.DataFrame(
        [
            (
                e.name,
                e.estimate.value,
                e.estimate.std_error,
                e.estimate.p_value,
                e.estimate.low,
                e.estimate.high,
            )
            for e in effects
        ],
        schema=["effect", "estimate", "std_error", "p_value", "low", "high"],
        orient="row",
    )
