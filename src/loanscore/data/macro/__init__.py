"""House prices, interest rates, unemployment and incomes, by area and month."""

from loanscore.data.macro.files import read_macro
from loanscore.data.macro.grids import Macro

__all__ = ["Macro", "read_macro"]
