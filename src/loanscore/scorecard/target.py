"""Which values of a target column mean bad."""

import re
from typing import Literal

import polars as pl

from loanscore.conf.hints import first_few
from loanscore.conf.modelling import TableSettings
from loanscore.errors import InputError
from loanscore.models.plain import Plain
from loanscore.models.variables import level_key, level_text
from loanscore.scorecard.amounts import shares

_USUAL = [("1", "0"), ("TRUE", "FALSE"), ("T", "F"), ("YES", "NO"), ("Y", "N"), ("BAD", "GOOD")]


def words_in(name: str) -> list[str]:
    """The words of a name in snake case or camel case, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


class Target(Plain):
    column: str
    bad_values: tuple[str, ...] = ()
    """Empty for the usual codings."""
    good_values: tuple[str, ...] = ()
    indeterminate_values: tuple[str, ...] = ()
    kind: Literal["binary", "share", "recovery", "odds"] = "binary"
    """The last three are ratios: a share as given, the share lost, and one amount to another."""

    @classmethod
    def of(cls, column: pl.Series, table: TableSettings) -> Target:
        if table.amounts:
            return cls(column=column.name, kind="recovery" if table.owed else "odds")
        found = set(_keys(column).values())
        if table.fractional or (
            table.weight_kind == "amount" and column.dtype.is_float() and len(found) > 2
        ):
            return cls(column=column.name, kind="share")
        bad, between = (
            {level_key(level_text(value)) for value in values}
            for values in (table.bad_values, table.indeterminate_values)
        )
        if between - found or between & bad:
            raise InputError(
                f"Each indeterminate value must be one that {column.name!r} holds, and not a bad "
                f"one. It holds {_listed(found)}."
            )
        found -= between
        if bad - found:
            raise InputError(
                f"No row of {column.name!r} has the bad value {_listed(bad - found)}. It holds "
                f"{_listed(found)}."
            )
        if not bad and "BAD" not in found and _may_mean_good(column.name):
            raise InputError(
                f"The name {column.name!r} does not say whether {_listed(found)} means bad. "
                "Say which value is bad, with --bad-value or table.bad_values."
            )
        good = found - bad if bad else set()
        return cls(
            column=column.name,
            bad_values=tuple(sorted(bad)),
            good_values=tuple(sorted(good)),
            indeterminate_values=tuple(sorted(between)),
        )

    def for_later(self, bad_values: tuple[str | float, ...]) -> Target | None:
        """Itself, if these are its own bad values: a later table need not hold them all."""
        return (
            self
            if {level_key(level_text(value)) for value in bad_values} == set(self.bad_values)
            else None
        )

    def read(self, column: pl.Series) -> pl.Series:
        """1 for bad, 0 for good, and null where the column is blank. An indeterminate loan is 0."""
        if self.kind != "binary":
            return shares(column)
        keys = _keys(column)
        found = set(keys.values()) - set(self.indeterminate_values)
        codings = [({bad}, {good}) for bad, good in _USUAL]
        if self.bad_values:
            codings = [(set(self.bad_values), set(self.good_values))]
        for bad, good in codings:
            if found <= bad | good:
                outcomes = {value: int(key in bad) for value, key in keys.items()}
                return column.replace_strict(outcomes, default=None, return_dtype=pl.Int8)
        if self.bad_values:
            raise InputError(
                f"The target {column.name!r} holds {_listed(found - bad - good)}, which the "
                "model's development table did not. Map it under [table.codes]."
            )
        raise InputError(
            f"The target {column.name!r} holds {_listed(found)}. Say which value is bad, with "
            "--bad-value or table.bad_values, or code it 0/1, true/false, yes/no or good/bad. "
            "If it is a share, say --fractional."
        )

    def is_indeterminate(self, column: pl.Series) -> pl.Series:
        marks = {value: key in self.indeterminate_values for value, key in _keys(column).items()}
        return column.replace_strict(marks, default=False, return_dtype=pl.Boolean)


def _may_mean_good(name: str) -> bool:
    """As is_good, repaid and not_default do, and non_performing does not."""
    words = set(words_in(name))
    is_negated = bool(words & {"not", "non", "no", "never"})
    return is_negated != bool(
        words & {"good", "paid", "repaid", "performing", "current", "survived", "nondefault"}
    )


def _keys(column: pl.Series) -> dict[object, str]:
    return {value: level_key(level_text(value)) for value in column.drop_nulls().unique()}


def _listed(values: set[str]) -> str:
    return first_few(sorted(values), 8)
