"""A stable 64-bit key for each loan, and the buckets that it decides.

The hash is XXH3, whose output is fixed by its specification. Polars' own changes between releases.
"""

from itertools import repeat

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from loanscore.schemas.fields import name_key

BUCKETS = 20
DEVELOPMENT_BUCKETS = 14
_HASH_KEY = 0x6C6F616E73636F72
"""Changing this would move every loan to another sample."""


def _text_keys(texts: list[str]) -> np.ndarray:
    hashes = map(xxh3_64_intdigest, map(str.encode, texts), repeat(_HASH_KEY))
    return np.fromiter(hashes, np.uint64, len(texts))


def _mixed(keys: np.ndarray) -> np.ndarray:
    """The finishing step of SplitMix64, which spreads every bit over all the others."""
    keys, shifted = keys.copy(), np.empty_like(keys)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        keys ^= np.right_shift(keys, np.uint64(shift), out=shifted)
        keys *= np.uint64(multiplier)
    return keys


def id_keys(ids: pl.Series) -> np.ndarray:
    """An id has the same key whether it was stored as text or as a whole number."""
    if ids.dtype.is_float() and (ids % 1 == 0).all():
        ids = ids.cast(pl.Int64)
    return _text_keys(ids.cast(pl.String).to_list())


def row_keys(frame: pl.DataFrame) -> tuple[np.ndarray, float]:
    """Keys from each row's contents and its number among identical rows, and the share of rows
    that are the first of their kind. The order of rows and of columns does not matter.
    """
    contents = np.zeros(frame.height, np.uint64)
    for column in frame.iter_columns():
        contents += _mixed(_cell_keys(column) + _text_keys([name_key(column.name)]))
    repeated = pl.Series(contents).is_duplicated().to_numpy()
    among = pl.DataFrame({"key": contents[repeated]}).select(pl.int_range(pl.len()).over("key"))
    number = np.zeros_like(contents)
    number[repeated] = among.to_series().to_numpy()
    return _mixed(_mixed(contents) + number), float(np.mean(number == 0))


def _cell_keys(column: pl.Series) -> np.ndarray:
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.null_count() == column.null_count() and not column.dtype.is_temporal():
        # Single precision, since Stata and spreadsheets keep fewer digits than a CSV may.
        single = (numbers.fill_null(np.inf).to_numpy() + 0.0).astype(np.float32)
        return single.view(np.uint32).astype(np.uint64)
    text = column.cast(pl.String).fill_null("")
    distinct = text.unique()
    return text.replace_strict(distinct, _text_keys(distinct.to_list())).to_numpy()


def buckets(keys: np.ndarray) -> np.ndarray:
    """0 to 19. Buckets 0 to 13 are the development sample, and the rest the holdout."""
    return (keys % np.uint64(BUCKETS)).astype(np.int8)


def folds(keys: np.ndarray, count: int) -> np.ndarray:
    """Cross-validation folds that are unrelated to the buckets, and keep a loan's rows together."""
    return (_mixed(keys) % np.uint64(count)).astype(np.int8)


def stratified_folds(groups: np.ndarray, is_bad: np.ndarray, count: int) -> np.ndarray:
    """Folds with equal shares of the bads, as near as whole groups allow."""
    distinct, member_of = np.unique(groups, return_inverse=True)
    has_bad = np.bincount(member_of, is_bad) > 0
    order = np.lexsort((_mixed(distinct.astype(np.uint64)), has_bad))
    return (np.argsort(order) % count)[member_of]
