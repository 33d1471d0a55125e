"""The rows that each pass may draw from a partition: counted and numbered, but never listed."""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np

from loanscore.sampling.panel.histories import Histories


@dataclass(frozen=True)
class Rows:
    as_of: np.ndarray
    """Positions in a partition."""
    months_ahead: np.ndarray
    pass_1_rate: np.ndarray
    pass_2_rate: np.ndarray

    @classmethod
    def at(cls, as_of: np.ndarray) -> Rows:
        return cls(as_of, np.zeros_like(as_of), np.ones(len(as_of)), np.ones(len(as_of)))

    def __len__(self) -> int:
        return len(self.as_of)

    def taking(self, chosen: np.ndarray | slice, months_ahead: np.ndarray | None = None) -> Rows:
        taken = {field.name: getattr(self, field.name)[chosen] for field in fields(self)}
        return Rows(**taken | ({} if months_ahead is None else {"months_ahead": months_ahead}))


@dataclass(frozen=True)
class Candidates:
    count: int
    rows: Callable[[np.ndarray], Rows]
    """The rows with these numbers, from zero."""


def as_of_months(histories: Histories, months_covered: int, only: int | None = None) -> Candidates:
    """The months in which a loan is on the books, and after which its fate is known for so long.

    `only` keeps one calendar month.
    """
    first, last = histories.first_month, histories.numbers("known_until") - months_covered
    if only is not None:
        first, last = np.maximum(first, only), np.minimum(last, only)
    months = histories.open_months(first, last)
    return Candidates(months.size, lambda numbers: Rows.at(months.numbered(numbers)))


def target_months(histories: Histories, drawn: Rows, horizon: int) -> Candidates:
    """Each drawn as-of month with each later month of its loan in which the state is known."""
    outcomes = histories.outcomes
    end = np.minimum(drawn.as_of + horizon + 1, histories.ends[histories.loan_at(drawn.as_of)])
    first = outcomes.count_before(drawn.as_of + 1)
    counts = outcomes.count_before(end) - first
    through = counts.cumsum()

    def rows(numbers: np.ndarray) -> Rows:
        owner = through.searchsorted(numbers, "right")
        target = outcomes.numbered(numbers + (first + counts - through)[owner])
        return drawn.taking(owner, target - drawn.as_of[owner])

    return Candidates(int(counts.sum()), rows)


def windows(drawn: Rows, months: int) -> Candidates:
    return Candidates(
        len(drawn), lambda numbers: drawn.taking(numbers, np.full_like(numbers, months))
    )
