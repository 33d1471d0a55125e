"""Ranking measured within vintages, in a form that can be pooled across them."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from loanscore.measures.tally import Tally
from loanscore.models.plain import Plain

GOOD_SHARES = np.linspace(0, 1, 51)


class Capture(Plain):
    """The share of bads ranked among the riskiest 0%, 2%, ..., 100% of their vintage's goods.

    Each vintage is its own yardstick, so a difference in level between vintages adds nothing.
    """

    caught: tuple[float, ...]
    bads: float
    evidence: float
    """The size of a binomial sample as precise as `caught`: a little under `bads`, since the
    goods that place the cut-offs are a sample too.
    """

    @classmethod
    def of(cls, counts: Tally) -> Self:
        """Tied loans are shared out in proportion."""
        goods, bads = (np.append(0, np.cumsum(part[::-1])) for part in (counts.goods, counts.bads))
        caught = np.interp(GOOD_SHARES, goods / goods[-1], bads / bads[-1])
        return cls(
            caught=tuple(caught.round(6).tolist()),
            bads=counts.effective_bads,
            evidence=1 / (1 / counts.effective_bads + 1 / counts.effective_goods),
        )

    @classmethod
    def pooled(cls, parts: Sequence[Capture]) -> Self:
        evidence = np.array([part.evidence for part in parts])
        caught = evidence @ np.array([part.caught for part in parts]) / evidence.sum()
        return cls(
            caught=tuple(caught.round(6).tolist()),
            bads=sum(part.bads for part in parts),
            evidence=evidence.sum(),
        )

    @property
    def peak(self) -> int:
        return int((self.caught - GOOD_SHARES).argmax())

    @property
    def ks(self) -> float:
        return float(self.caught[self.peak] - GOOD_SHARES[self.peak])
