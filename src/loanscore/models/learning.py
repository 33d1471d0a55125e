"""Complete a variable's cleaning rules from the development loans."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import polars as pl

from loanscore.errors import InputError
from loanscore.measures.tally import quantiles
from loanscore.models.variables import Category, Number, Variable, level_key

MAX_LEVELS = 100_000
_SHARES = (0, 0.01, *np.arange(1, 10) / 10, 0.99, 1)
_ANSWERS = [("YES", "NO"), ("Y", "N"), ("TRUE", "FALSE"), ("1", "0")]
_ALL_NINES = [10.0**digits - 1 for digits in range(2, 13)]


def learn(
    declared: Variable,
    frame: pl.DataFrame,
    others: Mapping[str, np.ndarray],
    weight: np.ndarray | None,
    *,
    find_codes: bool = False,
) -> Variable | None:
    """The variable as these loans have it, or None if it is a number that is always missing."""
    if isinstance(declared, Category):
        return _learn_levels(declared, frame[declared.name], weight)
    values, _ = declared.read(frame, others)
    if find_codes and not declared.special_codes and declared.expression is None:
        declared = _with_found_codes(declared, values)
    ordinary = declared.is_ordinary(values)
    if not ordinary.any():
        return None
    is_whole = ordinary.all()
    amounts = values if is_whole else values[ordinary]
    spread = quantiles(amounts, _SHARES, None if weight is None else weight[ordinary])
    seen = tuple(code for code in declared.special_codes if (values == code).any())
    # A declared code that never occurred has no effect of its own to take.
    unseen = tuple(code for code in declared.special_codes if code not in seen)
    is_binary = len(set(spread)) <= 2 and ((amounts == spread[0]) | (amounts == spread[-1])).all()
    return declared.model_copy(
        update={
            "special_codes": seen,
            "missing_codes": declared.missing_codes + unseen,
            "quantiles": tuple(spread.tolist()),
            "is_binary": bool(is_binary),
            "has_missing": bool(not is_whole and np.isnan(values).any()),
            "fallback": float(spread[len(spread) // 2]),
        }
    )


def _with_found_codes(number: Number, values: np.ndarray) -> Number:
    """Up to three negative whole numbers are codes, and so is a far-off top value such as 999."""
    distinct = np.unique(values)  # NaN is neither negative nor an amount
    negative, amounts = distinct[distinct < 0], distinct[distinct >= 0]
    codes, plausible = [], number.plausible
    if 0 < len(negative) <= 3 and (negative % 1 == 0).all() and len(amounts) > len(negative) + 1:
        codes, plausible = negative.tolist(), (0.0, plausible[1])
    if len(amounts) > 2 and amounts[-1] in _ALL_NINES and amounts[-1] > 3 * amounts[-2]:
        codes.append(float(amounts[-1]))
    return number.model_copy(update={"special_codes": tuple(codes), "plausible": plausible})


def _learn_levels(category: Category, column: pl.Series, weight: np.ndarray | None) -> Category:
    if len(column) > MAX_LEVELS and (count := column.n_unique()) > MAX_LEVELS:
        raise InputError(
            f"{category.name} has {count:,} levels, over the limit of {MAX_LEVELS:,}. Group them, "
            'or set use = "out" for it under [variables].'
        )
    spelt, rows = category.spellings(column)
    sizes = np.bincount(rows, weight, len(spelt))
    # Rounded, so that the scale of the weights cannot break a tie.
    shares = (sizes / sizes.sum()).round(12)
    names: dict[str | None, str | None] = {}
    totals: dict[str | None, float] = defaultdict(float)
    for position in sorted(np.flatnonzero(sizes), key=lambda i: (-shares[i], spelt[i] or "")):
        level = spelt[position]
        totals[names.setdefault(level and level_key(level), level)] += shares[position]
    levels = sorted(totals, key=lambda level: (-totals[level], level or ""))
    return category.model_copy(
        update={"levels": tuple(levels), "synonyms": _yes_and_no(levels) | category.synonyms}
    )


def _yes_and_no(levels: list[str | None]) -> dict[str, str]:
    """Programs export the same answer as yes, Y, true or 1."""
    given = {level_key(level): level for level in levels if level}
    for yes, no in _ANSWERS:
        if set(given) == {yes, no}:
            return {
                word: given[own]
                for pair in _ANSWERS
                for word, own in zip(pair, (yes, no), strict=True)
            }
    return {}
