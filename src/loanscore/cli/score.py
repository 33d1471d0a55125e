"""The commands that put a model to work: score and export."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from loanscore.cli import options as o
from loanscore.cli.destinations import is_earlier_export, safe_output, safe_table
from loanscore.cli.output import print_json, print_table
from loanscore.data.collector import collector_paused
from loanscore.errors import InputError


def score(
    context: typer.Context,
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A table, or an agency's origination files.")
    ],
    out: o.Out,
    model: o.Model = None,
    id_column: o.IdColumn = None,
    detail: Annotated[
        bool, typer.Option("--detail", help="Add each variable's points against the average loan.")
    ] = False,
    macro: o.MacroPaths = None,
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """Give every row, in order, a PD, points, reasons and flags."""
    with collector_paused():  # imports are most of the time that one loan takes
        import polars as pl

        from loanscore.data.tables.writing import write_table
        from loanscore.report.formats import plural
        from loanscore.scorecard.card import Scorecard
        from loanscore.scorecard.scoring import Scorer

    settings = o.settings_of(context)
    file = o.model_file(workspace, model)
    safe_table(
        out,
        workspace,
        [*o.existing([path]), file],
        settings,
        lambda has: "pd" in has[:2] and "flags" in has,
    )
    card = Scorecard.load(file)
    totals: Counter[str] = Counter()
    flags: Counter[str] = Counter()

    def counted() -> Iterator[pl.DataFrame]:
        for scores in Scorer(card, settings, detail).score(path):
            totals.update(rows=scores.height, flagged=scores["flags"].count())
            notes = scores["flags"].drop_nulls().str.split("; ").explode()
            flags.update(dict(notes.value_counts().iter_rows()))
            yield scores

    write_table(counted(), out)
    if as_json:
        return print_json(
            {
                "out": out.absolute(),
                "model": file.absolute(),
                **totals,
                "flags": flags,
                "synthetic": card.is_synthetic,
            }
        )
    print(f"Scored {plural(totals['rows'], 'row')} into {out}; {totals['flagged']:,} flagged.")
    if card.is_synthetic:
        print("The model was built on synthetic data.")
    if flags:
        print_table(
            ["Flag", "Rows"], ([flag, f"{count:,}"] for flag, count in flags.most_common(20))
        )
    return None


def export(
    context: typer.Context,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="FILE|DIR", help="A .sql or .xlsx file, or a folder for both."
        ),
    ] = None,
    model: o.Model = None,
    table: Annotated[
        str, typer.Option(metavar="NAME", help="The table that the SQL reads.")
    ] = "loans",
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a model as SQL, and its card and tables as a spreadsheet."""
    from loanscore.report.spreadsheet import write_spreadsheet
    from loanscore.scorecard.assessment import Assessment
    from loanscore.scorecard.card import Scorecard
    from loanscore.scorecard.registry import ModelFolder
    from loanscore.workspace import write_text

    settings, file = o.settings_of(context), o.model_file(workspace, model)
    card, out = Scorecard.load(file), out or workspace / "exports"
    stem = card.id or file.stem
    targets = (
        [out] if out.suffix and not out.is_dir() else [out / f"{stem}.sql", out / f"{stem}.xlsx"]
    )
    written = {}
    for target in (safe_output(target, workspace, [file], is_earlier_export) for target in targets):
        if target.suffix.lower() == ".sql":
            try:
                written["sql"] = write_text(target, card.to_sql(table, settings)).absolute()
            except InputError as error:
                if len(targets) == 1:
                    raise
                logging.getLogger("loanscore").warning("%s", error)
        elif target.suffix.lower() == ".xlsx":
            folder = ModelFolder(file.parent)
            is_stored = file.name == folder.model.name and folder.assessment.exists()
            assessment = Assessment.load(folder.assessment) if is_stored else None
            written["spreadsheet"] = write_spreadsheet(
                card, assessment, settings, target
            ).absolute()
        else:
            raise InputError(f"Cannot export to {target}: its name must end in .sql or .xlsx.")
    if as_json:
        return print_json({"model": file.absolute(), **written})
    return print("\n".join(f"Wrote {path}" for path in written.values()))
