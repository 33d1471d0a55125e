"""The links that have a closed form in SQL."""

from loanscore.errors import InputError
from loanscore.models.distributions import Egb2, Logistic, Prentice, Sgt
from loanscore.models.links import Link
from loanscore.scorecard.sql_text import case, double


def link_sql(link: Link, index: str) -> tuple[str, str]:
    """The PD and one minus it."""
    tails = _tails(link.distribution, index)
    if tails is None:
        raise InputError(
            f"The {link.name} link cannot be written exactly in SQL, which has no normal, beta or "
            "gamma distribution function. The links that can are logit, cloglog, loglog, burr2, "
            "scobit, cauchit and laplace. Score this model with `loanscore score`."
        )
    return tails


def _tails(distribution: object, index: str) -> tuple[str, str] | None:
    def logistic(u: str) -> str:
        return f"(1 / (1 + EXP(-{u})))"

    def with_complement(log_tail: str) -> tuple[str, str]:
        # SQL has no expm1, and near zero 1 − exp(x) loses its digits.
        series = f"-({log_tail}) * (1 + ({log_tail}) / 2 * (1 + ({log_tail}) / 3))"
        return f"EXP({log_tail})", case([(f"{log_tail} > -1e-4", series)], f"1 - EXP({log_tail})")

    def log_logistic(u: str) -> str:
        return case([(f"{u} > 15", f"-EXP(-{u}) * (1 - EXP(-{u}) / 2)")], f"{u} - LN(1 + EXP({u}))")

    minus = f"(-{index})"
    match distribution:
        case Logistic():
            return logistic(index), logistic(minus)
        case Egb2(p, 1):
            return with_complement(f"{double(p)} * {log_logistic(index)}")
        case Egb2(1, q):
            return with_complement(f"{double(q)} * {log_logistic(minus)}")[::-1]
        case Prentice(1, 0):
            return with_complement(f"(-EXP({index}))")[::-1]
        case Prentice(-1, 0):
            return with_complement(f"(-EXP({minus}))")
        case Sgt(0, 2, 1):
            return f"ATAN2(1, {minus}) / PI()", f"ATAN2(1, {index}) / PI()"
        case Sgt(0, 1, 0):
            lower, upper = (
                case([(f"{u} < 0", f"EXP({u}) / 2")], f"1 - EXP(-{u}) / 2") for u in (index, minus)
            )
            return lower, upper
    return None
