"""Row filters, such as "fico < 700 and state in ('CA', 'FL')". They are parsed, never evaluated."""

import ast
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from loanscore.errors import InputError

_MOST_CHARACTERS = 5_000
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul,
    ast.Div: operator.truediv, ast.And: operator.and_, ast.Or: operator.or_,
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le,
    ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_USAGE = (
    "A condition may use fields, numbers, 'text', + - * /, == != < <= > >=, in (...), is None, "
    "and, or and not."
)


@dataclass(frozen=True)
class Condition:
    text: str
    expression: pl.Expr

    @classmethod
    def parse(cls, text: str) -> Condition:
        if len(text) > _MOST_CHARACTERS:
            raise InputError(f"A condition is limited to {_MOST_CHARACTERS:,} characters.")
        try:
            found = cls(text, _expression(ast.parse(text.strip(), mode="eval").body))
        except (SyntaxError, ValueError, OverflowError, RecursionError, MemoryError) as error:
            raise InputError(f"Cannot read the condition {text!r}. {_USAGE}") from error
        if not found.fields:
            raise InputError(f"The condition {text!r} names no field.")
        return found

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(self.expression.meta.root_names()))

    def holds(self, frame: pl.DataFrame) -> np.ndarray:
        """A comparison with a missing value does not hold."""
        try:
            meets = frame.select(self.expression).to_series()
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"The condition {self.text!r} mixes kinds of value. Codes such as '850' are text, "
                "and a month is written '2008-01'."
            ) from error
        if meets.dtype != pl.Boolean:
            raise InputError(f"{self.text!r} is not true or false. Compare it with something.")
        return meets.fill_null(False).to_numpy()


def _expression(node: ast.expr) -> pl.Expr:
    match node:
        case ast.Name(name):
            return pl.col(name)
        case ast.Constant(str(text)) if re.fullmatch(r"\d{4}-\d\d(-\d\d)?", text):
            return pl.lit(date.fromisoformat(f"{text}-01"[:10]))
        case ast.Constant(str(value) | int(value) | float(value)):
            return pl.lit(value)
        case ast.UnaryOp(ast.USub(), operand):
            return -_amount(operand)
        case ast.UnaryOp(ast.Not(), operand):
            return ~_expression(operand).cast(pl.Boolean)
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_amount(left), _amount(right))
        case ast.BoolOp(word, parts):
            return reduce(_OPERATORS[type(word)], (_expression(p).cast(pl.Boolean) for p in parts))
        case ast.Compare(left, tests, rest):
            pairs = zip(tests, pairwise([left, *rest]), strict=True)
            return reduce(operator.and_, (_comparison(a, test, b) for test, (a, b) in pairs))
    raise ValueError(type(node).__name__)


def _amount(node: ast.expr) -> pl.Expr:
    """As a float, since small integers overflow in silence."""
    return _expression(node).cast(pl.Float64)


def _comparison(left: ast.expr, test: ast.cmpop, right: ast.expr) -> pl.Expr:
    value = _expression(left)
    match test, right:
        case ast.In() | ast.NotIn(), ast.Tuple(items) | ast.List(items) if items:
            is_in = reduce(operator.or_, (value == _expression(item) for item in items))
            return is_in if isinstance(test, ast.In) else ~is_in
        case ast.In() | ast.NotIn(), ast.Constant():
            return _comparison(left, test, ast.Tuple([right]))
        case ast.Is() | ast.IsNot(), ast.Constant(None):
            return value.is_null() if isinstance(test, ast.Is) else value.is_not_null()
    if type(test) not in _OPERATORS:
        raise ValueError(type(test).__name__)
    return _OPERATORS[type(test)](value, _expression(right))
