"""The `loanscore` command. Each command imports what it needs, so that --help is quick."""

import gc
import os
from typing import Annotated

import typer

from loanscore.cli import (
    build,
    data,
    fit,
    forecast,
    links,
    models,
    monitor,
    panel,
    score,
    serve,
    start,
)
from loanscore.cli.failures import run
from loanscore.cli.output import start_logging

app = typer.Typer(
    help="Mortgage default scorecards from Freddie Mac, Fannie Mae or a lender's own loan files.",
    epilog="Start with `loanscore demo`. `loanscore COMMAND --help` explains each command.",
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    start.demo,
    start.init,
    data.simulate,
    data.ingest,
    data.label,
    build.build,
    build.validate,
    monitor.monitor,
    serve.serve,
    score.score,
    fit.fit,
    links.links,
    panel.panel,
    panel.assess,
    forecast.forecast,
    models.models,
    models.promote,
    models.recalibrate,
    score.export,
):
    app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"loanscore {version('loanscore')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # measures/threads.py says why
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or every package is searched for one
    start_logging()
    try:
        run(app)
    finally:
        gc.freeze()  # or the exit would search every imported library for garbage
