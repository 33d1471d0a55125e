"""Work on stored models, with the samples that they keep: compare two, or recalibrate one."""

from pathlib import Path

import polars as pl

from loanscore.conf.settings import Settings
from loanscore.errors import InputError
from loanscore.sampling.vintages import chosen_from, describe, expand
from loanscore.scorecard import assessment
from loanscore.scorecard.agency_loans import agency_loans
from loanscore.scorecard.assessment import Assessment
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.challenges import Contest, contest
from loanscore.scorecard.columns import find
from loanscore.scorecard.grading import later_batch, later_loans, risk_of
from loanscore.scorecard.loans import VINTAGE, Loans
from loanscore.scorecard.population import load_loans, save_loans
from loanscore.scorecard.provenance import short_id
from loanscore.scorecard.recalibration import at_level
from loanscore.scorecard.registry import ModelFolder
from loanscore.scorecard.validation import as_built
from loanscore.workspace import Workspace


def built_folder(model: Path) -> ModelFolder:
    folder = ModelFolder(model.parent)
    if model != folder.model or not (folder.sample.exists() and folder.assessment.exists()):
        raise InputError(
            f"{model} has no sample beside it. This needs a model in the folder that `loanscore "
            "build` made for it."
        )
    return folder


def loans_for_both(
    card: Scorecard, rival: Scorecard, path: Path, settings: Settings
) -> tuple[Loans, list[str]]:
    """A table as `card` reads it, and any cautions.

    Loans that only the rival's own keys can show it was fitted on are left out already.
    """
    loans = keyed = later_loans(card, path, settings, also=rival)
    if not loans.keying.matches(rival.fitted.keying):
        table = card.table.model_copy(update={"id": rival.table.id})
        as_rival = card.model_copy(update={"fitted": rival.fitted, "table": table})
        keyed = later_batch(as_rival, path, settings)
        loans = loans.where(~rival.fitted.holds(keyed))
    cautions = [
        f"These loans lack the id, or some of the columns, by which to know those that "
        f"{model.id or 'a model'} was fitted on. If any of those is here, it has been graded too."
        for model, known in ((card, loans), (rival, keyed))
        if not known.keying.matches(model.fitted.keying)
    ]
    return loans, cautions


def compare(first: Path, second: Path, loans: Loans | None = None) -> Contest:
    """On loans that neither was fitted on: those given, or else those of their own samples."""
    cards = [Scorecard.load(first), Scorecard.load(second)]
    meanings = [card.label or card.target for card in cards]
    if loans is None and meanings[0] != meanings[1]:
        raise InputError("The two models define bad differently, so they cannot be compared.")
    inputs = [variable.name for card in cards for variable in card.equation.inputs]
    if loans is not None:
        options = [loans]
    elif cards[0].fitted.keying.matches(cards[1].fitted.keying):
        options = [load_loans(built_folder(path).sample)[0] for path in (first, second)]
    else:
        raise InputError(
            "The two models do not know their loans by the same id or columns, so their samples "
            "cannot be matched. Give a table with the columns of both, or later loans, with --on."
        )
    unseen = [
        option.where(~(cards[0].fitted.holds(option) | cards[1].fitted.holds(option))).labelled()
        for option in options
        if all(find(name, option.columns) for name in inputs)
    ]
    common = max(unseen, key=len, default=None)
    if common is None or not 0 < common.bads < len(common):
        raise InputError(
            "There are no good and bad loans that both models can score and neither was fitted "
            "on. Give later loans with --on."
        )
    return contest(
        cards[1].id or second.name, common.sample(), *(risk_of(c, common) for c in cards)
    )


def draft_recalibrated(
    model: Path,
    workspace: Workspace,
    settings: Settings,
    bad_rate: float | None,
    draft: ModelFolder,
) -> tuple[Scorecard, Assessment, Loans]:
    """Write the model at a new level: a long-run `bad_rate`, or that of the chosen vintages.

    The loans returned are those on which its mean PD is that level.
    """
    folder, card = built_folder(model), Scorecard.load(model)
    (loans, population), before = load_loans(folder.sample), Assessment.load(folder.assessment)
    choice = settings.sample.vintages
    if choice is None:
        basis = loans if card.is_refitted else loans.all_but("out_of_time")
    elif population.deliveries:
        basis = agency_loans(workspace, None, as_built(card, settings), expand(choice))[0]
    else:
        wanted = chosen_from(loans.vintages, choice)
        basis = loans.where(pl.col(VINTAGE).is_in(wanted) if wanted else pl.lit(False))
    if not len(basis):
        raise InputError(
            f"No loan of the vintages {choice} has a known outcome. The model's own sample has "
            f"{describe(loans.vintages) or 'no dates'}."
        )
    moved = at_level(card, basis, bad_rate)
    report_settings = before.settings.changed(
        pricing=settings.pricing.model_dump(exclude_unset=True),
        report=settings.report.model_dump(include={"title", "owner"}, exclude_unset=True),
    )
    new_id = short_id(card.id, moved.level.model_dump(), report_settings.model_dump())
    moved = moved.model_copy(update={"id": new_id})
    after = assessment.describe(moved, loans, population, before.tests, report_settings)
    moved.save(draft.model)
    after.save(draft.assessment)
    save_loans(loans, population, draft.sample)
    return moved, after, basis
