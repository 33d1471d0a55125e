"""Loans with their outcomes, weights, vintages and keys beside their own columns."""

import base64
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from loanscore.conf.modelling import TableSettings, WeightKind
from loanscore.models.plain import Plain
from loanscore.models.sample import Sample
from loanscore.sampling.keys import buckets
from loanscore.sampling.vintages import quarters
from loanscore.schemas.canonical import SYNTHETIC_SELLER
from loanscore.schemas.fields import name_key
from loanscore.scorecard.columns import find

OURS = "__"
"""The prefix of the columns that loanscore adds. None of them is ever a variable."""
IS_BAD, WEIGHT, VINTAGE, KEY = "__is_bad", "__weight", "__vintage", "__key"
SAMPLE, GROUP = "__sample", "__group"
CLUSTER, INDETERMINATE = "__cluster", "__is_indeterminate"
LOSS_SHARE, OWED = "__loss_share", "__owed"
"""Of a loan that ended in a sale or write-off."""
STANDS_FOR = "__stands_for"
"""How many loans a row counts as, where goods were sampled to save memory."""
OTHER_LABEL = "__label: "
"""Followed by the name of another definition of bad."""
NO_DATE = "undated"
"""The vintage of a loan whose date is blank."""
SEGMENT_FIELDS = ("channel", "purpose", "occupancy", "state")
DESCRIBING_FIELDS = (*SEGMENT_FIELDS, "seller")
"""Reports use these even if the model does not. The seller tells synthetic loans."""


class Keying(Plain):
    """How a loan is recognised: by its id, or else by the contents of some columns."""

    id_column: str | None = None
    columns: tuple[str, ...] = ()
    typed: tuple[str, ...] = ()
    """Those of them that were not text. The same cell, read as text, would give another key."""
    dates: tuple[str, ...] = ()
    """Those that held dates, which a spreadsheet may hand back as day numbers."""
    repeat_share: float = 0
    """The share of rows that repeat an earlier one, which says how often other loans will."""

    def matches(self, other: Keying) -> bool:
        """Whether both give a loan the same key."""
        if self.id_column or other.id_column:
            return bool(self.id_column and other.id_column)
        return all(
            set(map(name_key, ours)) == set(map(name_key, theirs))
            for ours, theirs in ((self.columns, other.columns), (self.typed, other.typed))
        )


@dataclass(frozen=True)
class Loans:
    frame: pl.DataFrame
    keying: Keying
    weight_kind: WeightKind = "sampling"
    roles: dict[str, str] = field(default_factory=dict)
    """The columns that serve as target, id, date, weight and group."""
    choice: Literal["wesml", "intercept"] | None = None
    """The correction, if goods and bads were sampled apart."""
    rejects: pl.DataFrame | None = None
    """Declined applications, whose outcomes a fit infers. Their weights are per booked loan."""

    def __len__(self) -> int:
        return self.frame.height

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.columns if not name.startswith(OURS)]

    @property
    def keys(self) -> np.ndarray:
        return self.frame[KEY].to_numpy()

    @cached_property
    def vintages(self) -> list[str]:
        return sorted(self.frame[VINTAGE].unique()) if VINTAGE in self.frame else []

    @property
    def bads(self) -> int:
        """For a ratio target, the sum of the bad shares."""
        return round(self.frame[IS_BAD].sum())

    @cached_property
    def stands_for(self) -> np.ndarray:
        return self.frame[STANDS_FOR].to_numpy() if self.is_thinned else np.ones(len(self))

    @property
    def is_thinned(self) -> bool:
        return STANDS_FOR in self.frame

    def count(self, chosen: np.ndarray | slice = slice(None)) -> int:
        """How many loans the rows, or the chosen ones, count as."""
        return round(self.stands_for[chosen].sum())

    @property
    def is_synthetic(self) -> bool:
        """Whether any has one of the simulator's sellers."""
        if not (seller := find("seller", self.columns)):
            return False
        return self.frame[seller].cast(pl.String).str.starts_with(SYNTHETIC_SELLER).any()

    @property
    def is_indeterminate(self) -> np.ndarray:
        return self.frame.get_column(
            INDETERMINATE, default=pl.repeat(False, len(self), eager=True)
        ).to_numpy()

    def determinate(self) -> Loans:
        return self.where(~self.is_indeterminate) if INDETERMINATE in self.frame else self

    def at_population_rate(self, table: TableSettings) -> Loans:
        """Weighted so that their bad rate is the population's, if the settings give that."""
        rate, is_bad = table.population_rate, pl.col(IS_BAD)
        if not isinstance(rate, float):
            return self
        weight = (
            pl.when(is_bad == 1)
            .then(rate / is_bad.mean())
            .otherwise((1 - rate) / (1 - is_bad.mean()))
        )
        return replace(
            self, frame=self.frame.with_columns(weight.alias(WEIGHT)), choice=table.correction
        )

    def where(self, condition: pl.Expr | np.ndarray) -> Loans:
        kept = self.frame.select(
            pl.arg_where(pl.lit(condition) if isinstance(condition, np.ndarray) else condition)
        ).to_series()
        if len(kept) > 1 and kept[-1] - kept[0] + 1 == len(kept):  # a run of rows needs no copy
            return replace(self, frame=self.frame.slice(kept[0], len(kept)))
        return replace(self, frame=self.frame.filter(condition))

    def only(self, sample: str) -> Loans:
        """Those of one of the three samples."""
        return self.where(pl.col(SAMPLE) == sample)

    def all_but(self, sample: str) -> Loans:
        return self.where(pl.col(SAMPLE) != sample)

    def without_columns(self) -> Loans:
        """Only what loanscore added, which is quicker to filter."""
        return replace(self, frame=self.frame.drop(self.columns))

    def labelled(self) -> Loans:
        return self.where(pl.col(IS_BAD).is_not_null())

    def at_most(self, rows: int) -> Loans:
        """A choice that depends only on the loans' keys, for work that does not need them all."""
        if len(self) <= rows:
            return self
        return self.where(self.keys < np.partition(self.keys, rows)[rows])

    def sample(self) -> Sample:
        """The outcomes, which must all be known. Rows of one loan form a cluster."""
        return self._sample

    @cached_property
    def _sample(self) -> Sample:
        frame, cluster, cohort = self.frame, None, None
        if CLUSTER in frame:
            cluster = frame[CLUSTER].to_numpy()
        elif self.keying.id_column and not np.diff(np.sort(self.keys)).all():
            cluster = self.keys
        if VINTAGE in frame:
            numbered = frame[VINTAGE].cast(pl.Enum(self.vintages)).to_physical()
            cohort = numbered.to_numpy().astype(np.intp)
        return Sample(
            is_bad=frame[IS_BAD].cast(pl.Float64).to_numpy(),
            weight=frame[WEIGHT].to_numpy() if WEIGHT in frame else None,
            weight_kind=self.weight_kind,
            cluster=cluster,
            stands_for=self.stands_for if self.is_thinned else None,
            cohort=cohort,
            is_choice_based=self.choice is not None,
            corrects_intercept=self.choice == "intercept",
        )


class FittedLoans(Plain):
    """The hashed keys of the loans that a model was fitted on, and so is never graded on."""

    keying: Keying
    vintages: tuple[str, ...]
    keys: str
    """Little-endian 64-bit integers in base 64."""
    thinned_buckets: tuple[int, ...] = ()
    """If the goods were a sample, the buckets that it stands for."""

    @classmethod
    def of(cls, loans: Loans) -> FittedLoans:
        packed = np.sort(loans.keys).astype("<u8").tobytes()
        return cls(
            keying=loans.keying,
            vintages=tuple(v for v in loans.vintages if v != NO_DATE),
            keys=base64.b64encode(packed).decode(),
            thinned_buckets=tuple(np.unique(buckets(loans.keys)).tolist())
            if loans.is_thinned
            else (),
        )

    def _keys(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.keys), "<u8")

    def _has_keys(self, keys: np.ndarray) -> np.ndarray:
        return pl.Series(keys).is_in(pl.Series(self._keys()).implode()).to_numpy()

    def among(self, keys: np.ndarray, vintages: pl.Series | None = None) -> np.ndarray:
        """Which of these keys, made in the same way, are those of fitted loans.

        Goods that a sample passed over count as fitted, or they would be graded without the bads
        beside them. They are known by their buckets, in the `vintages` that hold a fitted loan.
        """
        found = self._has_keys(keys)
        if self.thinned_buckets:
            is_beside = (
                found.any()
                if vintages is None
                else vintages.is_in(vintages.filter(found).unique().implode())
                .fill_null(False)
                .to_numpy()
            )
            return found | (is_beside & np.isin(buckets(keys), self.thinned_buckets))
        # Rows that are alike no more often than chance would have it are other loans.
        by_chance = 2 * self.keying.repeat_share * len(keys)
        is_chance = found.sum() < min(by_chance + 4 * np.sqrt(by_chance), len(self._keys()))
        return found & ~is_chance

    def in_batch(self, keys: np.ndarray, vintages: pl.Series | None = None) -> np.ndarray:
        """`among`, for some loans of vintages after the model's own, or of any if it has none."""
        may_be_passed_over = self.thinned_buckets and not any(map(quarters, self.vintages))
        by_key = self.keying.id_column and not may_be_passed_over
        return self._has_keys(keys) if by_key else self.among(keys, vintages)

    def holds(self, loans: Loans) -> np.ndarray:
        return self.among(loans.keys, loans.frame.get_column(VINTAGE, default=None))
