"""A frozen model on later loans."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from loanscore.conf.lending import ReportSettings
from loanscore.conf.settings import Settings
from loanscore.errors import InputError
from loanscore.sampling.vintages import chosen_from, describe, expand
from loanscore.scorecard.agency_loans import agency_loans
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.evaluation import Evaluation
from loanscore.scorecard.grading import grade, later_loans, weight_caution, with_log_odds
from loanscore.scorecard.inputs import require_fields
from loanscore.scorecard.loans import GROUP, VINTAGE, Loans
from loanscore.scorecard.population import Population, Step
from loanscore.scorecard.segments import Segment, segments_by, usual_segments
from loanscore.scorecard.table_population import describe_table
from loanscore.scorecard.verdicts import Verdict, judge_later
from loanscore.scorecard.watch.spots import SpotReview, review_spots
from loanscore.workspace import Record, Workspace


class Validation(Record):
    policy: ReportSettings
    population: Population
    vintages: tuple[str, ...]
    """Those with labelled loans."""
    is_later: bool
    """False if some of the graded loans are of the vintages that the model was fitted on."""
    could_know_fitted: bool
    """False if the table lacks the id, or the columns, by which the model knows its own loans."""
    weight_caution: str | None = None
    evaluation: Evaluation | None
    verdict: Verdict | None
    """None, like the evaluation, while no loan's outcome is known."""
    by_vintage: list[Segment]
    segments: dict[str, list[Segment]]
    groups: list[Segment]
    spot_review: SpotReview | None

    @property
    def overall(self) -> str:
        return self.verdict.overall if self.verdict else "too_early"

    @property
    def cautions(self) -> list[str]:
        said = [self.weight_caution] if self.weight_caution else []
        if self.evaluation and not self.is_later:
            said.append(
                "Some of these loans are of the same vintages or table as those that the model was "
                "fitted on, so this is a test on other loans, but not wholly on a later time."
            )
        if self.evaluation and not self.could_know_fitted:
            said.append(
                "These loans lack the id, or some of the columns, by which the model knows those "
                "that it was fitted on. If any of those is here, it has been graded too."
            )
        return said

    def beside(self, card: Scorecard) -> dict[str, Evaluation]:
        """The model's development and holdout figures, and these loans' as out of time."""
        earlier = {name: found for name, found in card.evaluations.items() if name != "out_of_time"}
        return earlier | ({"out_of_time": self.evaluation} if self.evaluation else {})


def as_built(card: Scorecard, settings: Settings) -> Settings:
    """A model is graded on its own definition of bad and its own population."""
    if not (card.provenance and (label := card.label)):
        return settings
    window = card.provenance.full_window_months or label.window_months
    own = label.model_copy(update={"window_months": window})
    if settings.label.model_fields_set and settings.label != own:
        raise InputError(
            f"The model predicts {label.days} days past due within {window} months, "
            "but the settings give another definition. Take out their [label] section."
        )
    return settings.changed(label=label.model_dump(), model={"preset": card.provenance.preset})


def later_agency_loans(
    card: Scorecard, workspace: Workspace, keys: Sequence[str] | None, settings: Settings
) -> tuple[Loans, Population]:
    chosen = expand(settings.sample.vintages) if settings.sample.vintages else None
    # Said here already, or the earlier loans would take up the room of those that are graded.
    after = max(card.fitted.vintages, default=None) if keys is None and not chosen else None
    loans, population = agency_loans(
        workspace, keys, as_built(card, settings), chosen, after=after, with_immature=True
    )
    require_fields(card, (delivery.agency for delivery in population.deliveries))
    return unseen_by(card, loans, population, settings)


def later_table_loans(card: Scorecard, path: Path, settings: Settings) -> tuple[Loans, Population]:
    loans = later_loans(card, path, settings)
    return unseen_by(card, loans, describe_table(path, len(loans), loans, card.target), settings)


def unseen_by(
    card: Scorecard,
    loans: Loans,
    population: Population,
    settings: Settings,
) -> tuple[Loans, Population]:
    """The chosen vintages, or else any after the model's, less the fitted loans."""
    steps, held = list(population.waterfall), loans.vintages
    if settings.sample.vintages:
        wanted = chosen_from(held, settings.sample.vintages)
        if not wanted:
            there = f"The loans are of {describe(held)}." if held else "None of the files has them."
            raise InputError(f"No loan is of the vintages {settings.sample.vintages}. {there}")
    else:
        wanted = [name for name in held if name > max(card.fitted.vintages, default="")]
        wanted = wanted or held
    if len(wanted) < len(held):
        loans = loans.where(pl.col(VINTAGE).is_in(wanted))
        steps.append(
            Step.of("In the vintages to validate on", loans.without_columns().labelled().frame)
        )
    was_fitted = card.fitted.holds(loans)
    if len(loans) and was_fitted.all():
        raise InputError("The model was fitted on every one of these loans, so none can test it.")
    loans = loans.where(~was_fitted)
    steps.append(Step.of("Not used to fit the model", loans.without_columns().labelled().frame))
    return loans, population.model_copy(update={"waterfall": tuple(steps)})


def validate(
    card: Scorecard, loans: Loans, population: Population, settings: Settings
) -> Validation:
    loans = with_log_odds(card, loans)
    labelled = loans.labelled()
    evaluation = grade(card, labelled) if len(labelled) else None

    removed_fitted = population.waterfall[-1].loans < population.waterfall[-2].loans
    return Validation(
        policy=settings.report,
        population=population,
        vintages=tuple(labelled.vintages),
        is_later=not set(labelled.vintages) & set(card.fitted.vintages)
        and not (removed_fitted and not labelled.vintages),
        could_know_fitted=loans.keying.matches(card.fitted.keying),
        weight_caution=weight_caution(card, loans),
        evaluation=evaluation,
        verdict=evaluation and judge_later(evaluation, card.evaluations, settings.report),
        by_vintage=segments_by(card, loans, VINTAGE, settings.pricing.approval_rate),
        segments=usual_segments(card, labelled) if evaluation else {},
        groups=segments_by(card, loans, GROUP, settings.pricing.approval_rate),
        spot_review=review_spots(card, labelled, settings),
    )
