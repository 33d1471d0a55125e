"""A set of positions held as stretches, so that it is counted and searched without being listed."""

import numpy as np


class Stretches:
    def __init__(self, starts: np.ndarray, ends: np.ndarray) -> None:
        """Each runs up to, and not including, its end. They ascend, and may be empty."""
        is_filled = ends > starts
        starts, ends = np.append(-2, starts[is_filled]), np.append(-2, ends[is_filled])
        # Those that touch are joined, and an empty one comes before every position.
        is_apart = starts[1:] > ends[:-1]
        self._starts, self._ends = (
            starts[np.append(True, is_apart)],
            ends[np.append(is_apart, True)],
        )
        self._through = (self._ends - self._starts).cumsum()
        self.size = int(self._through[-1])

    def count_before(self, positions: np.ndarray) -> np.ndarray:
        place = self._starts.searchsorted(positions, "right") - 1
        return self._through[place] - np.maximum(self._ends[place] - positions, 0)

    def numbered(self, numbers: np.ndarray) -> np.ndarray:
        """The positions with these numbers in the set, from zero."""
        place = self._through.searchsorted(numbers, "right")
        return self._ends[place] - (self._through[place] - numbers)
