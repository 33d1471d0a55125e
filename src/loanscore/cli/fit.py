"""The command that fits one formula to one table."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loanscore.cli import options as o
from loanscore.cli.output import figure, print_json, print_table
from loanscore.errors import InputError

if TYPE_CHECKING:
    from loanscore.scorecard.card import Scorecard


def fit(
    path: Annotated[Path, typer.Argument(help="A table, or agency files.")],
    formula: Annotated[
        str, typer.Option(help='As in "is_bad ~ fico + spline(ltv_pct) + C(purpose)".')
    ],
    link: Annotated[str, typer.Option(help="The link.")] = "logit",
    errors: Annotated[
        str | None, typer.Option(help="hessian, expected, opg, sandwich or cluster.")
    ] = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Rows that are not independent share a value."),
    ] = None,
    weight: o.Weight = None,
    weight_kind: o.WeightKind = None,
    bad_values: o.BadValues = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE.json", help="Save the model.")
    ] = None,
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """Fit one model to a whole table, and print its regression table and marginal effects."""
    from loanscore.cli.data import ingested_keys
    from loanscore.conf.settings import load_settings
    from loanscore.data.labels import label_loans
    from loanscore.scorecard import building
    from loanscore.workspace import Workspace

    settings = load_settings(config).changed(table={"bad_values": bad_values or None})
    paths, stored = o.existing([path]), Workspace(workspace)
    if out and o.safe_output(out, workspace, [path, config]).exists():
        raise InputError(f"{out} exists, and a model is never overwritten. Choose another name.")
    loans: Any = o.lenders_table(paths)
    if loans is None:
        keys = ingested_keys(paths, stored, settings)
        loans = label_loans(stored, settings.label, keys, settings.pooling).collect()
        weight = weight or ("weight" if settings.pooling.sample_weights else None)
    card = building.fit(
        formula,
        loans,
        link=link,
        errors=errors,  # type: ignore[arg-type]
        cluster=cluster,
        weight=weight,
        weight_kind=weight_kind,
        settings=settings,
    )
    result = _result(card) | {
        "marginal_effects": {
            row.pop("effect"): row for row in card.marginal_effects(loans, settings).to_dicts()
        }
    }
    if out:
        result["model"] = card.save(out).absolute()
    return print_json(result) if as_json else _print(result)


def _result(card: "Scorecard") -> dict[str, Any]:
    found, results, graded = card.fit, card.results, card.evaluations["development"]
    intervals, overall = results.conf_int(), results.overall_test()
    return {
        "formula": card.specification.formula,
        "link": card.equation.link,
        "errors": found.errors,
        "weight_kind": found.weight_kind,
        "observations": found.observations,
        "rows_dropped": card.specification.rows_dropped,
        "log_likelihood": found.log_likelihood,
        "null_log_likelihood": found.null_log_likelihood,
        "pseudo_r2": results.prsquared,
        "aic": results.aic,
        "bic": results.bic,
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
        "prediction_matrices": [vars(matrix) for matrix in graded.matrices],
    }


def _print(result: dict[str, Any]) -> None:
    weights = f", {result['weight_kind']} weights" if result["weight_kind"] else ""
    print(f"{result['formula']}\nLink: {result['link']}; {result['errors']} errors{weights}\n")
    facts = {
        "Number of obs": f"{result['observations']:,.0f}",
        "Log likelihood": f"{result['log_likelihood']:.5f}",
    }
    if test := result["overall_test"]:
        facts[f"{test['kind']} chi2({test['degrees']})"] = f"{test['statistic']:.2f}"
        facts["Prob > chi2"] = f"{test['p_value']:.4f}"
    facts |= {"Pseudo R2": f"{result['pseudo_r2']:.4f}", "BIC": f"{result['bic']:.2f}"}
    facts |= {
        "KS (in sample)": figure(result["ks"], ".4f"),
        "AUC (in sample)": figure(result["auc"], ".4f"),
    }
    print("\n".join(f"  {name:<16} = {value:>14}" for name, value in facts.items()))
    for heading, key in (
        (["Term", "Coefficient"], "coefficients"),
        (["Average marginal effect", "dPD/dx"], "marginal_effects"),
    ):
        print_table(
            [*heading, "Std. err.", "z", "P>|z|", "[95% conf.", "interval]"],
            (_row(name, **found) for name, found in result[key].items()),
        )
    for matrix in result["prediction_matrices"]:
        print(
            "PD above {cutoff:.4g} called bad: {bads_caught:,.0f} bads caught, "
            "{missed_defaults:,.0f} "
            "missed, {false_alarms:,.0f} false alarms, {accuracy:.1%} correct".format(**matrix)
        )
    notes = {
        "aliased": "Left out, as earlier terms already explain them: {}.",
        "separated": "Separation: {} has no finite estimate, so the fit has Firth's penalty.",
        "at_bound": "Held by a declared shape, so their tests do not apply: {}.",
    }
    for key, note in notes.items():
        if result[key]:
            print(note.format(", ".join(result[key])))
    if result["rows_dropped"]:
        print(f"{result['rows_dropped']:,} rows with a missing value were left out.")


def _row(
    name: str, estimate: float, std_error: float, p_value: float, low: float, high: float
) -> list[str]:
    z = figure(estimate / std_error if std_error else None, ".2f")
    return [
        name,
        f"{estimate:.7g}",
        f"{std_error:.7g}",
        z,
        f"{p_value:.3f}",
        f"{low:.7g}",
        f"{high:.7g}",
    ]
