"""A fitted model as Stata would print it."""

from typing import TYPE_CHECKING, Any

from loanscore.cli.output import figure, print_table

if TYPE_CHECKING:
    from loanscore.scorecard.card import Scorecard
    from loanscore.scorecard.history import RejectFindings


def print_fit(result: dict[str, Any], card: Scorecard) -> None:
    weights = f", {result['weight_kind']} weights" if result["weight_kind"] else ""
    print(f"{result['formula']}\nLink: {result['link']}; {result['errors']} errors{weights}\n")
    facts = {
        "Number of obs": f"{result['observations']:,.0f}",
        "Log likelihood": f"{result['log_likelihood']:.5f}",
    }
    if test := result["overall_test"]:
        facts[f"{test['kind']} chi2({test['degrees']})"] = f"{test['statistic']:.2f}"
        facts["Prob > chi2"] = f"{test['p_value']:.4f}"
    facts |= {"Pseudo R2": f"{result['pseudo_r2']:.4f}", "BIC": figure(result["bic"], ".2f")}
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
    for matrix in result["prediction_matrices"] if card.target.kind == "binary" else ():
        print(
            "PD above {cutoff:.4g} called bad: {bads_caught:,.0f} bads caught, "
            "{missed_defaults:,.0f} missed, {false_alarms:,.0f} false alarms, "
            "{accuracy:.1%} correct".format(**matrix)
        )
    notes = {
        "aliased": "Left out, as earlier terms already explain them: {}.",
        "separated": "Separation: {} has no finite estimate, so the fit has Firth's penalty.",
        "at_bound": "Held by a declared shape, so their tests do not apply: {}.",
    }
    for key, note in notes.items():
        if result[key]:
            print(note.format(", ".join(result[key])))
    if card.level.for_indeterminates:
        print(
            f"The intercept includes {card.level.for_indeterminates:+.4f}, so that the PDs allow "
            "for indeterminate loans."
        )
    _print_link(result)
    if card.rejects:
        _print_rejects(card.rejects)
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


def _print_link(result: dict[str, Any]) -> None:
    if result["shapes"]:
        print_table(
            ["Shape", "Estimate", "Std. err.", "95% interval", "By"],
            (
                [
                    name,
                    f"{shape['value']:.5g}",
                    figure(shape["std_error"], ".4g"),
                    "{:.4g} to {:.4g}".format(*shape["interval"]) if shape["interval"] else "-",
                    "profile likelihood"
                    if shape["is_profiled"]
                    else "Wald" * bool(shape["interval"]),
                ]
                for name, shape in result["shapes"].items()
            ),
        )
    if result["limits"]:
        print(
            f"The fit ended on {' and '.join(result['limits'])}. The other errors are conditional "
            "on that."
        )
    if result["stalled"]:
        print(
            "The search stalled short of its tolerance, as it can at a sharp peak. The best "
            "point found is shown."
        )
    if test := result["scale_test"]:
        print(
            f"Test of a constant scale: chi2({test.degrees}) = {test.statistic:.2f}, p = "
            f"{test.p_value:.4f}"
        )
    if result["bootstrap"]["draws"]:
        print("Bootstrap: {draws} draws, of which {failures} failed.".format(**result["bootstrap"]))


def _print_rejects(found: RejectFindings) -> None:
    print(
        f"\n{found.rejects:,} rejects were parcelled at {found.odds:g} times the odds of like "
        "booked loans."
    )
    print_table(
        ["PD up to", "Accepts", "Rejects", "Accepted", "Known bad rate", "Inferred bad rate"],
        (
            [
                f"{b.highest_pd:.2%}",
                f"{b.accepts:,.0f}",
                f"{b.rejects:,.0f}",
                *(
                    figure(rate, ".1%")
                    for rate in (b.acceptance_rate, b.known_bad_rate, b.inferred_bad_rate)
                ),
            ]
            for b in found.bands
        ),
    )
    print_table(
        ["Multiplier", "Rejects bad", "All bad", "Swapped", "Bad rate in", "Bad rate out"],
        (
            [
                f"{m.odds:g}",
                *(
                    figure(rate, ".2%")
                    for rate in (
                        m.reject_bad_rate,
                        m.bad_rate,
                        m.swapped_in.share,
                        m.swapped_in.bad_rate,
                        m.swapped_out.bad_rate,
                    )
                ),
            ]
            for m in found.multipliers
        ),
    )
    if found.rejects_look_safer:
        print(
            "Warning: the rejects look safer than the booked loans. Check the file and its columns."
        )
