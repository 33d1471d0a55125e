"""How far a population has moved between frozen bins."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

EMPTY_BIN_SHARE = 1e-4


def bin_shares(
    values: np.ndarray, edges: Sequence[float], weight: np.ndarray | None = None
) -> list[float]:
    """The share in each right-closed bin."""
    counts = np.bincount(np.searchsorted(edges, values), weight, len(edges) + 1)
    return (counts / counts.sum()).tolist()


def psi(reference: ArrayLike, current: ArrayLike) -> float:
    """The population stability index, Σ (a − e) ln(a / e), from counts or shares by bin.

    A share under `EMPTY_BIN_SHARE` is raised to it, so an empty bin gives a large, finite index.
    """
    expected, actual = (
        np.maximum(np.asarray(counts) / np.sum(counts), EMPTY_BIN_SHARE)
        for counts in (reference, current)
    )
    return float((actual - expected) @ np.log(actual / expected))
