"""A stable 64-bit key for each loan, and the buckets that it decides.

The hash is XXH3, whose output is fixed by its specification. Polars' own changes between releases.
"""

from itertools import repeat

import numpy as np
import polars as pl
from xxhash import xxh3_64_intdigest

from loanscore.parallel import ahead
from loanscore.schemas.fields import name_key

BUCKETS = 20
DEVELOPMENT_BUCKETS = 14
_BLOCK_ROWS = 32_768
_HASH_KEY = 0x6C6F616E73636F72
"""Changing this would move every loan to another sample."""


def _text_keys(texts: list[str]) -> np.ndarray:
    hashes = map(xxh3_64_intdigest, map(str.encode, texts), repeat(_HASH_KEY))
    return np.fromiter(hashes, np.uint64, len(texts))


def _mixed(keys: np.ndarray) -> np.ndarray:
    """The finishing step of SplitMix64, which spreads every bit over all the others."""
    keys = keys.copy()
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys ^= keys >> np.uint64(shift)
        keys *= np.uint64(multiplier)
    keys ^= keys >> np.uint64(31)
    return keys


def id_keys(ids: pl.Series) -> np.ndarray:
    """An id has the same key as text and as a whole number, which has no leading zeros."""
    if ids.dtype.is_float() and (ids % 1 == 0).all():
        ids = ids.cast(pl.Int64)
    ids = ids.cast(pl.String)
    if (ids.str.starts_with("0") | ids.str.ends_with(".0")).any():
        ids = ids.str.replace(r"^0*([0-9]+)(\.0)?$", "$1")
    parts = ids.to_frame().iter_slices(_BLOCK_ROWS)
    return np.concatenate([_text_keys([]), *(_text_keys(p.to_series().to_list()) for p in parts)])


def row_keys(frame: pl.DataFrame) -> tuple[np.ndarray, float]:
    """Keys from each row's contents and its number among identical rows, and the share of rows
    that are the first of their kind. The order of rows and of columns does not matter.
    """
    contents = np.zeros(frame.height, np.uint64)
    for part in ahead(_column_keys, frame.iter_columns(), workers=2, lead=2):
        contents += part
    ordered = np.sort(contents)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    repeated = pl.Series(contents).is_in(pl.Series(twice).implode()).to_numpy()
    among = pl.DataFrame({"key": contents[repeated]}).select(pl.int_range(pl.len()).over("key"))
    number = np.zeros_like(contents)
    number[repeated] = among.to_series().to_numpy()
    return _mixed(_mixed(contents) + number), float(np.mean(number == 0))


def _column_keys(column: pl.Series) -> np.ndarray:
    keys, name = _cell_keys(column).astype(np.uint64), _text_keys([name_key(column.name)])
    for start in range(0, len(keys), _BLOCK_ROWS):  # few enough to stay in the processor's cache
        keys[start : start + _BLOCK_ROWS] = _mixed(keys[start : start + _BLOCK_ROWS] + name)
    return keys


def _cell_keys(column: pl.Series) -> np.ndarray:
    numbers = column.cast(pl.Float64, strict=False)
    if numbers.null_count() == column.null_count() and not column.dtype.is_temporal():
        # Single precision, since Stata and spreadsheets keep fewer digits than a CSV may.
        doubles = numbers.fill_null(np.inf).to_numpy()
        return np.add(doubles, 0.0, out=np.empty(len(doubles), np.float32)).view(np.uint32)
    text = column.cast(pl.String).fill_null("")
    distinct = text.unique()
    return text.replace_strict(distinct, _text_keys(distinct.to_list())).to_numpy()


def buckets(keys: np.ndarray) -> np.ndarray:
    """0 to 19. Buckets 0 to 13 are the development sample, and the rest the holdout."""
    return (keys % np.uint64(BUCKETS)).astype(np.int8)


def folds(keys: np.ndarray, count: int) -> np.ndarray:
    """Cross-validation folds that are unrelated to the buckets, and keep a loan's rows together."""
    return (_mixed(keys) % np.uint64(count)).astype(np.int8)


def draws(keys: np.ndarray) -> np.ndarray:
    """A number from 0 to 1 for each loan, unrelated to its bucket, its fold and its key's size."""
    return (_mixed(~keys) >> np.uint64(11)) / 2.0**53


def stratified_folds(groups: np.ndarray, is_bad: np.ndarray, count: int) -> np.ndarray:
    """Folds with equal shares of the bads, as near as whole groups allow."""
    distinct, member_of = np.unique(groups, return_inverse=True)
    has_bad = np.bincount(member_of, is_bad) > 0
    order = np.lexsort((_mixed(distinct.astype(np.uint64)), has_bad))
    return (np.argsort(order) % count)[member_of]
