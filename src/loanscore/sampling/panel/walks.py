"""What each of a panel's three walks does with one partition, here or on a cluster's worker."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from loanscore.conf.panel import PanelSettings
from loanscore.data.macro import Macro
from loanscore.sampling.panel.candidates import (
    Candidates,
    Rows,
    as_of_months,
    target_months,
    windows,
)
from loanscore.sampling.panel.choices import FieldChoice
from loanscore.sampling.panel.conditions import Condition
from loanscore.sampling.panel.fields import LoanFields, MonthFields, TargetMonthFields, WindowFields
from loanscore.sampling.panel.histories import Histories, Partition
from loanscore.sampling.panel.passes import Columns, Pass, Share, Survey
from loanscore.schemas.macro import LEVELS
from loanscore.schemas.panel_fields import panel_fields

PIECE_ROWS = 250_000
"""A larger share of a partition is joined in pieces, which bounds memory."""
_BLOCK_ROWS = 65_536
_COUNTED_TARGETS = (
    "target_status", "target_ended", "target_modified", "target_assisted", "target_short_sale",
    "target_prepaid", "target_defaulted", "target_120_days",
)  # fmt: skip

Counts = defaultdict[str, Counter]


class Piece(NamedTuple):
    partition: Partition
    as_of_rows: Rows
    share: Share
    first: int
    """Where it starts among the rows of the share."""


class Walks:
    def __init__(self, macro: Macro, settings: PanelSettings) -> None:
        self._macro, self._settings = macro, settings
        self._fields = WindowFields if settings.window_months else TargetMonthFields
        self.choice = FieldChoice("window" if settings.window_months else "month", macro)
        self.columns = self.choice.written(settings.fields)
        self.first = self._pass(1, settings.as_of_strata, settings.as_of_where)
        self.second = self._pass(2, settings.strata, settings.where)
        known = panel_fields()
        needs = {series for name in self.columns if name in known for series in known[name].needs}
        self.series = [name for name in macro.grids if name in needs]

    def count(self, partition: Partition) -> tuple[Survey, Counts]:
        histories = partition()
        on_books = histories.open_months(histories.first_month, histories.last_month)
        steps = {
            "Loan-months in the histories": histories.size,
            "On the books, in a known state": on_books.size,
        }
        columns = self._columns(LoanFields(histories, self._macro))
        survey = self.first.survey(self._as_of_months(histories), columns)
        return survey, defaultdict(Counter, steps=Counter(steps))

    def draw(self, item: tuple[Partition, Share]) -> tuple[Rows, Survey]:
        """The as-of months, and the survey of their outcomes."""
        partition, share = item
        histories = partition()
        columns = self._columns(LoanFields(histories, self._macro))
        rows, rates = self.first.draw(share, self._as_of_months(histories), columns)
        rows = replace(rows, pass_1_rate=rates)
        return rows, self.second.survey(self._outcomes(histories, rows), columns)

    def join(self, piece: Piece) -> tuple[list[pl.DataFrame], Counts]:
        histories = piece.partition()
        loans, outcomes = (
            LoanFields(histories, self._macro),
            self._outcomes(histories, piece.as_of_rows),
        )
        rows, rates = self.second.draw(piece.share, outcomes, self._columns(loans))
        frames: list[pl.DataFrame] = []
        counts: Counts = defaultdict(Counter)
        if not piece.first:
            rows_by_loan = np.bincount(histories.loan_at(rows.as_of))
            counts["loans"]["drawn"] = int(np.count_nonzero(rows_by_loan))
        rows = replace(rows, pass_2_rate=rates).taking(slice(piece.first, piece.first + PIECE_ROWS))
        for first in range(0, len(rows), _BLOCK_ROWS):
            fields = self._fields(loans, rows.taking(slice(first, first + _BLOCK_ROWS)))
            frames.append(fields.frame(self.columns))
            self._count(fields, frames[-1], counts)
        return frames, counts

    def _pass(self, number: int, strata: tuple[str, ...], text: str | None) -> Pass:
        condition = Condition.parse(text) if text else None
        self.choice.check_pass(number, strata, condition.fields if condition else ())
        return Pass(f"pass {number}", list(dict.fromkeys(strata)), condition)

    def _as_of_months(self, histories: Histories) -> Candidates:
        return as_of_months(histories, self._settings.window_months or 1)

    def _outcomes(self, histories: Histories, drawn: Rows) -> Candidates:
        if self._settings.window_months:
            return windows(drawn, self._settings.window_months)
        return target_months(histories, drawn, self._settings.horizon_months)

    def _columns(self, loans: LoanFields) -> Columns:
        return lambda rows, names: self._fields(loans, rows).frame(names)

    def _count(self, fields: MonthFields, frame: pl.DataFrame, counts: Counts) -> None:
        weight = frame["weight"].to_numpy()
        counts["sample"].update(dict(frame["sample"].value_counts().rows()))
        counts["total"]["weight"] += weight.sum()
        for name in set(_COUNTED_TARGETS).intersection(frame.columns):
            levels = frame[name].to_numpy()
            rows, sums = np.bincount(levels), np.bincount(levels, weight)
            for level in np.flatnonzero(rows).tolist():
                counts["targets"][name, level] += int(rows[level])
                counts["weights"][name, level] += sums[level]  # type: ignore[assignment]
        for series in self.series:
            found = fields.found(series)
            by_level = np.bincount(found.level, minlength=len(LEVELS)).tolist()
            counts[series].update(dict(zip(LEVELS, by_level, strict=False)))
            counts[series]["incomplete"] += int(np.isnan(sum(found.values)).sum())
            grid = self._macro.grids[series]
            is_carried = grid.is_carried.take(grid.cells(found.row, fields.target_month_number))
            counts[series]["carried"] += int(is_carried.sum())
