"""The lake's histories, a partition of whole loans at a time.

A partition lays its loans end to end, with a position for every month from a loan's first to its
last, reported or not. So "k months later" is "k positions on", and nothing is sorted or joined.
States come from the spells that ingest stored. The monthly rows are read only for the amounts.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise

import numpy as np
import polars as pl

from loanscore.conf.data import PoolingSettings
from loanscore.data.agency.parts import MonthlyRows, stored_files
from loanscore.data.deliveries import Delivery
from loanscore.data.labels import scan_loans
from loanscore.data.lake import choose_deliveries
from loanscore.data.macro.months import number_of
from loanscore.data.outcomes import month_number
from loanscore.errors import InputError
from loanscore.parallel import ahead
from loanscore.sampling.panel.stretches import Stretches
from loanscore.schemas.canonical import CREDIT_EVENT_CODES, PAYOFF_CODE
from loanscore.workspace import Workspace

PARTITION_MONTHS = 4_000_000
UNKNOWN = -1
MOST_MONTHS_DELINQUENT = 12
PREPAID, DEFAULTED, REMOVED = 13, 14, 15
"""The states after 0 to 12 months delinquent. A repurchase or reperforming sale is a removal."""

_KEPT_LOANS = 1_000_000
"""The spells of up to so many loans stay in memory between walks."""
_AMOUNTS = ("months_delinquent", "balance_usd", "current_rate_pct")
_EXIT_STATES = {PAYOFF_CODE: PREPAID} | dict.fromkeys(CREDIT_EVENT_CODES, DEFAULTED)


class Histories:
    """`loans` has a row a loan, and `spells` are in the order of the stored monthly rows."""

    def __init__(
        self, loans: pl.DataFrame, spells: pl.DataFrame, terms: pl.LazyFrame, monthly: MonthlyRows
    ) -> None:
        self.loans, self._spells, self._terms, self._monthly = loans, spells, terms, monthly
        self.first_month, self.last_month = self.numbers("first_month"), self.numbers("last_month")
        lengths = self.last_month - self.first_month + 1
        self.ends = lengths.cumsum()
        self.starts, self.size = self.ends - lengths, int(self.ends[-1])

        loan = spells["loan"].to_numpy()
        start = self.starts[loan] + spells["first_month"].to_numpy() - self.first_month[loan]
        kept = np.flatnonzero(start < self.ends[loan])  # some loans are reported after their exit
        self._order = kept[np.argsort(start[kept], kind="stable")]
        self._spell_loans, self._spell_starts = loan[self._order], start[self._order]
        ends = self._spell_starts + spells["months"].to_numpy()[self._order]
        self._spell_ends = np.minimum(ends, self.ends[self._spell_loans])
        self._spell_states = spells["behind"].to_numpy()[self._order]

    def numbers(self, name: str) -> np.ndarray:
        return self.loans[name].to_numpy()

    def loan_at(self, positions: np.ndarray) -> np.ndarray:
        return self.ends.searchsorted(positions, "right")

    def open_months(self, first: np.ndarray, last: np.ndarray) -> Stretches:
        """Where a loan is on the books in a known state, from its month in `first` to `last`."""
        month_zero = self.starts - self.first_month
        last = np.minimum(last, self.last_month - (self.numbers("exit_state") > 0))
        starts = np.maximum(self._spell_starts, (month_zero + first)[self._spell_loans])
        ends = np.minimum(self._spell_ends, (month_zero + last + 1)[self._spell_loans])
        return Stretches(starts, np.where(self._spell_states == UNKNOWN, starts, ends))

    @cached_property
    def outcomes(self) -> Stretches:
        """The positions with a known state, an exit being one."""
        is_last = self._spell_ends == self.ends[self._spell_loans]
        is_exit = is_last & (self.numbers("exit_state") > 0)[self._spell_loans]
        is_known = is_exit | (self._spell_states != UNKNOWN)
        return Stretches(self._spell_starts[is_known], self._spell_ends[is_known])

    @cached_property
    def behind(self) -> np.ndarray:
        """Months delinquent at every position, exact up to 5. `UNKNOWN` where none is reported."""
        edges = np.column_stack([self._spell_starts, self._spell_ends]).ravel()
        states = np.full(len(edges) + 1, UNKNOWN, np.int8)
        states[1::2] = self._spell_states
        return np.repeat(states, np.diff(edges, prepend=0, append=self.size))

    @cached_property
    def months_current(self) -> Stretches:
        return self.months_in(0, 0)

    def months_in(self, least: int, most: int) -> Stretches:
        """The positions that are from `least` to `most` months delinquent, neither above 6."""
        states = self._spell_states.clip(max=6)
        chosen = (states >= least) & (states <= most)
        return Stretches(self._spell_starts[chosen], self._spell_ends[chosen])

    @cached_property
    def terms(self) -> pl.DataFrame:
        """The loans' origination fields, exit codes and losses."""
        rows, stored = self.numbers("row"), self._terms.drop(pl.selectors.contains("_age"))
        first = int(rows.min())
        terms = stored.slice(first, int(rows.max()) - first + 1).collect()[rows - first]
        if terms["msa"].count():
            return terms
        # Fannie Mae's old layout gives the metro area only in the monthly rows.
        first_spells = self._spells.filter(pl.col("loan").is_first_distinct()).sort("loan")
        return terms.update(self._read(["msa"])[first_spells["row"] - self._spells["row"][0]])

    def reported(self, positions: np.ndarray) -> pl.DataFrame:
        """What the files say of these months, which must have been reported."""
        place = self._spell_starts.searchsorted(positions, "right") - 1
        spells = self._spells.select("row", "is_taken", "is_on_plan", "sale_proceeds_usd")
        spells = spells[self._order[place]]
        rows = spells["row"].to_numpy() + positions - self._spell_starts[place]
        return spells.hstack(self._amounts[rows - self._spells["row"][0]])

    @cached_property
    def _amounts(self) -> pl.DataFrame:
        return self._read(_AMOUNTS)

    def _read(self, columns: Sequence[str]) -> pl.DataFrame:
        """The monthly rows from the first of the spells to the last."""
        rows = self._spells["row"]
        return self._monthly.read(columns, rows[0], rows[-1] + self._spells["months"][-1])


Partition = Callable[[], Histories]
"""Small enough to keep or to send to a worker, as the monthly rows are read where it is called."""


@dataclass(frozen=True)
class Portfolio:
    """The deliveries to sample from. Each walk over them gives the same partitions."""

    workspace: Workspace
    arrivals: list[Delivery]
    """In order of arrival, which settles who tells a shared loan."""
    pooling: PoolingSettings | None = None
    partition_months: int = PARTITION_MONTHS
    _kept: dict[str, list[Partition]] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        keys: Sequence[str] | None = None,
        pooling: PoolingSettings | None = None,
    ) -> Portfolio:
        chosen = choose_deliveries(workspace, keys)
        scan_loans(workspace, chosen, pooling)  # refuses what may not be pooled
        return cls(workspace, chosen, pooling)

    @cached_property
    def deliveries(self) -> list[Delivery]:
        return sorted(self.arrivals, key=lambda delivery: delivery.key)

    @property
    def is_synthetic(self) -> bool:
        return self.deliveries[0].is_synthetic

    @property
    def last_month(self) -> int:
        cutoffs = [delivery.cutoff for delivery in self.deliveries if delivery.cutoff]
        if not cutoffs:
            raise InputError(f"{self.workspace.root} holds no histories. Ingest performance files.")
        return number_of(max(cutoffs))

    @cached_property
    def first_month(self) -> int:
        timelines = pl.concat(
            _timelines(self._terms(d)).select("first_month").min() for d in self.deliveries
        )
        return timelines.min().item() or self.last_month

    def __iter__(self) -> Iterator[Histories]:
        return (partition() for partition in self.partitions())

    @property
    def is_small(self) -> bool:
        """Whether its partitions are kept, once they have been laid out."""
        return sum(delivery.merge.loans for delivery in self.deliveries) <= _KEPT_LOANS

    def partitions(self) -> Iterator[Partition]:
        laid_out = ahead(
            lambda d: self._kept.get(d.key) or list(self._lay_out(d)),
            self.deliveries,
            workers=2,
            lead=1,
        )
        for delivery, partitions in zip(self.deliveries, laid_out, strict=True):
            if self.is_small:
                self._kept[delivery.key] = partitions
            yield from partitions

    def _lay_out(self, delivery: Delivery) -> Iterator[Partition]:
        terms = self._terms(delivery)
        loans, spells = _timelines(terms), _spells(delivery, self.workspace)
        if loans.is_empty():
            return
        rows = loans.select("loan_id", loan="row")
        spells = spells.join(rows, on="loan_id", maintain_order="left").drop("loan_id")
        # In the order of the monthly rows, so that a partition reads one stretch of them.
        in_order = spells.select(row=pl.col("loan").unique(maintain_order=True))
        loans = in_order.join(loans, on="row", maintain_order="left")
        rank = np.zeros(loans["row"].to_numpy().max() + 1, np.intp)
        rank[loans["row"]] = np.arange(loans.height)
        owner = rank[spells["loan"]]
        months = (loans["last_month"] - loans["first_month"] + 1).to_numpy().cumsum()
        firsts = np.unique(months // self.partition_months, return_index=True)[1].tolist()
        monthly = MonthlyRows(delivery, self.workspace.lake)
        spells = spells.with_columns(loan=owner)
        for first, end in pairwise([*firsts, loans.height]):
            own = spells.filter(pl.col("loan").is_between(first, end - 1))
            own = own.with_columns(pl.col("loan") - first)
            yield partial(Histories, loans[first:end], own, terms, monthly)

    def _terms(self, delivery: Delivery) -> pl.LazyFrame:
        """Only deliveries that share loans with this one can take any from it."""
        linked = [
            other
            for other in self.arrivals
            if other is delivery
            or other.key in delivery.shares_loans_with
            or delivery.key in other.shares_loans_with
        ]
        loans = scan_loans(self.workspace, linked, self.pooling)
        return loans.filter(delivery=delivery.key) if len(linked) > 1 else loans


def _timelines(terms: pl.LazyFrame) -> pl.DataFrame:
    """The months and the ending of each loan that has a history. `row` is its place in `terms`."""
    age_zero = month_number(pl.col("first_payment_month")).cast(pl.Int64) - 1
    exit_age, code = pl.col("exit_age"), pl.col("exit_code")
    return (
        terms.with_row_index("row")
        .filter(pl.col("first_age").is_not_null())
        .select(
            "loan_id",
            "weight",
            row=pl.col("row").cast(pl.Int64),
            age_zero=age_zero,
            first_month=age_zero + pl.col("first_age"),
            last_month=age_zero + pl.coalesce(exit_age, "last_age"),
            # What became of a loan that ended is known for as long as the files run.
            known_until=age_zero
            + pl.when(exit_age.is_null())
            .then("last_known_age")
            .otherwise("cutoff_age")
            .fill_null(-999),
            cutoff=age_zero + pl.col("cutoff_age"),
            modified_month=(age_zero + pl.col("modification_age")).fill_null(
                np.iinfo(np.int32).max
            ),
            exit_state=pl.when(code.is_null())
            .then(0)
            .otherwise(code.replace_strict(_EXIT_STATES, default=REMOVED))
            .cast(pl.Int8),
        )
        .collect()
    )


def _spells(delivery: Delivery, workspace: Workspace) -> pl.DataFrame:
    """Spells are stored in the order of the rows that they cover. `row` is each one's first."""
    months, is_taken = pl.col("months").cast(pl.Int64), pl.col("is_property_taken").fill_null(False)
    behind = pl.col("months_delinquent").clip(0, MOST_MONTHS_DELINQUENT).fill_null(UNKNOWN)
    return (
        pl.concat(file.scan("spells") for file in stored_files(delivery, workspace.lake))
        .select(
            "loan_id",
            "sale_proceeds_usd",
            months,
            first_month=month_number(pl.col("first_month")).cast(pl.Int64),
            behind=pl.when(is_taken).then(MOST_MONTHS_DELINQUENT).otherwise(behind).cast(pl.Int8),
            is_taken=is_taken,
            is_on_plan=pl.col("assistance_plan").is_not_null() | pl.col("disaster").is_not_null(),
        )
        .collect()
        .with_columns(row=pl.col("months").cum_sum() - pl.col("months"))
    )
