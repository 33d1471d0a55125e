"""A model's results within parts of a sample: vintages, channels, states or a lender's groups."""

import numpy as np
import polars as pl

from loanscore.measures.calibration import actual_to_expected
from loanscore.measures.ranking import Estimate, ks_estimate
from loanscore.measures.stability import bin_shares, psi
from loanscore.measures.tally import quantiles
from loanscore.models.links import logistic
from loanscore.models.plain import Plain
from loanscore.models.sample import Sample
from loanscore.models.variables import Category
from loanscore.schemas.fields import catalogue
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.columns import find
from loanscore.scorecard.grading import log_odds_of
from loanscore.scorecard.loans import IS_BAD, SEGMENT_FIELDS, WEIGHT, Loans
from loanscore.scorecard.points import to_points

_MOST_LEVELS = 8
_FEWEST_BADS_FOR_KS = 10


class Segment(Plain):
    name: str
    loans: int
    mean_pd: float
    mean_points: float
    psi: float
    approved_share: float
    labelled: int
    bads: int
    bad_rate: float | None
    actual_to_expected: Estimate | None
    ks: Estimate | None


def segments(
    card: Scorecard,
    loans: Loans,
    by: pl.Series,
    approval_rate: float = 1.0,
    most: int | None = None,
) -> list[Segment]:
    """One for each value of `by`, or for the `most` commonest. Unlabelled loans count in PDs."""
    log_odds = log_odds_of(card, loans)
    risk = logistic(log_odds)
    is_labelled = loans.frame[IS_BAD].is_not_null().to_numpy()
    sample = Sample(
        loans.frame[IS_BAD].cast(pl.Float64).to_numpy(),
        loans.frame[WEIGHT].to_numpy() if WEIGHT in loans.frame else None,
        loans.weight_kind,
    )
    weight, is_approved = sample.weights, risk <= quantiles(risk, approval_rate, sample.weight)
    by = by.cast(pl.String).fill_null("missing").alias("name")
    sizes = by.value_counts().sort(["count", "name"], descending=[True, False])
    found = []
    for name in sorted(sizes["name"][:most]):
        member = (by == name).arg_true().to_numpy().astype(np.intp)
        known = member[is_labelled[member]]
        outcomes = sample.taking(known)
        counts = outcomes.tally(risk[known]) if len(known) else None
        bads = round(outcomes.is_bad.sum())
        is_rankable = min(bads, outcomes.rows - bads) >= _FEWEST_BADS_FOR_KS
        means = np.average(
            [risk[member], log_odds[member], is_approved[member]], axis=1, weights=weight[member]
        )
        found.append(
            Segment(
                name=name,
                loans=loans.count(member),
                mean_pd=means[0],
                mean_points=float(to_points(means[1], card.scale)),
                psi=psi(
                    card.band_shares, bin_shares(risk[member], card.band_edges, weight[member])
                ),
                approved_share=means[2],
                labelled=loans.count(known),
                bads=bads,
                bad_rate=counts and float(counts.bads.sum() / counts.loans.sum()),
                actual_to_expected=counts and actual_to_expected(counts),
                ks=ks_estimate(counts) if counts and is_rankable else None,
            )
        )
    return found


def usual_segments(card: Scorecard, loans: Loans) -> dict[str, list[Segment]]:
    """By channel, purpose, occupancy and state, or else by the model's first categories."""
    columns: dict[str, pl.Series] = {}
    for field in (catalogue()[name] for name in SEGMENT_FIELDS):
        if column := find(field.name, loans.columns):
            columns[field.label] = loans.frame[column].cast(pl.String).replace(field.levels)
    for trait in card.equation.traits:
        column = find(trait.name, loans.columns)
        if isinstance(trait, Category) and column and len(columns) < 2:
            columns.setdefault(trait.label, loans.frame[column])
    return {
        label: segments(card, loans, column, most=_MOST_LEVELS)
        for label, column in columns.items()
        if column.n_unique() > 1
    }


def segments_by(card: Scorecard, loans: Loans, column: str, approval_rate: float) -> list[Segment]:
    """By vintage or by group, if the loans have that column."""
    if column not in loans.frame or not len(loans):
        return []
    return segments(card, loans, loans.frame[column], approval_rate, most=200)
