"""The commands that draw a loan-month panel, and assess a model on one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from loanscore.cli import options as o
from loanscore.cli.output import figure, print_json, print_table

Fields = list[str] | None
Seed = Annotated[int | None, typer.Option(help="The same seed gives the same sample (0).")]
Slices = Annotated[
    Fields, typer.Option("--by", metavar="FIELD", help="Repeat the assessment for its levels.")
]


def listed(given: Iterable[str] | None) -> list[str] | None:
    """An option may be repeated, or hold several names with commas between them."""
    return [
        name.strip() for text in given or () for name in text.split(",") if name.strip()
    ] or None


def panel(
    out: o.Out,
    paths: o.Paths = None,
    rows: Annotated[int | None, typer.Option(help="The size of the panel (100,000).")] = None,
    window: Annotated[
        int | None, typer.Option(help="Look for events over this many months, not in one month.")
    ] = None,
    horizon: Annotated[
        int | None, typer.Option(help="The furthest target month, without a window (180).")
    ] = None,
    strata: Annotated[
        Fields, typer.Option(metavar="FIELD", help="Even out the panel across these fields.")
    ] = None,
    where: Annotated[
        str | None, typer.Option(help='A condition for pass 2, as in "months_ahead <= 12".')
    ] = None,
    as_of_rows: Annotated[int | None, typer.Option(help="The size of pass 1.")] = None,
    as_of_strata: Annotated[
        Fields, typer.Option(metavar="FIELD", help="Even out pass 1 across these fields.")
    ] = None,
    as_of_where: Annotated[
        str | None, typer.Option(help='A condition for pass 1, as in "fico < 700".')
    ] = None,
    fields: Annotated[
        Fields,
        typer.Option(metavar="FIELD", help="Write only these, with ids, weights and targets."),
    ] = None,
    macro: o.MacroPaths = None,
    seed: Seed = None,
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """Sample loan-months, with what each loan did next and the economy around it."""
    from loanscore.conf.settings import load_settings
    from loanscore.flows.runtime import prefect_runtime
    from loanscore.workspace import Workspace

    settings = load_settings(config).changed(
        macro=o.macro_paths(macro),
        panel={"rows": rows, "window_months": window, "horizon_months": horizon, "seed": seed}
        | {"strata": listed(strata), "where": where, "fields": listed(fields)}
        | {"as_of_rows": as_of_rows, "as_of_strata": listed(as_of_strata)}
        | {"as_of_where": as_of_where},
    )
    paths = o.existing(paths)
    o.safe_output(out, workspace, [*paths, config, *map(Path, settings.macro.paths)])
    with prefect_runtime(Workspace(workspace)):
        from loanscore.flows.panel import panel_flow

        result = panel_flow(paths, workspace, settings, out)
    if as_json:
        return print_json(result)
    print_table(
        ["Step" + " (synthetic)" * result["synthetic"], "Rows"],
        ([step["name"], f"{step['count']:,}"] for step in result["steps"]),
    )
    for join in result["macro_joins"]:
        if join["rows_fallen_back"]:
            print("{series}: {rows_fallen_back:,} rows fell back to a wider area.".format(**join))
    if result["left_out"]:
        print(f"Left out: {', '.join(result['left_out'])}.")
    print(f"Panel:  {out} ({result['rows']:,} rows, {len(result['columns'])} columns)")
    return print(f"Report: {result['report']}")


def assess(
    path: Annotated[Path, typer.Argument(metavar="PANEL", help="A file that `panel` wrote.")],
    model: o.Model = None,
    classes: Annotated[
        Fields, typer.Option(metavar="CLASS", help="A state model's classes to pool as the event.")
    ] = None,
    segments: Annotated[
        Fields, typer.Option(metavar="FIELD", help="Compare fitted and observed across these.")
    ] = None,
    slices: Slices = None,
    workspace: o.WorkspaceDir = o.DEFAULT_WORKSPACE,
    config: o.Config = None,
    as_json: o.AsJson = False,
) -> None:
    """Plot a scorecard or a state model against a panel's assessment set."""
    from loanscore.conf.settings import load_settings
    from loanscore.report.panel import assessment_report
    from loanscore.scorecard.panel_assessment import assess_on_panel
    from loanscore.scorecard.registry import model_path
    from loanscore.workspace import Workspace, write_text

    stored = Workspace(workspace)
    path, file = o.existing([path, model_path(stored, model)])
    chosen = (listed(names) or [] for names in (classes, segments, slices))
    found = assess_on_panel(path, file, *chosen, settings=load_settings(config))
    page = stored.panels.absolute() / f"{path.name}-{file.parent.name}-{file.stem}.html"
    write_text(
        page,
        assessment_report(found.assessments, path.name, found.is_synthetic, found.may_be_in_sample),
    )
    outcomes: list[dict[str, Any]] = [
        {"outcome": part.name, "rows": part.whole.rows, "fitted": part.whole.fitted}
        | {"observed": part.whole.observed.value, "ks": part.ks, "auc": part.auc}
        for whole in found.assessments
        for part in (whole, *whole.slices)
    ]
    if as_json:
        return print_json({"report": page, "synthetic": found.is_synthetic, "outcomes": outcomes})
    forms = {"rows": ",", "fitted": ".3%", "observed": ".3%", "ks": ".3f", "auc": ".3f"}
    print_table(
        [
            "Outcome" + " (synthetic)" * found.is_synthetic,
            "Rows",
            "Fitted",
            "Observed",
            "KS",
            "AUC",
        ],
        (
            [row["outcome"], *(figure(row[key], form) for key, form in forms.items())]
            for row in outcomes
        ),
    )
    return print(f"Report: {page}")
