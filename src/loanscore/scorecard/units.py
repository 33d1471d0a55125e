"""Refuse a column that is in another unit than the one a model was built on."""

from collections import Counter
from statistics import median

import numpy as np
import polars as pl

from loanscore.errors import InputError
from loanscore.measures.threads import blocks_of, in_parallel
from loanscore.models.equation import Equation
from loanscore.models.variables import Number

_ANOTHER_UNIT = 20
"""Values this many times too large or too small are in another unit."""
_ROWS_TO_COMPARE = 30
_ROWS_A_STRAY = 2_000
"""A column of fractions may hold one value of the usual size in this many."""
_BLOCK_ROWS = 131_072


class UnitCheck:
    """It counts values, so neither their order nor their division into batches matters."""

    def __init__(self, equation: Equation) -> None:
        numbers = (v for v in equation.inputs if isinstance(v, Number) and not v.is_binary)
        self._columns = [_Column(variable) for variable in numbers]

    def see(self, inputs: pl.DataFrame) -> None:
        """`inputs` has the model's names and codes."""
        list(in_parallel(lambda column: column.see(inputs), self._columns, inputs.height))

    def finish(self) -> None:
        for column in self._columns:
            column.finish()


class _Column:
    def __init__(self, variable: Number) -> None:
        self._variable, self._values = variable, 0
        largest = max(abs(variable.low), abs(variable.high))
        usual = median([abs(value) for value in variable.quantiles if value] or [0])
        self._most, self._tiny = largest * _ANOTHER_UNIT, usual / _ANOTHER_UNIT
        floors = (variable.unit_floor, variable.low / _ANOTHER_UNIT, variable.plausible[0])
        above_codes = np.nextafter(max((0, *variable.special_codes)), np.inf)
        self._beyond_doubt = (
            max(*floors, self._tiny, above_codes),
            min(self._most, variable.plausible[1]),
        )
        self._counts, self._has_fractions = Counter[str](), False
        self._examples: dict[str, np.ndarray] = {}

    def see(self, inputs: pl.DataFrame) -> None:
        values = self._variable.decode(inputs[self._variable.name])
        for block in blocks_of(len(values), _BLOCK_ROWS):
            self._count(values[block])

    def _count(self, values: np.ndarray) -> None:
        variable, (low, high) = self._variable, self._beyond_doubt
        if low <= np.fmin.reduce(values) and np.fmax.reduce(values) <= high:  # as most are
            self._values += len(values) - int(np.count_nonzero(np.isnan(values)))
            return
        sizes = np.abs(values)
        is_amount = (sizes > 0) & (sizes < np.inf)
        for code in variable.special_codes:
            is_amount &= values != code
        self._values += int(np.count_nonzero(is_amount))
        for sign, has_it in (
            ("under the floor", sizes < variable.unit_floor),
            ("small", sizes < variable.low / _ANOTHER_UNIT),
            ("large", sizes > self._most),
            ("implausible", variable.is_implausible(values)),
            ("tiny", sizes < self._tiny),
        ):
            if count := int(np.count_nonzero(has_it := has_it & is_amount)):
                self._counts[sign] += count
                if count > len(self._examples.get(sign, ())):
                    self._examples[sign] = values[has_it]
                if sign == "tiny" and not self._has_fractions:
                    self._has_fractions = bool((values[has_it] % 1 != 0).any())

    def finish(self) -> None:
        variable, values = self._variable, self._values
        fewest = {"under the floor": values // 2 + 1}
        if values >= _ROWS_TO_COMPARE:  # a few odd loans are flagged instead
            fewest |= dict.fromkeys(("small", "large", "implausible"), values // 2 + 1)
            if self._has_fractions:
                fewest["tiny"] = values - values // _ROWS_A_STRAY
        for sign, count in fewest.items():
            if self._counts[sign] >= count:
                raise InputError(
                    f"{variable.name} looks to be in another unit: its typical value here is "
                    f"{np.median(self._examples[sign]):g}, and the model was built on "
                    f"{variable.quantiles[1]:g} to {variable.quantiles[-2]:g}. Convert it, or give "
                    "a factor under [table.multiply] in the settings."
                )
