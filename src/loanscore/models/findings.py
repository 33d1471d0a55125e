"""The record of a specification search."""

from typing import Literal

from loanscore.models.fit import TermTest
from loanscore.models.plain import Plain

Verdict = Literal["kept", "forced", "in a pair", "the last one", "no evidence", "against its sign"]


class Finding(Plain):
    """What the search found of one variable or pair."""

    variables: tuple[str, ...]
    verdict: Verdict
    gain: float
    """The log marginal likelihood that it adds, all else included."""
    p_value: float | None = None
    """Its test when it was last judged."""
    first_test: TermTest | None = None
    """Its test in the first specification, which holds every candidate."""

    @property
    def is_kept(self) -> bool:
        return self.verdict not in ("no evidence", "against its sign")


class Search(Plain):
    findings: tuple[Finding, ...]
    rows: int
    pairs_screened: int
    pair_threshold: float
    """The gain that the first pair needed."""
    strengths: tuple[tuple[str, str, float], ...]
    """Each penalty's term, kind and strength."""
