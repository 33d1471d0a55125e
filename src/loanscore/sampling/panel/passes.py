"""One pass of sampling: count every stratum's rows, then draw a simple random sample of each.

Rows are numbered across the whole lake, so how it is partitioned changes nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from loanscore.conf.panel import Allocation
from loanscore.errors import InputError
from loanscore.sampling.panel.candidates import Candidates, Rows
from loanscore.sampling.panel.conditions import Condition

Columns = Callable[[Rows, Sequence[str]], pl.DataFrame]
"""Computes the named fields of some rows."""

_BLOCK_ROWS = 500_000
_ELIGIBLE, _DRAWN, _STRATUM = "__eligible", "__drawn", "__stratum"


def allocate(sizes: np.ndarray, wanted: int, allocation: Allocation = "equal") -> np.ndarray:
    """Rows for each stratum. What a small one cannot supply is shared among the rest."""
    if wanted >= sizes.sum():
        return sizes
    # One row each comes first, so that every row has a chance.
    room, left = sizes - 1, wanted - len(sizes)
    shares = np.sqrt(sizes) if allocation == "square_root" else np.ones(len(sizes))
    order = np.argsort(room / shares, kind="stable")
    taken_before = room[order].cumsum() - room[order]
    levels = (left - taken_before) / shares[order][::-1].cumsum()[::-1]
    level = levels[np.argmax(room[order] > levels * shares[order])]
    exact = np.minimum(room, level * shares)
    whole = np.floor(exact + 1e-9).astype(np.int64)
    whole[np.argsort(whole - exact, kind="stable")[: left - whole.sum()]] += 1
    return whole + 1


@dataclass(frozen=True)
class Stratum:
    values: dict[str, str | None]
    eligible: int
    drawn: int
    rate: float


class Pass:
    """Call `survey` on every partition, then `plan`, then `draw` on them in the same order."""

    def __init__(self, name: str, strata: Sequence[str], condition: Condition | None) -> None:
        self._name, self._strata, self._condition = name, list(strata), condition
        self._needed = list(dict.fromkeys([*strata, *(condition.fields if condition else ())]))
        self._table = pl.DataFrame()
        self.candidates = 0

    def survey(self, candidates: Candidates, columns: Columns) -> None:
        self.candidates += candidates.count
        for _, frame in self._blocks(candidates, columns) if self._needed else ():
            counts = frame.group_by(_STRATUM, *self._strata).len(_ELIGIBLE)
            counts = counts.cast({_ELIGIBLE: pl.Int64})
            together = pl.concat([self._table, counts]) if self._table.width else counts
            self._table = together.group_by(_STRATUM, *self._strata).sum()

    @property
    def eligible(self) -> int:
        if not self._needed:
            return self.candidates
        return int(self._table[_ELIGIBLE].sum()) if self._table.width else 0

    def plan(self, wanted: int, allocation: Allocation, rng: np.random.Generator) -> None:
        if not self._needed:
            self._table = pl.DataFrame({_STRATUM: 0, _ELIGIBLE: self.candidates})
        if not self.eligible:
            cause = f"meets {self._condition.text!r}" if self._condition else "is eligible"
            raise InputError(f"No row {cause} in {self._name}.")
        if self._table.height > wanted:
            raise InputError(
                f"{', '.join(self._strata)} make {self._table.height:,} strata, more than the "
                f"{wanted:,} rows of {self._name}. Draw more rows, or choose coarser fields."
            )
        table = self._table.sort(_STRATUM, *self._strata).drop(_STRATUM).with_row_index(_STRATUM)
        sizes = table[_ELIGIBLE].to_numpy()
        counts = allocate(sizes, wanted, allocation)
        self._table, self._rates = table.with_columns(pl.Series(_DRAWN, counts)), counts / sizes
        # Each stratum has a stretch of one line of numbers.
        self._next = sizes.cumsum() - sizes
        self._chosen = np.concatenate(
            [
                first + np.sort(rng.choice(size, count, replace=False, shuffle=False))
                for first, size, count in zip(self._next, sizes, counts, strict=True)
            ]
        )

    @property
    def strata(self) -> list[Stratum]:
        table = self._table.with_columns(pl.col(self._strata).cast(pl.String))
        return [
            Stratum({name: row[name] for name in self._strata}, row[_ELIGIBLE], row[_DRAWN], rate)
            for row, rate in zip(table.to_dicts(), self._rates.tolist(), strict=True)
        ]

    def draw(self, candidates: Candidates, columns: Columns) -> tuple[Rows, np.ndarray]:
        """The partition's share of the sample, and the chance that each of its rows had."""
        if not self._needed:
            numbers = self._advance(np.array([candidates.count]))
            return candidates.rows(numbers), np.full(len(numbers), self._rates[0])
        drawn, rates = [np.empty(0, np.int64)], [np.empty(0)]
        for numbers, frame in self._blocks(candidates, columns):
            if self._strata:
                frame = frame.select(self._strata).join(
                    self._table, on=self._strata, nulls_equal=True, maintain_order="left"
                )
            stratum = frame[_STRATUM].to_numpy().astype(np.min_scalar_type(len(self._rates)))
            counts = np.bincount(stratum, minlength=len(self._rates))
            chosen = np.sort(np.argsort(stratum, kind="stable")[self._advance(counts)])
            drawn.append(numbers[chosen])
            rates.append(self._rates[stratum[chosen]])
        return candidates.rows(np.concatenate(drawn)), np.concatenate(rates)

    def _advance(self, counts: np.ndarray) -> np.ndarray:
        """The chosen ones among the next `counts` rows of each stratum, laid end to end."""
        low = self._chosen.searchsorted(self._next)
        taken = self._chosen.searchsorted(self._next + counts) - low
        places = np.arange(taken.sum()) + np.repeat(low - (taken.cumsum() - taken), taken)
        found = self._chosen[places] + np.repeat(counts.cumsum() - counts - self._next, taken)
        self._next = self._next + counts
        return found

    def _blocks(
        self, candidates: Candidates, columns: Columns
    ) -> Iterator[tuple[np.ndarray, pl.DataFrame]]:
        """The numbers and the strata of the rows that meet the condition."""
        for first in range(0, candidates.count, _BLOCK_ROWS):
            numbers = np.arange(first, min(first + _BLOCK_ROWS, candidates.count))
            frame = columns(candidates.rows(numbers), self._needed).with_columns(
                pl.lit(0).alias(_STRATUM)
            )
            for name in self._strata:
                if frame[name].dtype.is_float():
                    raise InputError(
                        f"{name} is an amount, so nearly every row would be a stratum. Stratify "
                        "on categories, dates or whole numbers."
                    )
            if self._condition:
                meets = self._condition.holds(frame)
                numbers, frame = numbers[meets], frame.filter(meets)
            yield numbers, frame
