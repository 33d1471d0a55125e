"""Pieces of SQL that mean the same in DuckDB and SQLite. Users' text stays text."""

from collections.abc import Iterable, Sequence

import numpy as np

from loanscore.models.expression import Expression, Operation
from loanscore.models.variables import level_key


def select(kept: str, columns: dict[str, str]) -> str:
    return ",\n  ".join([f"SELECT {kept}", *(f"{sql} AS {name}" for name, sql in columns.items())])


def quoted_name(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def quoted_text(words: str) -> str:
    return "'" + words.replace("'", "''") + "'"


def double(value: float) -> str:
    """With an exponent, so that it is a double and not a decimal, and reads back exactly."""
    written = np.format_float_scientific(value, trim="0")
    return f"({written})" if written.startswith("-") else written


def added(parts: Iterable[str]) -> str:
    return "\n    + ".join(parts)


def case(branches: Sequence[tuple[str, str]], otherwise: str) -> str:
    if not branches:
        return otherwise
    tests = " ".join(f"WHEN {when} THEN {then}" for when, then in branches)
    return f"CASE {tests} ELSE {otherwise} END"


def as_level_key(sql: str) -> str:
    """`level_key` in SQL: trimmed, in capitals, and a whole number without padding."""
    text = f"UPPER(TRIM(COALESCE(CAST({sql} AS TEXT), '')))"
    digits = (
        f"CASE WHEN {text} LIKE '%.0' THEN SUBSTR({text}, 1, LENGTH({text}) - 2) ELSE {text} END"
    )
    is_whole = f"{digits} <> '' AND LTRIM({digits}, '-0123456789') = ''"
    return case([(is_whole, f"COALESCE(NULLIF(LTRIM({digits}, '0'), ''), '0')")], text)


def is_one_of(key: str, spellings: Sequence[str]) -> str:
    keys = {level_key(text) for text in spellings}
    # SQLite's UPPER leaves letters outside ASCII as they are.
    keys |= {text.encode().upper().decode() for text in spellings if not text.isascii()}
    return f"{key} IN ({', '.join(map(quoted_text, sorted(keys)))})"


def arithmetic(expression: Expression, values: dict[str, str]) -> str:
    """NULL wherever `compute` gives NaN."""
    if not isinstance(expression, Operation):
        return values[expression] if isinstance(expression, str) else double(expression)
    a, b = (arithmetic(expression.operands[side], values) for side in (0, -1))
    real_power = f"{a} > 0 OR ({a} = 0 AND {b} >= 0) OR ({a} < 0 AND {b} = ROUND({b}))"
    forms = {
        "/": f"({a} / NULLIF({b}, 0))",
        "**": f"CASE WHEN {real_power} THEN POWER({a}, {b}) END",
        "log": f"CASE WHEN {a} > 0 THEN LN({a}) END",
        "log1p": f"CASE WHEN {a} > -1 THEN LN(1 + {a}) END",
        "exp": f"CASE WHEN {a} < 709.78 THEN EXP({a}) END",
        "sqrt": f"CASE WHEN {a} >= 0 THEN SQRT({a}) END",
        "abs": f"ABS({a})",
        "min": f"CASE WHEN {a} <= {b} THEN {a} WHEN {a} > {b} THEN {b} END",
        "max": f"CASE WHEN {a} >= {b} THEN {a} WHEN {a} < {b} THEN {b} END",
    } | {sign: f"({a} {sign} {b})" for sign in "+-*"}
    sign = {"==": "=", "!=": "<>"}.get(expression.operator, expression.operator)
    return forms.get(expression.operator, f"CAST({a} {sign} {b} AS DOUBLE)")
