"""Draws a panel in three walks over the lake: count, draw as-of months, draw outcomes and join."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from loanscore.conf.panel import PanelSettings
from loanscore.data.macro import Macro
from loanscore.data.tables import write_table
from loanscore.errors import InputError
from loanscore.sampling.panel.candidates import (
    Candidates,
    Rows,
    as_of_months,
    target_months,
    windows,
)
from loanscore.sampling.panel.choices import FieldChoice, known_at
from loanscore.sampling.panel.conditions import Condition
from loanscore.sampling.panel.fields import (
    SAMPLES,
    LoanFields,
    MonthFields,
    TargetMonthFields,
    WindowFields,
)
from loanscore.sampling.panel.histories import Histories, Portfolio
from loanscore.sampling.panel.passes import Columns, Pass
from loanscore.sampling.panel.summary import MacroJoin, PanelSummary, Step, TargetRate
from loanscore.schemas.macro import LEVELS, SERIES
from loanscore.schemas.panel_fields import panel_fields

_BLOCK_ROWS = 65_536
_COUNTED_TARGETS = (
    "target_status", "target_ended", "target_modified", "target_assisted", "target_short_sale",
    "target_prepaid", "target_defaulted", "target_120_days",
)  # fmt: skip
_CANDIDATES_PER_ROW = 20
"""What pass 1 leaves for each row of a pass 2 that filters or stratifies, unless told otherwise."""


class Panel:
    """A sample that is planned, with every setting checked. Read its `frames` once."""

    def __init__(self, portfolio: Portfolio, macro: Macro, settings: PanelSettings) -> None:
        self._portfolio, self._macro, self._settings = portfolio, macro, settings
        self._choice = FieldChoice("window" if settings.window_months else "month", macro)
        self._fields = WindowFields if settings.window_months else TargetMonthFields
        self.columns = self._choice.written(settings.fields)
        self._first = self._pass(1, settings.as_of_strata, settings.as_of_where)
        self._second = self._pass(2, settings.strata, settings.where)
        self._counts: defaultdict[str, Counter] = defaultdict(Counter)
        self._steps: Counter[str] = Counter()
        first_rng, second_rng = np.random.default_rng(settings.seed).spawn(2)

        for histories in portfolio:
            self._steps["Loan-months in the histories"] += histories.size
            on_books = histories.open_months(histories.first_month, histories.last_month)
            self._steps["On the books, in a known state"] += on_books.size
            self._first.survey(self._as_of_months(histories), self._columns(histories))
        self._refuse_if_uncovered()
        self._first.plan(self._as_of_rows, settings.allocation, first_rng)

        self._drawn: list[Rows] = []
        for histories in portfolio:
            columns = self._columns(histories)
            rows, rates = self._first.draw(self._as_of_months(histories), columns)
            self._drawn.append(replace(rows, pass_1_rate=rates))
            self._second.survey(self._outcomes(histories, self._drawn[-1]), columns)
        self._second.plan(settings.rows, settings.allocation, second_rng)

    def frames(self) -> Iterator[pl.DataFrame]:
        for fields in self._blocks():
            frame = fields.frame(self.columns)
            self._count(fields, frame)
            yield frame

    def _blocks(self) -> Iterator[MonthFields]:
        for histories, drawn in zip(self._portfolio, self._drawn, strict=True):
            outcomes = self._outcomes(histories, drawn)
            rows, rates = self._second.draw(outcomes, self._columns(histories))
            rows, loans = replace(rows, pass_2_rate=rates), LoanFields(histories, self._macro)
            rows_by_loan = np.bincount(histories.loan_at(rows.as_of))
            self._counts["loans"]["drawn"] += int(np.count_nonzero(rows_by_loan))
            for first in range(0, len(rows), _BLOCK_ROWS):
                yield self._fields(loans, rows.taking(slice(first, first + _BLOCK_ROWS)))

    def collect(self) -> pl.DataFrame:
        return pl.concat(self.frames(), rechunk=True)

    def write(self, path: Path) -> PanelSummary:
        write_table(self.frames(), path)
        return self.summary().model_copy(update={"path": path})

    def summary(self) -> PanelSummary:
        """Call it once the frames have been read."""
        first, second = self._first.strata, self._second.strata
        window = self._settings.window_months
        rows = sum(stratum.drawn for stratum in second)
        covered = f"{window} months" if window else "a month"
        steps = dict(self._steps) | {
            f"Followed by {covered} of data": self._first.candidates,
            "Meeting the condition of pass 1": sum(stratum.eligible for stratum in first),
            "Drawn in pass 1": sum(stratum.drawn for stratum in first),
            "Their windows" if window else "Their target months": self._second.candidates,
            "Meeting the condition of pass 2": sum(stratum.eligible for stratum in second),
            "Drawn in pass 2": rows,
        }
        weights = self._counts["weights"]
        total = self._counts["total"]["weight"]
        return PanelSummary(
            settings=self._settings,
            deliveries=[delivery.key for delivery in self._portfolio.deliveries],
            is_synthetic=self._portfolio.is_synthetic,
            rows=rows,
            loans=self._counts["loans"]["drawn"],
            columns=self.columns,
            steps=[Step(name=name, count=count) for name, count in steps.items()],
            pass_1=first,
            pass_2=second,
            rows_by_sample={name: self._counts["sample"][name] for name in SAMPLES},
            targets=[
                TargetRate(target=t, level=v, rows=count, weighted_share=weights[t, v] / total)
                for (t, v), count in sorted(self._counts["targets"].items())
            ],
            macro_sources=self._macro.sources,
            macro_joins=[self._join(series) for series in self._series],
            left_out=self._choice.left_out,
            sampling_notes=list(self._sampling_notes(rows)),
            macro_notes=[*self._macro_notes(), *self._macro.notes],
        )

    def _pass(self, number: int, strata: tuple[str, ...], text: str | None) -> Pass:
        condition = Condition.parse(text) if text else None
        self._choice.check_pass(number, strata, condition.fields if condition else ())
        return Pass(f"pass {number}", list(dict.fromkeys(strata)), condition)

    @property
    def _as_of_rows(self) -> int:
        settings = self._settings
        outcomes_each = 1 if settings.window_months else settings.horizon_months
        spare = _CANDIDATES_PER_ROW // outcomes_each if settings.strata or settings.where else 1
        return settings.as_of_rows or settings.rows * max(spare, 1)

    def _as_of_months(self, histories: Histories) -> Candidates:
        return as_of_months(histories, self._settings.window_months or 1)

    def _outcomes(self, histories: Histories, drawn: Rows) -> Candidates:
        if self._settings.window_months:
            return windows(drawn, self._settings.window_months)
        return target_months(histories, drawn, self._settings.horizon_months)

    def _columns(self, histories: Histories) -> Columns:
        loans = LoanFields(histories, self._macro)
        return lambda rows, names: self._fields(loans, rows).frame(names)

    def _refuse_if_uncovered(self) -> None:
        if self._first.candidates:
            return
        keys = ", ".join(delivery.key for delivery in self._portfolio.deliveries[:4])
        if not self._steps:
            raise InputError(f"No loan of {keys} has a history. Ingest the performance files.")
        raise InputError(
            f"No month of {keys} is followed by {self._settings.window_months or 1} months of "
            "data. Use a shorter window, or older loans."
        )

    @property
    def _series(self) -> list[str]:
        needs = {
            s for name in self.columns if name in panel_fields() for s in panel_fields()[name].needs
        }
        return [name for name in self._macro.grids if name in needs]

    def _count(self, fields: MonthFields, frame: pl.DataFrame) -> None:
        counts, weight = self._counts, frame["weight"].to_numpy()
        counts["sample"].update(dict(frame["sample"].value_counts().rows()))
        counts["total"]["weight"] += weight.sum()
        for name in set(_COUNTED_TARGETS).intersection(frame.columns):
            levels = frame[name].to_numpy()
            rows, sums = np.bincount(levels), np.bincount(levels, weight)
            for level in np.flatnonzero(rows).tolist():
                counts["targets"][name, level] += int(rows[level])
                counts["weights"][name, level] += sums[level]
        for series in self._series:
            found = fields.found(series)
            by_level = np.bincount(found.level, minlength=len(LEVELS)).tolist()
            counts[series].update(dict(zip(LEVELS, by_level, strict=False)))
            counts[series]["incomplete"] += int(np.isnan(sum(found.values)).sum())
            grid = self._macro.grids[series]
            is_carried = grid.is_carried.take(grid.cells(found.row, fields.target_month_number))
            counts[series]["carried"] += int(is_carried.sum())

    def _join(self, series: str) -> MacroJoin:
        counts, (_, *wider) = self._counts[series], self._macro.grids[series].rows
        return MacroJoin(
            series=series,
            rows_by_level={level: counts[level] for level in LEVELS},
            rows_fallen_back=sum(counts[level] for level in wider),
            rows_carried=counts["carried"],
            rows_incomplete=counts["incomplete"],
        )

    def _sampling_notes(self, rows: int) -> Iterator[str]:
        settings = self._settings
        if rows < settings.rows:
            yield f"Only {rows:,} rows were eligible, of the {settings.rows:,} asked for."
        if absent := sum(d.merge.loans_without_history for d in self._portfolio.deliveries):
            yield f"{absent:,} loans have no history, and so no rows."
        if any(known_at(name) == "target" for name in settings.strata):
            yield "The rows are stratified on a target. Use the weights, or correct the fit."
        if settings.where and any(
            known_at(n) == "target" for n in Condition.parse(settings.where).fields
        ):
            yield "The rows are chosen by their outcome, so their rates are not the portfolio's."

    def _macro_notes(self) -> Iterator[str]:
        if self._macro.is_synthetic and not self._portfolio.is_synthetic:
            yield "Some of the macro data is synthetic, and these loans are not."
        for join in map(self._join, self._series):
            if join.rows_incomplete:
                yield (
                    f"{SERIES[join.series].label}: no value at one of the dates of "
                    f"{join.rows_incomplete:,} rows. Their fields are blank there."
                )
