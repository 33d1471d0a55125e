"""Settings for macro data and loan-month panels."""

from typing import Literal

from pydantic import Field

from loanscore.conf.section import Section

Allocation = Literal["equal", "square_root"]


class MacroSettings(Section):
    """House prices, interest rates, unemployment and incomes."""

    paths: tuple[str, ...] = ()
    """The publishers' files, tables of your own, or folders of them."""


class PanelSettings(Section):
    """How loan-months are sampled. Pass 1 draws as-of months, and pass 2 their outcomes."""

    rows: int = Field(100_000, ge=1, le=50_000_000)
    """The rows that pass 2 draws, which is the size of the panel."""
    window_months: int | None = Field(None, ge=1, le=180)
    """Look for events in this many months after the as-of month. If not set, each row has one
    target month.
    """
    horizon_months: int = Field(180, ge=1, le=480)
    """The furthest that a target month may lie from its as-of month."""
    strata: tuple[str, ...] = ()
    """The fields across which pass 2 evens out the rows. A target must stand alone."""
    where: str | None = None
    """A condition for pass 2, as in "months_ahead <= 12"."""
    as_of_rows: int | None = Field(None, ge=1, le=50_000_000)
    """The rows that pass 1 draws. If not set, enough for pass 2 to choose from."""
    as_of_strata: tuple[str, ...] = ()
    """The fields across which pass 1 evens out the rows."""
    as_of_where: str | None = None
    """A condition for pass 1, as in "as_of_months_delinquent == 0 and state in ('CA', 'FL')"."""
    allocation: Allocation = "equal"
    """Strata get equal numbers of rows, or numbers that go with the square root of their size."""
    fields: tuple[str, ...] = ()
    """The fields to write beside ids, weights and targets. All of them if empty."""
    seed: int = Field(0, ge=0)
    """The same seed, settings and loans give the same panel."""
