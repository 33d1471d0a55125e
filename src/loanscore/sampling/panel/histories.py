"""The lake's histories, a partition of whole loans at a time.

A partition lays its loans end to end, with a position for every month from a loan's first to its
last, reported or not. So "k months later" is "k positions on", and nothing is sorted or joined.
States come from the spells that ingest stored. The monthly rows are read only for the amounts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from loanscore.conf.data import PoolingSettings
from loanscore.data.agency.parts import stored_files, stored_performance
from loanscore.data.deliveries import Delivery
from loanscore.data.labels import scan_loans
from loanscore.data.lake import choose_deliveries
from loanscore.data.macro.months import number_of
from loanscore.data.outcomes import month_number
from loanscore.errors import InputError
from loanscore.schemas.canonical import CREDIT_EVENT_CODES, PAYOFF_CODE
from loanscore.workspace import Workspace

PARTITION_MONTHS = 3_000_000
UNKNOWN = -1
MOST_MONTHS_DELINQUENT = 12
PREPAID, DEFAULTED, REMOVED = 13, 14, 15
"""The states after 0 to 12 months delinquent. A repurchase or reperforming sale is a removal."""

_AMOUNTS = ("months_delinquent", "balance_usd", "current_rate_pct")
_EXIT_STATES = {PAYOFF_CODE: PREPAID} | dict.fromkeys(CREDIT_EVENT_CODES, DEFAULTED)


class Histories:
    """`loans` has a row a loan, and `spells` are in the order of the stored monthly rows."""

    def __init__(
        self, loans: pl.DataFrame, spells: pl.DataFrame, terms: pl.LazyFrame, monthly: pl.LazyFrame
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
        self._spell_starts = start[self._order]
        self._spell_ends = np.minimum(start + spells["months"].to_numpy(), self.ends[loan])[
            self._order
        ]

    def numbers(self, name: str) -> np.ndarray:
        return self.loans[name].to_numpy()

    def loan_at(self, positions: np.ndarray) -> np.ndarray:
        return self.ends.searchsorted(positions, "right")

    def spread(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """Whether each position lies between its loan's month in `first` and that in `last`."""
        low = np.clip(self.starts + first - self.first_month, self.starts, self.ends)
        high = np.clip(self.starts + last - self.first_month + 1, low, self.ends)
        return _filled(self.size, low, high, np.True_, np.False_)

    @cached_property
    def behind(self) -> np.ndarray:
        """Months delinquent at every position, exact up to 5. `UNKNOWN` where none is reported."""
        states = self._spells["behind"].to_numpy()[self._order]
        return _filled(self.size, self._spell_starts, self._spell_ends, states, np.int8(UNKNOWN))

    @cached_property
    def exits(self) -> np.ndarray:
        return self.ends[self.numbers("exit_state") > 0] - 1

    @cached_property
    def is_open(self) -> np.ndarray:
        """On the books at the end of the month, in a known state."""
        is_open = self.behind != UNKNOWN
        is_open[self.exits] = False
        return is_open

    @cached_property
    def outcomes(self) -> np.ndarray:
        """The positions with a known state, an exit being one."""
        is_known = self.behind != UNKNOWN
        is_known[self.exits] = True
        return np.flatnonzero(is_known)

    @cached_property
    def terms(self) -> pl.DataFrame:
        """Every stored column of the loans."""
        terms = _rows_of(self._terms, self.numbers("row"))
        if terms["msa"].count():
            return terms
        # Fannie Mae's old layout gives the metro area only in the monthly rows.
        first_spells = self._spells.filter(pl.col("loan").is_first_distinct()).sort("loan")
        return terms.update(_rows_of(self._monthly.select("msa"), first_spells["row"].to_numpy()))

    def reported(self, positions: np.ndarray) -> pl.DataFrame:
        """What the files say of these months, which must have been reported."""
        place = self._spell_starts.searchsorted(positions, "right") - 1
        spells = self._spells.select("row", "is_taken", "is_on_plan", "sale_proceeds_usd")
        spells = spells[self._order[place]]
        rows = spells["row"].to_numpy() + positions - self._spell_starts[place]
        return spells.hstack(self._amounts[rows - self._spells["row"][0]])

    @cached_property
    def _amounts(self) -> pl.DataFrame:
        rows = self._spells["row"]
        length = rows[-1] + self._spells["months"][-1] - rows[0]
        return self._monthly.select(_AMOUNTS).slice(rows[0], length).collect().rechunk()


@dataclass(frozen=True)
class Portfolio:
    """The deliveries to sample from. Each walk over them gives the same partitions."""

    workspace: Workspace
    deliveries: list[Delivery]
    pooling: PoolingSettings | None = None
    partition_months: int = PARTITION_MONTHS

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        keys: Sequence[str] | None = None,
        pooling: PoolingSettings | None = None,
    ) -> "Portfolio":
        scan_loans(workspace, keys, pooling)  # refuses what may not be pooled
        deliveries = sorted(choose_deliveries(workspace, keys), key=lambda delivery: delivery.key)
        return cls(workspace, deliveries, pooling)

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
        for delivery in self.deliveries:
            terms = self._terms(delivery)
            loans, spells = _timelines(terms), _spells(delivery, self.workspace)
            spells = spells.join(
                loans.select("loan_id", loan="row"), on="loan_id", maintain_order="left"
            ).drop("loan_id")
            # In the order of the monthly rows, so that a partition reads one stretch of them.
            in_order = spells.select(row=pl.col("loan").unique(maintain_order=True))
            loans = in_order.join(loans, on="row", maintain_order="left")
            if loans.is_empty():
                continue
            rank = np.zeros(loans["row"].to_numpy().max() + 1, np.intp)
            rank[loans["row"]] = np.arange(loans.height)
            owner = rank[spells["loan"]]
            months = (loans["last_month"] - loans["first_month"] + 1).to_numpy().cumsum()
            _, firsts = np.unique(months // self.partition_months, return_index=True)
            monthly = stored_performance(delivery, self.workspace.lake)
            for first, end in zip(firsts, [*firsts[1:], loans.height], strict=True):
                own = spells.with_columns(loan=owner - first).filter(
                    (owner >= first) & (owner < end)
                )
                yield Histories(loans[int(first) : int(end)], own, terms, monthly)

    def _terms(self, delivery: Delivery) -> pl.LazyFrame:
        """Only deliveries that share loans with this one can take any from it."""
        linked = [
            other.key
            for other in self.deliveries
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


def _rows_of(table: pl.LazyFrame, rows: np.ndarray) -> pl.DataFrame:
    first = int(rows.min())
    return table.slice(first, int(rows.max()) - first + 1).collect()[rows - first]


def _filled(
    size: int,
    starts: np.ndarray,
    ends: np.ndarray,
    inside: np.ndarray | np.generic,
    outside: np.generic,
) -> np.ndarray:
    """`inside` over each stretch, and `outside` between them. The stretches ascend."""
    edges = np.concatenate([[0], np.column_stack([starts, ends]).ravel(), [size]])
    values = np.full(len(edges) - 1, outside)
    values[1::2] = inside
    return np.repeat(values, np.diff(edges))
