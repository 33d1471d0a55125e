"""Options on how a model is estimated, which several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from loanscore.cli import options as o
from loanscore.errors import InputError

if TYPE_CHECKING:
    from loanscore.conf.settings import Settings

LoansPath = Annotated[Path, typer.Argument(metavar="PATH", help="A table, or agency files.")]
Formula = Annotated[
    str | None,
    o.setting(
        "model.formula",
        "FORMULA",
        'Your own terms, as in "is_bad ~ fico + spline(ltv_pct) + C(purpose)".',
    ),
]
Link = Annotated[
    str | None,
    o.setting(
        "model.link",
        "LINK",
        "logit (the default), probit, cloglog, egb2, sgt or one that they nest.",
    ),
]
Shapes = Annotated[
    list[str] | None,
    o.setting(
        "model.shape",
        "NAME=NUMBER",
        "Fix a shape of the link, as in p=0.5.",
        "--shape",
        parse=o.numbers_by_name,
    ),
]
Scale = Annotated[
    str | None,
    o.setting(
        "model.scale_formula", "TERMS", 'A heteroskedastic scale, as in "units + C(channel)".'
    ),
]
Errors = Annotated[
    str | None,
    o.setting(
        "model.errors",
        "KIND",
        "Standard errors: hessian, expected, opg, sandwich, cluster or bootstrap.",
    ),
]
Draws = Annotated[
    int | None, o.setting("model.bootstrap_draws", "N", "Refits for bootstrap errors (200).")
]
Cluster = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Rows that are not independent share a value.")
]
PopulationRate = Annotated[
    str | None,
    o.setting(
        "table.population_rate",
        "RATE",
        "The population's bad rate, if goods and bads were sampled apart.",
    ),
]
Correction = Annotated[
    str | None,
    o.setting(
        "table.correction",
        "KIND",
        "How to allow for such sampling: wesml (the default) or intercept.",
    ),
]
Rejects = Annotated[
    Path | None,
    o.setting(
        "rejects.file",
        "FILE",
        "Declined applications, for reject inference.",
        parse=lambda path: o.existing([path]) and str(path),
    ),
]
Multiplier = Annotated[
    float | None,
    o.setting(
        "rejects.multiplier", "X", "The rejects' odds of bad, over those of like booked loans (2)."
    ),
]
Fractional = Annotated[
    bool, o.setting("table.fractional", None, "The target is a share from 0 to 1.", "--fractional")
]
Recovered = Annotated[
    str | None, o.column("recovered", "With --owed: model the share of it that is lost.")
]
Owed = Annotated[str | None, o.column("owed", "With --recovered: the amount owed.")]
BadAmount = Annotated[
    str | None,
    o.column("bad_amount", "With --good-amount: model their ratio, as of loss to premium."),
]
GoodAmount = Annotated[
    str | None, o.column("good_amount", "With --bad-amount: the premium, or the revenue.")
]


def formula_of(settings: Settings) -> str:
    if not settings.model.formula:
        raise InputError('Give the terms with --formula, as in "is_bad ~ fico + ltv_pct".')
    return settings.model.formula


def table_or_labelled_loans(
    context: typer.Context, path: Path, workspace: Path, settings: Settings
) -> tuple[Any, Settings]:
    """A lender's table as its path, or agency files as their labelled loans."""
    from loanscore.cli.data import ingested_keys
    from loanscore.data.labels import label_loans
    from loanscore.workspace import Workspace

    paths, stored = o.existing([path]), Workspace(workspace)
    if table := o.lenders_table(paths, settings):
        o.refuse_idle_options(context, table)
        return table, settings
    loans = label_loans(
        stored, settings.label, ingested_keys(paths, stored, settings), settings.pooling
    )
    is_weighted = settings.pooling.sample_weights and not settings.table.weight
    return loans.collect(), settings.changed(table={"weight": "weight" if is_weighted else None})
