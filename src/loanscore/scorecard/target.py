"""Which values of a target column mean bad."""

import re

import polars as pl

from loanscore.errors import InputError
from loanscore.models.plain import Plain
from loanscore.models.variables import level_key, level_text

_USUAL = [("1", "0"), ("TRUE", "FALSE"), ("T", "F"), ("YES", "NO"), ("Y", "N"), ("BAD", "GOOD")]


def words_in(name: str) -> list[str]:
    """The words of a name in snake case or camel case, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


class Target(Plain):
    column: str
    bad_values: tuple[str, ...] = ()
    """Empty for the usual codings."""
    good_values: tuple[str, ...] = ()

    @classmethod
    def of(cls, column: pl.Series, bad_values: tuple[str | float, ...] = ()) -> "Target":
        found = set(_keys(column).values())
        bad = {level_key(level_text(value)) for value in bad_values}
        if bad and not bad & found:
            raise InputError(
                f"No row of {column.name!r} has the value given as bad. It holds {_listed(found)}."
            )
        words = set(words_in(column.name))
        if not bad and "good" in words and "BAD" not in found:
            raise InputError(
                f"The name {column.name!r} does not say whether {_listed(found)} means bad. "
                "Say which value is bad, with --bad-value or table.bad_values."
            )
        good = found - bad if bad else set()
        return cls(
            column=column.name, bad_values=tuple(sorted(bad)), good_values=tuple(sorted(good))
        )

    def read(self, column: pl.Series) -> pl.Series:
        """1 for bad, 0 for good, and null where the column is blank."""
        keys = _keys(column)
        found = set(keys.values())
        codings = [({bad}, {good}) for bad, good in _USUAL]
        if self.bad_values:
            codings = [(set(self.bad_values), set(self.good_values))]
        for bad, good in codings:
            if found <= bad | good:
                outcomes = {value: int(key in bad) for value, key in keys.items()}
                return column.replace_strict(outcomes, default=None, return_dtype=pl.Int8)
        raise InputError(
            f"The target {column.name!r} holds {_listed(found)}. Say which value is bad, with "
            "--bad-value or table.bad_values, or code it 0/1, true/false, yes/no or good/bad."
        )


def _keys(column: pl.Series) -> dict[object, str]:
    return {value: level_key(level_text(value)) for value in column.drop_nulls().unique()}


def _listed(values: set[str]) -> str:
    return ", ".join(sorted(values)[:8]) + ", ..." * (len(values) > 8)
