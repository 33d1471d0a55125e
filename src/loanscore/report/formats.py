"""How figures and lists are written."""

from collections.abc import Iterable
from math import isinf

from loanscore.measures.ranking import Estimate

NONE = "–"


def number(value: float | None, form: str = ".3f") -> str:
    if value is None:
        return NONE
    written = format(value, form)
    is_zero = not written.strip("+-0.,%")
    return written.lstrip("+-") if is_zero else written.replace("-", "−", written.startswith("-"))


def whole(value: float | None) -> str:
    return number(value, ",.0f")


def percent(share: float | None, digits: int = 1) -> str:
    if share and 0 < share < 0.5 * 10 ** -(digits + 2):
        return f"<{10**-digits:.{digits}f}%"
    return number(share, f".{digits}%")


def amount(value: float | None) -> str:
    """Four significant digits, without an exponent for any usual size."""
    if value is not None and isinf(value):
        return "∞"
    if value is None or abs(value) >= 1000:
        return whole(value)
    return number(value, ".4g")


def p_value(value: float | None) -> str:
    return "<0.001" if value is not None and value < 0.001 else number(value)


def p_clause(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def stars(value: float) -> str:
    return "*" * sum(value < level for level in (0.05, 0.01, 0.001))


def interval(estimate: Estimate | None, form: str = ".3f") -> str:
    return f"{number(estimate.low, form)} to {number(estimate.high, form)}" if estimate else NONE


def listing(items: Iterable[str], most: int = 100) -> str:
    names = list(items)
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def plural(size: float, noun: str, many: str | None = None) -> str:
    return f"{whole(size)} {noun if round(size) == 1 else many or noun + 's'}"


def in_sentence(label: str) -> str:
    """A label without its opening capital, unless it is a column's own name or an abbreviation."""
    is_words = label[1:2].islower() and label[1:] == label[1:].lower() and "_" not in label
    return label[0].lower() + label[1:] if is_words else label


def sample_name(name: str) -> str:
    return name.replace("_", " ").capitalize()
