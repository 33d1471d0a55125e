"""Names a delivery: its data set and file period."""

import re
from collections.abc import Sequence
from pathlib import PurePath

import polars as pl

from loanscore.data.deliveries import DataSet, SourceFile

SAMPLE_LOANS_A_YEAR = 50_000
NAME_PATTERNS: dict[DataSet, str] = {
    "non-standard": r"_excl_",
    "sample": r"^sample_",
    "full": r"^historical_data|^(orig|perf)_\d{4}q[1-4]",
}


def data_set_in_name(file: SourceFile) -> DataSet | None:
    """The data set that an agency's own file name declares, the innermost name first."""
    if file.agency == "fannie":
        return "full"
    for name in reversed(PurePath(file.name.lower()).parts):
        for data_set, pattern in NAME_PATTERNS.items():
            if re.search(pattern, name):
                return data_set
    return None


def data_set_by_content(loans: pl.DataFrame) -> DataSet:
    """A full file of Freddie Mac holds one quarter, and a sample a year."""
    is_unusual = (loans["amortization"] == "ARM") | (loans["interest_only"] == "Y")
    if is_unusual.sum() > len(loans) / 4:
        return "non-standard"
    years = loans["vintage"].str.head(4).n_unique()
    is_sample = loans["vintage"].n_unique() > 1 and len(loans) <= SAMPLE_LOANS_A_YEAR * years
    return "sample" if is_sample else "full"


def file_period(files: Sequence[SourceFile], data_set: DataSet, vintages: pl.Series) -> str:
    quarters = vintages.unique().sort().to_list()
    if not quarters:
        return "unknown"
    if files[0].agency == "fannie":
        # Its files go by acquisition, which follows most originations within the quarter.
        named = re.findall(r"(?:19|20)\d\dQ[1-4]", " ".join(f.name for f in files).upper())
        return str(named[-1] if named else vintages.mode().max())
    first, last = (q[:4] if data_set == "sample" else q for q in (quarters[0], quarters[-1]))
    return first if first == last else f"{first}-{last}"
