"""Commands on loan files: simulate, ingest and label."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from loanscore.cli import options as o
from loanscore.cli.destinations import safe_table
from loanscore.cli.output import print_json, print_table
from loanscore.errors import InputError

if TYPE_CHECKING:
    from loanscore.conf.settings import Settings
    from loanscore.workspace import Workspace


def simulate(
    context: typer.Context,
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where to write. No file is replaced.")
    ],
    vintages: Annotated[
        str, typer.Option(metavar="VINTAGES", help="As in 2005 or 2003..2008Q2.")
    ] = "2003..2008",
    loans: Annotated[int, typer.Option(metavar="N", help="Loans in each vintage.")] = 2500,
    layout: Annotated[
        str,
        typer.Option(
            metavar="LAYOUT", help="freddie, fannie, or an older one such as freddie-2019."
        ),
    ] = "freddie",
    cutoff: Annotated[
        str, typer.Option(metavar="YYYY-MM", help="The last month of performance.")
    ] = "2013-03",
    packing: Annotated[
        Literal["zip", "gzip", "text"], typer.Option(help="How the files are packed.")
    ] = "zip",
    seed: Annotated[int, typer.Option(metavar="N", help="The same seed gives the same loans.")] = 0,
    macro: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write their economy here, as macro data.")
    ] = None,
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """Write synthetic files in the agencies' layouts."""
    from loanscore.data import simulator
    from loanscore.data.simulator.macro import simulate_macro
    from loanscore.sampling.vintages import expand

    o.settings_of(context)
    if macro and macro.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} is for agency files alone. Give --macro a folder beside it.")
    paths = simulator.simulate(
        folder,
        vintages=expand(vintages),
        loans_per_vintage=loans,
        layout=layout,
        cutoff=cutoff,
        seed=seed,
        packing=packing,
    )
    economy = macro and simulate_macro(macro, cutoff).absolute()
    if as_json:
        print_json(
            {"folder": folder.absolute(), "files": [p.absolute() for p in paths], "synthetic": True}
            | {"macro": economy}
        )
    else:
        print(f"Wrote {len(paths)} synthetic files to {folder}" + f", and {economy}" * bool(macro))


def ingest(
    context: typer.Context,
    paths: Annotated[list[Path], typer.Argument(metavar="PATH", help="Files, folders or zips.")],
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """Check agency files, or the files of your own book, and store them as Parquet."""
    from loanscore.data.agency.recognition import UnknownLayoutError
    from loanscore.flows.runtime import prefect_runtime
    from loanscore.workspace import Workspace

    settings, paths = o.settings_of(context), o.existing(paths)
    with prefect_runtime(Workspace(workspace)):
        from loanscore.flows.ingest import ingest_flow

        try:
            result = ingest_flow(paths, workspace, settings)
        except UnknownLayoutError as error:
            raise InputError(
                f"{error} A table of your own, with one row a loan, goes straight to "
                "`loanscore build --target`. Monthly extracts need the [book] settings."
            ) from error
    if as_json:
        return print_json(result.model_dump())
    counts = ("rows_in", "rows_kept", "rows_quarantined", "labels_changed")
    return print_table(
        ["Delivery", "Action", "Rows in", "Kept", "Quarantined", "Labels changed"],
        (
            [d.key, d.action, *(f"{getattr(d, name):,}" for name in counts)]
            for d in result.deliveries
        ),
        text_columns=2,
    )


def label(
    context: typer.Context,
    out: o.Out,
    paths: o.Paths = None,
    days: o.Days = None,
    window: o.Window = None,
    vintages: o.Vintages = None,
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """Write one row a loan: its origination fields, and is_bad (blank if unknown)."""
    import polars as pl

    from loanscore.data.labels import label_loans
    from loanscore.data.tables.writing import write_table
    from loanscore.sampling.vintages import describe, expand
    from loanscore.workspace import Workspace

    settings, paths, stored = o.settings_of(context), o.existing(paths), Workspace(workspace)
    safe_table(out, workspace, paths, settings, _are_labels)
    o.loan_paths(paths, workspace)
    loans = label_loans(
        stored, settings.label, ingested_keys(paths, stored, settings), settings.pooling
    )
    if settings.sample.vintages:
        wanted = expand(settings.sample.vintages)
        held = sorted(loans.select("vintage").unique().drop_nulls().collect()["vintage"])
        if not set(wanted) & set(held):
            raise InputError(
                f"No loan is of the vintages {settings.sample.vintages}. The loans are of "
                f"{describe(held)}."
            )
        loans = loans.filter(pl.col("vintage").is_in(wanted))
    write_table(loans.collect_batches(), out)
    is_bad = pl.col("is_bad")
    counts = loans.select(
        loans=pl.len(),
        bads=(is_bad == 1).sum(),
        goods=(is_bad == 0).sum(),
        unknown=is_bad.null_count(),
    )
    found = counts.collect().row(0, named=True)
    if as_json:
        print_json({"out": out.absolute(), **found})
    else:
        print(
            "Wrote {loans:,} loans to {}: {bads:,} bad, {goods:,} good, {unknown:,} unknown".format(
                out, **found
            )
        )


def _are_labels(columns: list[str]) -> bool:
    return columns[:2] == ["loan_id", "vintage"] and "agency" in columns and columns[-1] == "is_bad"


def ingested_keys(paths: list[Path], workspace: Workspace, settings: Settings) -> list[str] | None:
    """For commands that are not flows: the deliveries in `paths`, or None for the whole lake."""
    from loanscore.data import ingest as lake
    from loanscore.data.progress import reading_progress

    if not paths:
        return None
    with reading_progress() as progress:
        result = lake.ingest(paths, workspace, settings.gates, settings.label, progress, settings)
    for warning in result.warnings:
        logging.getLogger("loanscore").warning("%s", warning)
    return result.delivery_keys
