"""The command that fits one formula to one table."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loanscore.cli import estimation as e
from loanscore.cli import options as o
from loanscore.cli import states
from loanscore.cli.destinations import safe_output
from loanscore.cli.fit_output import print_fit
from loanscore.cli.links import print_held_out
from loanscore.cli.output import print_json
from loanscore.errors import InputError

if TYPE_CHECKING:
    from loanscore.scorecard.card import Scorecard


def fit(
    context: typer.Context,
    path: e.LoansPath,
    formula: e.Formula = None,
    link: e.Link = None,
    shapes: e.Shapes = None,
    scale: e.Scale = None,
    errors: e.Errors = None,
    draws: e.Draws = None,
    cluster: e.Cluster = None,
    folds: Annotated[
        int | None, typer.Option(metavar="N", help="Add held-out results from this many folds.")
    ] = None,
    days: o.Days = None,
    window: o.Window = None,
    weight: o.Weight = None,
    weight_kind: o.WeightKind = None,
    bad_values: o.BadValues = None,
    population_rate: e.PopulationRate = None,
    correction: e.Correction = None,
    rejects: e.Rejects = None,
    multiplier: e.Multiplier = None,
    fractional: e.Fractional = False,
    recovered: e.Recovered = None,
    owed: e.Owed = None,
    bad_amount: e.BadAmount = None,
    good_amount: e.GoodAmount = None,
    base: states.Base = None,
    class_sizes: states.ClassSizes = None,
    out: Annotated[Path | None, o.out_option("FILE.json", "Save the model, as a new file.")] = None,
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """Fit one formula to a whole table, and print its regression table and marginal effects.

    With --link softmax the target may have several classes, and --correction is offset or weights.
    """
    from loanscore.scorecard import from_tables

    if out:
        safe_output(out, workspace, [path, config, rejects])
    if link == "softmax":
        return states.fit_softmax(
            context, path, workspace, cluster, base, class_sizes, out, as_json
        )
    if base or class_sizes:
        raise InputError("--base and --class-sizes go with --link softmax.")
    settings = o.settings_of(context)
    formula = e.formula_of(settings)
    loans, settings = e.table_or_labelled_loans(context, path, workspace, settings)
    card = from_tables.fit(formula, loans, cluster=cluster, settings=settings)
    effects = card.marginal_effects(
        loans, settings.changed(table={"target": card.target.column})
    ).to_dicts()
    result = _result(card) | {"marginal_effects": {row.pop("effect"): row for row in effects}}
    held_out = None
    if folds:
        held_out = from_tables.compare_links(
            formula, loans, [settings.model.link], folds=folds, cluster=cluster, settings=settings
        )
        result["held_out"] = held_out.links[0].held_out
    if out:
        result["model"] = card.save(out).absolute()
    if as_json:
        return print_json(result)
    print_fit(result, card)
    return print_held_out(held_out) if held_out else None


def _result(card: Scorecard) -> dict[str, Any]:
    from loanscore.models.link_findings import scale_test, shape_estimates

    found, results, graded = card.fit, card.results, card.evaluations["development"]
    intervals, overall = results.conf_int(), results.overall_test()
    return {
        "formula": card.specification.formula,
        "link": card.equation.link.name,
        "errors": found.errors,
        "weight_kind": found.weight_kind,
        "observations": found.observations,
        "rows_dropped": card.specification.rows_dropped,
        "log_likelihood": found.log_likelihood,
        "null_log_likelihood": found.null_log_likelihood,
        "pseudo_r2": results.prsquared,
        "aic": results.aic if found.has_true_likelihood else None,
        "bic": results.bic if found.has_true_likelihood else None,
        "overall_test": overall and {"kind": overall[0], **vars(overall[1])},
        "ks": graded.ks,
        "auc": graded.auc,
        "coefficients": {
            name: {
                "estimate": results.params[name],
                "std_error": results.bse[name],
                "p_value": results.pvalues[name],
                "low": intervals.loc[name, 0],
                "high": intervals.loc[name, 1],
            }
            for name in results.params.index
        },
        "aliased": found.aliased,
        "separated": found.separated,
        "at_bound": found.at_bound,
        "shapes": {
            shape.name: shape.model_dump(exclude={"name"}) for shape in shape_estimates(found)
        },
        "limits": card.equation.link.limits,
        "stalled": found.is_stalled,
        "scale_test": scale_test(found),
        "homoskedastic_log_likelihood": found.homoskedastic_log_likelihood,
        "bootstrap": {"draws": found.bootstrap_draws, "failures": found.bootstrap_failures},
        "reject_inference": card.rejects,
        "prediction_matrices": [vars(matrix) for matrix in graded.matrices],
    }
