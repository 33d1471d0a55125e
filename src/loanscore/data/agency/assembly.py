"""Makes a delivery of a pair of files: one row a loan, with its outcomes, and the record."""

import uuid
from collections import Counter
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import TypedDict

import polars as pl

from loanscore.data.agency.conversion import count_implausible
from loanscore.data.agency.decoding import IMPLAUSIBLE
from loanscore.data.agency.duplicates import remove_duplicates
from loanscore.data.agency.histories import summarise_histories
from loanscore.data.agency.naming import data_set_by_content, data_set_in_name, file_period
from loanscore.data.agency.pairing import Pair
from loanscore.data.agency.parts import LOANS_FILE
from loanscore.data.deliveries import Delivery, MergeChecks, SourceFile
from loanscore.data.outcomes import month_number
from loanscore.data.tables.writing import sink_frames
from loanscore.errors import InputError
from loanscore.schemas.canonical import SYNTHETIC_SELLER, schema
from loanscore.schemas.layout import Agency, layouts

LOANS_IN_MEMORY = 125_000


def assemble_delivery(pair: Pair, scratch: Path) -> tuple[Delivery, list[str]]:
    """The delivery gets a folder of its own under `scratch`, with links to all its parts.

    Returns it with its warnings.
    """
    folder = scratch / uuid.uuid4().hex
    files = [file.linked_into(folder) for file in pair.files]
    remove_duplicates(files)
    records = [file.record for file in files]
    agency = records[0].agency
    spells = pl.concat(file.scan("spells") for file in files)
    cutoff: date | None = spells.select(pl.max("month")).collect().item()
    originations = pl.concat(file.scan("origination") for file in files)
    frames = _loans_with_outcomes(originations, spells, agency, cutoff)
    sink_frames(next(frames), frames, folder / LOANS_FILE, compression="lz4")

    histories = spells.select(pl.col("loan_id").n_unique()).collect().item()
    stored = pl.scan_parquet(folder / LOANS_FILE, glob=False)
    loans = stored.select(
        "vintage", "seller", "amortization", "interest_only", "months_observed"
    ).collect()
    is_synthetic = synthetic_by_seller(loans["seller"], records[0].name)
    data_set = next(filter(None, map(data_set_in_name, records)), None)
    warnings = []
    if not data_set:
        data_set = data_set_by_content(loans)
        warnings.append(
            f"{records[0].name} does not have the agency's name. From its loans, it is taken "
            f"to be of the {data_set} data set."
        )
    period = file_period(records, data_set, loans["vintage"])
    fields = layouts()[records[0].layout].names(records[0].width)
    delivery = Delivery(
        key=f"{'synthetic-' if is_synthetic else ''}{agency}-{data_set}-{period}",
        agency=agency,
        data_set=data_set,
        period=period,
        release="; ".join(dict.fromkeys(layouts()[r.layout].title for r in records)),
        cutoff=cutoff,
        is_synthetic=is_synthetic,
        sources=records,
        **count_faults(records, originations, fields, loans, histories),
        folder=folder.name,
    )
    return delivery, warnings


def _loans_with_outcomes(
    originations: pl.LazyFrame, spells: pl.LazyFrame, agency: Agency, cutoff: date | None
) -> Iterator[pl.DataFrame]:
    count = originations.select(pl.len()).collect().item()
    for first in range(0, max(count, 1), LOANS_IN_MEMORY):
        loans, own = originations.slice(first, LOANS_IN_MEMORY), spells
        if count > LOANS_IN_MEMORY:
            ids, loan = loans.select("loan_id").collect().to_series(), pl.col("loan_id")
            # Where files are in the order of their ids, the range passes over most parts.
            own = spells.filter(
                loan.is_between(pl.lit(ids.min()), pl.lit(ids.max())), loan.is_in(ids.implode())
            )
        yield with_outcomes(loans, summarise_histories([own], agency), cutoff).collect()


def with_outcomes(
    originations: pl.LazyFrame, outcomes: pl.DataFrame, cutoff: date | None
) -> pl.LazyFrame:
    ages = [name for name in outcomes.columns if "_age" in name]
    months_before = month_number(pl.col("first_payment_month")) - 1
    return (
        originations.select(list(schema("origination")))
        .join(outcomes.lazy(), on="loan_id", how="left", maintain_order="left")
        .with_columns(cutoff=pl.lit(cutoff, pl.Date))
        .with_columns(
            month_number(pl.col(ages)) - months_before,
            cutoff_age=month_number(pl.col("cutoff")) - months_before,
        )
    )


def synthetic_by_seller(sellers: pl.Series, name: str) -> bool:
    marks = sellers.drop_nulls().unique().str.starts_with(SYNTHETIC_SELLER)
    if marks.any() and not marks.all():
        raise InputError(f"{name} mixes synthetic loans with real ones.")
    return marks.any()


class Faults(TypedDict):
    implausible: dict[str, int]
    not_available: dict[str, int]
    merge: MergeChecks


def count_faults(
    records: list[SourceFile],
    originations: pl.LazyFrame,
    fields: list[str],
    loans: pl.DataFrame,
    histories: int,
) -> Faults:
    """`fields` are those that the files have a place for."""
    implausible = count_implausible(originations.select(IMPLAUSIBLE).collect().to_series())
    given = pl.col([name for name in fields if name in schema("origination")])
    nulls = originations.select(given.null_count()).collect().row(0, named=True)
    with_history = loans["months_observed"].count()
    return Faults(
        implausible=sum((Counter(r.implausible_monthly) for r in records), implausible),
        not_available=dict(Counter(nulls) - implausible),
        merge=MergeChecks(
            loans=len(loans),
            loans_without_history=len(loans) - with_history,
            histories_without_origination=histories - with_history,
        ),
    )
