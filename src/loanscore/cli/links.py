"""The command that compares links on the same terms."""

from typing import TYPE_CHECKING, Annotated

import typer

from loanscore.cli import estimation as e
from loanscore.cli import options as o
from loanscore.cli.output import figure, print_json, print_table

if TYPE_CHECKING:
    from loanscore.scorecard.link_comparison import LinkComparison


def links(
    context: typer.Context,
    path: e.LoansPath,
    formula: e.Formula = None,
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--links", metavar="LINK,...", help="As in logit,probit,egb2. All if not given."
        ),
    ] = None,
    folds: Annotated[int, typer.Option(metavar="N", help="Folds for the held-out figures.")] = 10,
    scale: e.Scale = None,
    cluster: e.Cluster = None,
    days: o.Days = None,
    window: o.Window = None,
    weight: o.Weight = None,
    weight_kind: o.WeightKind = None,
    bad_values: o.BadValues = None,
    population_rate: e.PopulationRate = None,
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """Compare links on one formula: likelihoods, nested tests and held-out results."""
    from loanscore.scorecard.from_tables import compare_links

    settings = o.settings_of(context)
    formula = e.formula_of(settings)
    loans, settings = e.table_or_labelled_loans(context, path, workspace, settings)
    chosen = o.listed(names) or None
    found = compare_links(formula, loans, chosen, folds=folds, cluster=cluster, settings=settings)
    return print_json(found.model_dump()) if as_json else _print(found)


def _print(found: LinkComparison) -> None:
    print_table(
        ["Link", "Shapes", "Log-likelihood", "BIC"],
        (
            [
                link.link,
                "; ".join(
                    filter(
                        None,
                        [
                            ", ".join(f"{k} = {v:.3g}" for k, v in link.shapes.items()),
                            *link.limits,
                            "stalled" * link.is_stalled,
                        ],
                    )
                ),
                f"{link.log_likelihood:.3f}",
                figure(link.bic if found.has_true_likelihood else None, ".2f"),
            ]
            for link in found.links
        ),
        text_columns=2,
    )
    print_held_out(found)
    if found.tests:
        print_table(
            ["Simpler", "Against", "Test", "Chi2", "Restrictions", "On a bound", "p"],
            (
                [
                    t.simpler,
                    t.richer,
                    t.kind,
                    f"{t.statistic:.2f}",
                    str(t.restrictions),
                    str(t.on_bounds),
                    f"{t.p_value:.4f}",
                ]
                for t in found.tests
            ),
            text_columns=3,
        )
        print(
            "With one restriction on a bound, p is from a mixture of chi-squares; with two it is "
            "conservative."
        )
    for name, reason in found.refused.items():
        print(f"{name} was not fitted. {reason}")
    first = found.links[0].link
    if found.preferred == first:
        print(f"No link beats {first} significantly on held-out log-loss.")
    else:
        print(f"{found.preferred} beats {first} significantly on held-out log-loss.")


def print_held_out(found: LinkComparison) -> None:
    print(f"Held out in {found.folds} folds of {found.held_out_loans:,} rows:")
    print_table(
        [
            "Link",
            "Log-loss",
            "Change",
            "Std. err.",
            "KS",
            "AUC",
            "Correct",
            "Tail PD",
            "Tail bad rate",
        ],
        (
            [
                link.link,
                *(
                    f"{value:.5f}"
                    for value in (
                        held.log_loss,
                        held.log_loss_change.value,
                        held.log_loss_change.std_error,
                    )
                ),
                *(figure(value) for value in (held.ks, held.auc)),
                *(
                    f"{value:.1%}"
                    for value in (held.accuracy, held.tail.mean_pd, held.tail.bad_rate)
                ),
            ]
            if (held := link.held_out)
            else [link.link, "a fold failed"]
            for link in found.links
        ),
    )
