"""Arithmetic on variables, as a closed tree of data."""

from collections.abc import Collection, Mapping
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from loanscore.models.plain import Plain

MAX_DEPTH = 60
MAX_NESTED_FUNCTIONS = 5
"""SQL repeats a function's operands in its guards, so each level multiplies the query's length."""

Operator = Literal[
    "+", "-", "*", "/", "**", ">", ">=", "<", "<=", "==", "!=",
    "log", "log1p", "exp", "sqrt", "abs", "min", "max",
]  # fmt: skip

_FUNCTIONS: dict[str, np.ufunc] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power,
    ">": np.greater, ">=": np.greater_equal, "<": np.less, "<=": np.less_equal,
    "==": np.equal, "!=": np.not_equal, "log": np.log, "log1p": np.log1p, "exp": np.exp,
    "sqrt": np.sqrt, "abs": np.abs, "min": np.minimum, "max": np.maximum,
}  # fmt: skip


class Operation(Plain):
    operator: Operator
    operands: tuple[Operation | str | float, ...]

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        if len(self.operands) != _FUNCTIONS[self.operator].nin:
            raise ValueError(f"{self.operator} has the wrong number of operands.")
        if self._depth(()) > MAX_DEPTH or self._depth(("+", "-", "*", "/")) > MAX_NESTED_FUNCTIONS:
            raise ValueError(
                f"A term is nested past the limit of {MAX_DEPTH} operations, of which "
                f"{MAX_NESTED_FUNCTIONS} may be functions, powers or comparisons."
            )
        return self

    def _depth(self, uncounted: Collection[str]) -> int:
        inner = (part._depth(uncounted) for part in self.operands if isinstance(part, Operation))
        return (self.operator not in uncounted) + max(inner, default=0)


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
