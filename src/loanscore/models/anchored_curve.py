"""A link as a curve of log-odds, pinned so that its shapes barely move the coefficients."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.interpolate import CubicHermiteSpline
from scipy.special import expit

from loanscore.models.links import SHAPE_BOUNDS, Link

_STEP = 1e-3
_POINTS_A_UNIT = 256
"""Of asinh(e / 4), so that the lattice thins out in the far tails."""
_FEW_ROWS = 2_000
_HUGE = 1e100


@dataclass(frozen=True)
class AnchoredCurve:
    """L(e) = ln F(c0 + c1 e) − ln(1 − F(c0 + c1 e)), with L(e) = e at both anchors.

    A link's location and scale are not identified, so each set of shapes gets the c0 and c1 that
    keep it near the logit where the loans are.
    """

    link: Link
    anchors: tuple[float, float]

    @classmethod
    def around(cls, link: Link, log_odds: np.ndarray, curvatures: np.ndarray) -> AnchoredCurve:
        mean = np.average(log_odds, weights=curvatures)
        spread = max(np.sqrt(np.average((log_odds - mean) ** 2, weights=curvatures)), 0.25)
        low = np.clip(mean - spread, -6, 5.5)  # further out, extreme shapes' quantiles underflow
        anchors = link.anchors or (float(low), float(np.clip(mean + spread, low + 0.5, 6)))
        return cls(link.model_copy(update={"anchors": anchors}), anchors)

    def line(self, link: Link) -> tuple[float, float]:
        """c0 and c1 as anchored, before any holding of the mode at zero."""
        low, high = link.distribution.quantile(expit(self.anchors))
        slope = (high - low) / (self.anchors[1] - self.anchors[0])
        return low - slope * self.anchors[0], slope

    def placing(self, link: Link) -> np.ndarray:
        """c0 and c1."""
        offset, slope = self.line(link)
        return np.array([0 if link.has_mode_at_zero else offset, slope])

    def anchored(self, link: Link, coefficients: np.ndarray) -> np.ndarray:
        """Textbook coefficients under `link`, on the anchored scale."""
        offset, slope = self.placing(link)
        return (coefficients - offset * np.eye(1, len(coefficients))[0]) / slope

    def textbook(self, link: Link, anchored: np.ndarray) -> np.ndarray:
        offset, slope = self.placing(link)
        return slope * anchored + offset * np.eye(1, len(anchored))[0]

    def drift(self, link: Link, coefficients: np.ndarray) -> np.ndarray:
        """How textbook coefficients move with each estimated shape while the PDs barely do."""
        anchored = self.anchored(link, coefficients)
        columns = [
            (self.textbook(up, anchored) - self.textbook(down, anchored)) / step
            for up, down, step in map(link.nudged, link.estimated)
        ]
        return np.reshape(columns, (-1, len(coefficients))).T

    def exact(self, shapes: np.ndarray, index: np.ndarray) -> np.ndarray:
        """Rows of L and its first two derivatives in e."""
        link = self.link.at(shapes)
        offset, slope = self.placing(link)
        with np.errstate(all="ignore"):
            lower, upper = link.distribution.log_tails(offset + slope * index)
            density, decay = link.distribution.log_density(offset + slope * index)
            # Far out, the differences of logs have no digits left, and L follows the density.
            is_far = np.abs(lower - upper) > 1e5
            first = np.where(is_far, np.abs(decay), np.exp(density - lower - upper))
            bend = decay - np.exp(density - lower) + np.exp(density - upper)
            found = np.array(
                [lower - upper, first * slope, np.where(is_far, 0, first * bend) * slope**2]
            )
        return found.clip(-_HUGE, _HUGE)

    def log_odds(self, shapes: np.ndarray, index: np.ndarray) -> np.ndarray:
        points = _points(index)
        values, slopes, _ = self.exact(shapes, points)
        return _at_rows(points, values, slopes, index)

    def derivatives(self, shapes: np.ndarray, index: np.ndarray) -> Derivatives:
        """In the shapes, by central differences about the nearest point that has room for them."""
        points, count = _points(index), len(shapes)
        _, first, second = here = self.exact(shapes, points)
        bounds = np.array([SHAPE_BOUNDS[name] for name in self.link.free]).reshape(count, 2)
        centre, steps = (
            shapes.clip(bounds[:, 0] + _STEP, bounds[:, 1] - _STEP),
            _STEP * np.eye(count),
        )
        middle = (here if np.array_equal(centre, shapes) else self.exact(centre, points))[:2]
        ups, downs = (
            [self.exact(centre + way * step, points)[:2] for step in steps] for way in (1, -1)
        )
        slopes, bends = np.zeros((count, 2, len(points))), np.zeros((count, count, 2, len(points)))
        for one in range(count):
            slopes[one] = (ups[one] - downs[one]) / (2 * _STEP)
            bends[one, one] = (ups[one] + downs[one] - 2 * middle) / _STEP**2
        for one, other in combinations(range(count), 2):
            both = sum(
                self.exact(centre + way * (steps[one] + steps[other]), points)[:2]
                for way in (1, -1)
            )
            along = (both - 2 * middle) / _STEP**2 - bends[one, one] - bends[other, other]
            bends[one, other] = bends[other, one] = along / 2
        slopes += np.tensordot(shapes - centre, bends, 1)
        values = np.vstack([first, slopes[:, 0], bends[:, :, 0].reshape(-1, len(points))])
        in_index = np.vstack([second, slopes[:, 1], bends[:, :, 1].reshape(-1, len(points))])
        return Derivatives(points, values, in_index, index, count)


@dataclass(frozen=True)
class Derivatives:
    """L's derivatives on a table of points, read off at the loans when they are asked for."""

    points: np.ndarray
    values: np.ndarray
    in_index: np.ndarray
    index: np.ndarray
    shapes: int

    def first(self) -> np.ndarray:
        """A row a loan: ∂L/∂e, then ∂L/∂shape."""
        kept = slice(1 + self.shapes)
        return _at_rows(self.points, self.values[kept].T, self.in_index[kept].T, self.index)

    def second(self) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives of `first` in e, and ∂²L/∂shape², flattened."""
        table = np.vstack([self.in_index[: 1 + self.shapes], self.values[1 + self.shapes :]]).T
        if self.points is not self.index:
            table = _at_rows(
                self.points, table, np.gradient(table, self.points, axis=0), self.index
            )
        return table[:, : 1 + self.shapes], table[:, 1 + self.shapes :]


def _points(index: np.ndarray) -> np.ndarray:
    """Where to compute the curve: at the loans, or if they are many on a fixed lattice."""
    if len(index) <= _FEW_ROWS:
        return index
    low, high = np.arcsinh(np.array([index.min(), index.max()]) / 4) * _POINTS_A_UNIT
    return 4 * np.sinh(np.arange(np.floor(low) - 1, np.ceil(high) + 2) / _POINTS_A_UNIT)


def _at_rows(
    points: np.ndarray, values: np.ndarray, slopes: np.ndarray, index: np.ndarray
) -> np.ndarray:
    return values if points is index else CubicHermiteSpline(points, values, slopes)(index)


def without_drift(link: Link, coefficients: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """The coefficients' covariance, less the part that is only doubt about the link's scale.

    That part says nothing of whether a variable matters, and can swamp the part that does.
    """
    count, shapes = len(coefficients), len(link.estimated)
    contrast = np.eye(count, len(covariance))
    if shapes and link.anchors:
        contrast[:, -shapes:] = -AnchoredCurve(link, link.anchors).drift(link, coefficients)
    return contrast @ covariance @ contrast.T
