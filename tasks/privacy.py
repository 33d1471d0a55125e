"""Keep errors' messages from Prefect, which would store them. Any may quote a borrower's cell.

Inside a run an error is swapped for a stand-in, and outside it is swapped back.
"""

from collections.abc import Callable
from functools import wraps

from polars.exceptions import PanicException

from loanscore.data.gates import StoppedDeliveryError
from loanscore.errors import InputError, is_disk_full


class RunError(Exception):
    """What Prefect sees of a failure."""

    error: BaseException


def recordable(error: BaseException) -> str:
    """Only a message that is known to hold no value is passed on."""
    if isinstance(error, StoppedDeliveryError):
        return str(error)
    if is_disk_full(error):
        return "The disk is full."
    kind = "A file, option or setting cannot be used"
    return (
        f"{kind if isinstance(error, InputError) else type(error).__name__}. The message may quote "
        "a borrower's data, so it went only to the terminal of the command, or of `serve`."
    )


def withholding[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """For the function that Prefect runs."""

    @wraps(function)
    def withheld(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except (Exception, PanicException) as error:
            stand_in = RunError(recordable(error))
            stand_in.error = error
        # Raised out here it has no context to print. The frames show code, and no values.
        raise stand_in.with_traceback(stand_in.error.__traceback__)

    return withheld


def restoring[**P, R](run: Callable[P, R]) -> Callable[P, R]:
    """For the call of a flow or a task, whose caller gets the error itself."""

    @wraps(run, updated=())
    def restored(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return run(*args, **kwargs)
        except RunError as stand_in:
            error = stand_in.error
        raise error

    return restored
