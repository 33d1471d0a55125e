"""Arithmetic on variables, as a closed tree of data."""

from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np

from loanscore.models.plain import Plain

Operator = Literal[
    "+", "-", "*", "/", "**", ">", ">=", "<", "<=", "==", "!=",
    "log", "log1p", "exp", "sqrt", "abs", "min", "max",
]  # fmt: skip

_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power,
    ">": np.greater, ">=": np.greater_equal, "<": np.less, "<=": np.less_equal,
    "==": np.equal, "!=": np.not_equal, "log": np.log, "log1p": np.log1p, "exp": np.exp,
    "sqrt": np.sqrt, "abs": np.abs, "min": np.minimum, "max": np.maximum,
}  # fmt: skip


class Operation(Plain):
    operator: Operator
    operands: tuple["Operation | str | float", ...]


Expression = Operation | str | float
"""Text names a variable."""


def names_in(expression: Expression) -> tuple[str, ...]:
    if isinstance(expression, Operation):
        return tuple(dict.fromkeys(n for part in expression.operands for n in names_in(part)))
    return (expression,) if isinstance(expression, str) else ()


def compute(expression: Expression, values: Mapping[str, np.ndarray]) -> np.ndarray:
    """The value for each loan: NaN where an operand is missing or the result is not finite."""
    if isinstance(expression, str):
        return values[expression]
    if not isinstance(expression, Operation):
        return np.asarray(expression, dtype=float)
    operands = [compute(part, values) for part in expression.operands]
    with np.errstate(all="ignore"):
        result = _FUNCTIONS[expression.operator](*operands)
    return np.where(np.isfinite(result) & ~np.isnan(sum(operands)), result, np.nan)
