"""The `loanscore` command. Each command imports what it needs, so that --help is quick."""

import os
import sys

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
from loanscore.cli.output import print_json, start_logging
from loanscore.errors import InputError, LoanscoreError

app = typer.Typer(
    help="Mortgage default scorecards from Freddie Mac, Fannie Mae or a lender's own loan files.",
    no_args_is_help=True,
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
    app.command()(command)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # measures/threads.py says why
    start_logging()
    try:
        app()
    except LoanscoreError as error:
        _fail(error)
    except OSError as error:
        _fail(
            InputError(": ".join(map(str, filter(None, [error.filename, error.strerror or error]))))
        )


def _fail(error: LoanscoreError) -> None:
    print(f"Error: {error}", file=sys.stderr)
    if "--json" in sys.argv:
        print_json({"error": str(error), "exit_status": error.exit_status})
    sys.exit(error.exit_status)
