"""The failures that a user can mend. The command line prints them without a traceback."""


class LoanscoreError(Exception):
    """A failure whose message names the cause and what to do."""

    exit_status = 1


class InputError(LoanscoreError, ValueError):
    """A file, table, formula or setting cannot be used."""

    exit_status = 2


class GateError(LoanscoreError):
    """A quality gate stopped the run."""

    exit_status = 3
