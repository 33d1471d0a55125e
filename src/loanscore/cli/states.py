"""The options and the output of `fit --link softmax`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loanscore.cli import estimation as e
from loanscore.cli import options as o
from loanscore.cli.output import figure, print_json, print_table
from loanscore.errors import InputError

if TYPE_CHECKING:
    from loanscore.forecast.states import StateModel

Base = Annotated[
    str | None, typer.Option(metavar="CLASS", help="With softmax: the class to compare with.")
]
ClassSizes = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CLASS=N",
        help="With softmax: the population's counts or shares, as in 0=90,1=8,2=2.",
    ),
]
_KEYS = {
    *("model.link", "model.formula", "model.errors", "table.weight", "table.weight_kind"),
    *("label.days", "label.window_months"),
}


def fit_softmax(
    context: typer.Context,
    path: Path,
    workspace: Path,
    cluster: str | None,
    base: str | None,
    class_sizes: list[str] | None,
    out: Path | None,
    as_json: bool,
) -> None:
    from loanscore.forecast.states import fit_states

    correction = o.overrides(context).pop("table.correction", None)  # its kinds are not a table's
    if unused := [
        *o.overrides(context).keys() - _KEYS,
        *["--folds"] * bool(context.params["folds"]),
    ]:
        raise InputError(f"--link softmax has no use for {min(unused)}.")
    settings = o.settings_of(context)
    formula = e.formula_of(settings)
    rows, settings = e.table_or_labelled_loans(context, path, workspace, settings)
    model = fit_states(
        formula,
        rows,
        base=base,
        errors=settings.model.errors,
        cluster=cluster,
        weight=settings.table.weight,
        weight_kind=settings.table.weight_kind,
        class_sizes=o.numbers_by_name(class_sizes) or None,
        correction=correction,
        settings=settings,
    )
    result = _result(model) | ({"model": model.save(out).absolute()} if out else {})
    return print_json(result) if as_json else _print(result)


def _result(model: StateModel) -> dict[str, Any]:
    """`coefficients` has an entry for each class but the base, and in it one for each term."""
    from loanscore.measures.ranking import Estimate

    fit, coefficients = model.multinomial, {}
    for name, values, errors in zip(fit.classes[1:], fit.coefficients, fit.std_errors, strict=True):
        found = zip(fit.labels, map(Estimate.normal, values, errors, strict=True), strict=True)
        coefficients[name] = {
            term: {"estimate": one.value, "std_error": one.std_error, "p_value": one.p_value}
            | {"low": one.low, "high": one.high}
            for term, one in found
            if term not in fit.aliased
        }
    shown = {"errors", "weight_kind", "observations", "log_likelihood", "null_log_likelihood"}
    return {
        "formula": model.formula,
        "link": "softmax",
        "base": fit.classes[0],
        "rows_dropped": model.rows_dropped,
        **fit.model_dump(include={*shown, "sampling_rates", "aliased", "separated"}),
        "coefficients": coefficients,
    }


def _print(result: dict[str, Any]) -> None:
    weights = f", {result['weight_kind']} weights" if result["weight_kind"] else ""
    print(
        "{formula}\nLink: softmax; base class {base}; {errors} errors{}\n".format(weights, **result)
    )
    print("  Number of obs  = {observations:>14,.0f}".format(**result))
    print("  Log likelihood = {log_likelihood:>14.5f}".format(**result))
    forms = {"estimate": ".7g", "std_error": ".7g", "p_value": ".3f", "low": ".7g", "high": ".7g"}
    print_table(
        ["Class", "Term", "Coefficient", "Std. err.", "P>|z|", "[95% conf.", "interval]"],
        (
            [name * (term == "Intercept"), term, *(figure(found[k], f) for k, f in forms.items())]
            for name, terms in result["coefficients"].items()
            for term, found in terms.items()
        ),
        text_columns=2,
    )
    if result["sampling_rates"]:
        print("The intercepts are the population's: each class's sampling rate was an offset.")
    if result["aliased"]:
        print(f"Left out, as earlier terms already explain them: {', '.join(result['aliased'])}.")
    if result["separated"]:
        names = ", ".join(result["separated"])
        print(f"Separation: {names} has no finite estimate, so the fit has a ridge penalty.")
    if result["rows_dropped"]:
        print(f"{result['rows_dropped']:,} rows with a missing value or no weight were left out.")
