"""The commands that keep models side by side: models, promote and recalibrate."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loanscore.cli import options as o
from loanscore.cli.output import figure, print_json, print_table
from loanscore.cli.slips import suggesting_workspaces, workspace_hint
from loanscore.errors import InputError

if TYPE_CHECKING:
    from loanscore.conf.settings import Settings
    from loanscore.workspace import Workspace


def models(
    context: typer.Context,
    ids: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ID", help="Two models to compare, or one to compare with the champion."
        ),
    ] = None,
    on: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Compare them on these loans.")
    ] = None,
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """List the workspace's models, or compare two on the same loans."""
    from loanscore.scorecard.registry import model_summary, read_registry
    from loanscore.workspace import Workspace

    settings, stored = o.settings_of(context), Workspace(workspace)
    if ids:
        return _compare(ids, o.existing(on), stored, settings, as_json)
    if on:
        raise InputError("--on needs the id of a model to compare.")
    registry = read_registry(stored)
    listed = [model_summary(stored, entry.id) for entry in registry.models]
    if as_json:
        return print_json({"champion": registry.champion, "models": listed})
    if not listed:
        hint = workspace_hint(workspace)
        return print(f"{workspace} has no model yet. Run `loanscore build`.{hint}")
    samples = ("development", "holdout", "out_of_time")
    return print_table(
        ["Model", "Built", "On", "KS development", "KS holdout", "KS out of time"],
        (
            [
                found["model_id"] + " (champion)" * found["is_champion"],
                found["created"][:10],
                found["description"],
                *(figure(found["samples"].get(name, {}).get("ks")) for name in samples),
            ]
            for found in listed
        ),
        text_columns=3,
    )


def _compare(
    ids: list[str], paths: list[Path], workspace: Workspace, settings: Settings, as_json: bool
) -> None:
    from loanscore.cli.data import ingested_keys
    from loanscore.scorecard.agency_loans import agency_loans
    from loanscore.scorecard.card import Scorecard
    from loanscore.scorecard.stored_models import compare, loans_for_both
    from loanscore.scorecard.validation import as_built

    if len(ids) > 2:
        raise InputError(f"Two models can be compared at a time, not {len(ids)}.")
    first, second = (o.model_file(workspace.root, name) for name in [*ids, None][:2])
    if first.samefile(second):
        fault = f"{ids[0]} is the champion" if len(ids) == 1 else "Those are the same model"
        raise InputError(f"{fault}. Name another model to compare it with.")
    card, loans = Scorecard.load(first), None
    if table := o.lenders_table(paths, settings):
        loans, cautions = loans_for_both(card, Scorecard.load(second), table, settings)
        for caution in cautions:
            logging.getLogger("loanscore").warning("%s", caution)
    elif paths:
        loans = agency_loans(
            workspace, ingested_keys(paths, workspace, settings), as_built(card, settings)
        )[0]
    found, name = compare(first, second, loans), card.id or first.name
    if as_json:
        return print_json({"model": name, **found.model_dump()})
    print(
        f"On {found.loans:,} loans, {found.bads:,} of them bad, that neither model was fitted on:"
    )
    rows = [
        [
            measure,
            figure(own),
            figure(other),
            f"{gain.value:+.3f}",
            f"{gain.low:+.3f} to {gain.high:+.3f}",
        ]
        for measure, own, other, gain in (
            ("KS", found.ks, found.rival_ks, found.ks_gain),
            ("AUC", found.auc, found.rival_auc, found.auc_gain),
        )
    ]
    losses = (found.log_loss, found.rival_log_loss)
    rows.append(
        ["Log-loss", *(f"{loss:.4f}" for loss in losses), f"{losses[0] - losses[1]:+.4f}", ""]
    )
    return print_table(["", name, found.rival, "Difference", "Paired 95% interval"], rows)


def promote(
    context: typer.Context,
    model_id: Annotated[
        str, typer.Argument(metavar="ID", help="A model's id, or the start of it.")
    ],
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """Make a model the champion, which commands use unless given --model."""
    from loanscore.scorecard import registry
    from loanscore.workspace import Workspace

    o.settings_of(context)
    with suggesting_workspaces(workspace):
        champion = registry.promote(Workspace(workspace), model_id)
    if as_json:
        return print_json(
            {"champion": champion, **registry.model_summary(Workspace(workspace), champion)}
        )
    return print(f"Model {champion} is now the champion.")


def recalibrate(
    context: typer.Context,
    vintages: Annotated[
        str | None,
        o.setting("sample.vintages", "VINTAGES", "Match their bad rate, as in 2006..2007."),
    ] = None,
    bad_rate: Annotated[
        float | None, typer.Option(metavar="RATE", help="Match this long-run bad rate, as in 0.03.")
    ] = None,
    model: o.Model = None,
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """Move a model's PD level, as a new model with its own report."""
    from loanscore.cli.build import show_model
    from loanscore.data.scratch import draft_folder
    from loanscore.report.documents import model_report
    from loanscore.sampling.vintages import describe, expand
    from loanscore.scorecard.registry import ModelFolder, model_summary, register
    from loanscore.scorecard.stored_models import draft_recalibrated
    from loanscore.workspace import Workspace, write_text

    if (vintages is None) == (bad_rate is None):
        raise InputError("Give either --vintages or --bad-rate.")
    settings, stored = o.settings_of(context, on_later_loans=True), Workspace(workspace)
    file = o.model_file(workspace, model)
    with draft_folder(stored) as root:
        draft = ModelFolder(root)
        card, assessment, basis = draft_recalibrated(file, stored, settings, bad_rate, draft)
        write_text(draft.report, model_report(card, assessment))
        folder = register(stored, draft, card)
    left_out = [
        name for name in (expand(vintages) if vintages else ()) if name not in basis.vintages
    ]
    used = {"loans": len(basis), "bads": basis.bads, "vintages": basis.vintages}
    level: dict[str, object] = {"bad_rate": card.level.bad_rate, "log_odds_shift": card.level.shift}
    level |= {"basis": used | {"vintages_left_out": left_out}}
    if not as_json:
        span = f" of {describe(basis.vintages)}" * bool(basis.vintages)
        print(
            f"The mean PD is now {card.level.bad_rate:.2%} on {len(basis):,} loans{span}, of "
            f"which {basis.bads:,} are bad."
        )
        if left_out:
            print(f"Left out, for want of loans with a known outcome: {describe(left_out)}.")
        print("These tests are of the model before the move:")
    show_model(model_summary(stored, folder.root.name) | level, as_json)
