"""Options on how a model is estimated, which several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loanscore.cli import options as o
from loanscore.errors import InputError

if TYPE_CHECKING:
    from loanscore.conf.settings import Settings


def _column(help: str) -> Any:
    return typer.Option(metavar="COLUMN", help=help)


Formula = Annotated[str, typer.Option(help='As in "is_bad ~ fico + spline(ltv_pct) + C(purpose)".')]
Link = Annotated[
    str | None,
    typer.Option(help="logit (the default), probit, cloglog, egb2, sgt or another that they nest."),
]
Shapes = Annotated[
    list[str] | None,
    typer.Option("--shape", metavar="NAME=VALUE", help="Fix a shape of the link, as in p=0.5."),
]
Scale = Annotated[
    str | None, typer.Option(help='Terms of a heteroskedastic scale, as in "units + C(channel)".')
]
Errors = Annotated[
    str | None, typer.Option(help="hessian, expected, opg, sandwich, cluster or bootstrap.")
]
Draws = Annotated[int | None, typer.Option(help="For bootstrap errors (200).")]
Cluster = Annotated[str | None, _column("Rows that are not independent share a value.")]
PopulationRate = Annotated[
    str | None,
    typer.Option(
        metavar="RATE", help="The population's bad rate, if goods and bads were sampled apart."
    ),
]
Correction = Annotated[
    str | None,
    typer.Option(
        help="For that: wesml (the default) or intercept. With softmax: offset or weights."
    ),
]
Rejects = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Declined applications, for reject inference.")
]
Multiplier = Annotated[
    float | None, typer.Option(help="Their odds of bad, over those of like booked loans (2).")
]
Fractional = Annotated[
    bool, typer.Option("--fractional", help="The target is a share from 0 to 1.")
]
Recovered = Annotated[str | None, _column("With --owed: model the share of it that is lost.")]
Owed = Annotated[str | None, _column("The amount owed.")]
BadAmount = Annotated[
    str | None, _column("With --good-amount: model their ratio, as of loss to premium.")
]
GoodAmount = Annotated[str | None, _column("The premium, or the revenue.")]


def shapes_given(shapes: list[str] | None) -> dict[str, float] | None:
    pairs = [part.partition("=") for given in shapes or () for part in given.split(",")]
    try:
        return {name.strip(): float(value) for name, _, value in pairs} or None
    except ValueError as error:
        raise InputError("Write a shape as NAME=VALUE, as in --shape p=0.5.") from error


def table_or_labelled_loans(
    path: Path, workspace: Path, settings: "Settings"
) -> tuple[Any, "Settings"]:
    """A lender's table as its path, or agency files as their labelled loans."""
    from loanscore.cli.data import ingested_keys
    from loanscore.data.labels import label_loans
    from loanscore.workspace import Workspace

    paths, stored = o.existing([path]), Workspace(workspace)
    if table := o.lenders_table(paths, settings):
        return table, settings
    loans = label_loans(
        stored, settings.label, ingested_keys(paths, stored, settings), settings.pooling
    )
    is_weighted = settings.pooling.sample_weights and not settings.table.weight
    return loans.collect(), settings.changed(table={"weight": "weight" if is_weighted else None})
