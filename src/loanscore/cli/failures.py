"""However a command fails, the user gets one line, an exit status, and with --json one object."""

import signal
import sys
import traceback
from threading import Timer
from typing import NoReturn

import typer

from loanscore.cli.output import print_json
from loanscore.cli.slips import command_first, usage_fault
from loanscore.errors import InputError, LoanscoreError, is_disk_full

INTERRUPTED = 130


def run(app: typer.Typer) -> None:
    sys.unraisablehook = _repeat_lost_interrupt
    try:
        status = app(command_first(sys.argv[1:]), prog_name="loanscore", standalone_mode=False)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except SystemExit:
        raise
    except BaseException as error:  # a panic in Polars is no Exception
        _fail(*_explained(error))
    if status == INTERRUPTED:
        _fail("Interrupted. Run the command again to finish it.", INTERRUPTED)


def _repeat_lost_interrupt(lost: sys.UnraisableHookArgs) -> None:
    """Python discards an interrupt that lands in a finalizer, and `serve` would then never stop."""
    if lost.exc_type is not KeyboardInterrupt:
        sys.__unraisablehook__(lost)
        return
    # A background job ignores SIGINT, so there it came from the SIGTERM that `serve` handles.
    stop = signal.SIGINT if callable(signal.getsignal(signal.SIGINT)) else signal.SIGTERM
    again = Timer(0.05, signal.raise_signal, [stop])  # raised in this hook, it would be lost too
    again.daemon = True
    again.start()


def _explained(error: BaseException) -> tuple[str, int]:
    if is_disk_full(error):
        return (
            "The disk is full. Nothing stored is harmed: make room, and run the command again.",
            1,
        )
    if isinstance(error, LoanscoreError):
        return str(error), error.exit_status
    if isinstance(error, typer.TyperException):
        return usage_fault(error), error.exit_code
    if isinstance(error, OSError):
        place = f"Cannot use {error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}.", InputError.exit_status
    if isinstance(error, MemoryError):
        return "There is not enough memory. Choose fewer vintages or rows.", 1
    traceback.print_exception(error)
    return f"loanscore failed unexpectedly, with {type(error).__name__}: {error}", 1


def _fail(message: str, status: int) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    if "--json" in sys.argv:
        print_json({"error": message, "exit_status": status})
    sys.exit(status)
