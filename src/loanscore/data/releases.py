"""Compares a new delivery with a stored one: another release of it, or something else."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Literal

import polars as pl

from loanscore.conf.data import LabelSettings
from loanscore.data.agency.pairing import NEARLY_ALL
from loanscore.data.agency.parts import stored_loans, stored_performance
from loanscore.data.deliveries import Delivery
from loanscore.data.outcomes import label_columns

Relation = Literal["identical", "later", "earlier", "overlapping", "unrelated"]


@dataclass(frozen=True)
class Located:
    """A delivery, and the lake or scratch folder that it lies in."""

    delivery: Delivery
    root: Path

    @property
    def loans(self) -> pl.LazyFrame:
        return stored_loans(self.delivery, self.root).with_columns(loan_key())


def loan_key() -> pl.Expr:
    """The id in one spelling: early releases wrote F05Q10000001 as F105Q1000001."""
    return pl.col("loan_id").str.replace(r"^([FA])1(\d\dQ\d)(\d{6})$", "${1}${2}0${3}").alias("key")


def relation(new: Located, stored: Located) -> Relation:
    """What `new` is to `stored`. Names alone never make two deliveries the same."""
    one, other = new.delivery, stored.delivery
    if _hashes(one) == _hashes(other):
        return "identical"
    if _hashes(one) > _hashes(other):
        return "later"
    if not _may_share_loans(one, other):
        return "unrelated"
    columns = ("key", "first_age")
    shared = new.loans.select(columns).join(stored.loans.select(columns), on="key").collect()
    if shared.is_empty():
        return "unrelated"
    if one.data_set != other.data_set:
        return "overlapping"
    # A new origination file waits for its performance file: it is not an earlier release.
    if one.cutoff and one.cutoff != other.cutoff:
        is_later = one.cutoff > (other.cutoff or date.min)
        if not is_later:
            shared = shared.rename({"first_age": "first_age_right", "first_age_right": "first_age"})
        if _covers(shared, *((one, other) if is_later else (other, one))):
            return "later" if is_later else "earlier"
    if one.cutoff == other.cutoff and one.merge == other.merge and _same_content(new, stored):
        return "identical"
    return "overlapping"


def count_label_changes(new: Located, old: Located, label: LabelSettings) -> tuple[int, int]:
    """How many labels differ, and how many of those were known both times."""
    before, after = (d.loans.select("key", label_columns(label)[0]) for d in (old, new))
    now, then = pl.col("is_bad_right"), pl.col("is_bad")
    both = before.join(after, on="key", how="left")
    changed, flipped = both.select(a=now.ne_missing(then).sum(), b=(now != then).sum()).collect()
    return changed.item(), flipped.item()


def _covers(shared: pl.DataFrame, later: Delivery, earlier: Delivery) -> bool:
    """Whether the later has nearly all the earlier's loans, with histories from the start."""
    histories = earlier.merge.loans - earlier.merge.loans_without_history
    retold = (shared["first_age"] <= shared["first_age_right"]).sum()
    is_alike = later.period == earlier.period or len(shared) >= NEARLY_ALL * later.merge.loans
    return (
        is_alike
        and len(shared) >= NEARLY_ALL * earlier.merge.loans
        and retold >= NEARLY_ALL * histories
    )


def _may_share_loans(one: Delivery, other: Delivery) -> bool:
    if (one.agency, one.is_synthetic) != (other.agency, other.is_synthetic):
        return False
    # Freddie Mac's ids carry the year.
    first, second = ([part[:4] for part in d.period.split("-")] for d in (one, other))
    return one.agency == "fannie" or (first[0] <= second[-1] and second[0] <= first[-1])


def _same_content(one: Located, other: Located) -> bool:
    """True of a file that was only saved again, whatever the order of its rows."""
    checksum = (pl.struct(pl.all()).hash() % (1 << 32)).sum()
    first, second = (
        [
            table.select(checksum).collect().item()
            for table in (d.loans.drop("loan_id"), stored_performance(d.delivery, d.root))
        ]
        for d in (one, other)
    )
    return first == second


def _hashes(delivery: Delivery) -> set[str]:
    return {source.content_hash for source in delivery.sources}
