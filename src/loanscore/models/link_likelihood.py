"""The likelihood of any link, with free shapes and multiplicative heteroskedasticity."""

from functools import cached_property

import numpy as np
from scipy.special import expit

from loanscore.models.anchored_curve import AnchoredCurve, Derivatives
from loanscore.models.design import Design
from loanscore.models.likelihood import bernoulli
from loanscore.models.links import SHAPE_BOUNDS
from loanscore.models.sample import Sample


class _Point:
    """The loans at one value of the parameters."""

    def __init__(
        self, curve: AnchoredCurve, numerator: np.ndarray, log_scale: np.ndarray, shapes: np.ndarray
    ) -> None:
        self._curve, self._shapes = curve, shapes
        self.shrink = np.exp(-log_scale.clip(-50, 50))
        self.index = numerator * self.shrink
        self.log_odds = curve.log_odds(shapes, self.index)

    @cached_property
    def risk(self) -> np.ndarray:
        return expit(self.log_odds)

    @cached_property
    def derivatives(self) -> Derivatives:
        return self._curve.derivatives(self._shapes, self.index)

    @cached_property
    def first(self) -> np.ndarray:
        return self.derivatives.first()


class Linked:
    """The log-odds are L(x′b / exp(z′γ); shapes), and θ is b, then γ, then the shapes."""

    def __init__(
        self, design: Design, scale: np.ndarray, sample: Sample, curve: AnchoredCurve
    ) -> None:
        self.design, self.scale, self.sample, self.curve = design, scale, sample, curve
        self._weight, self._theta = sample.weights, np.empty(0)

    def taking(self, rows: np.ndarray, sample: Sample) -> Linked:
        return Linked(self.design.taking(rows), self.scale[rows], sample, self.curve)

    def split(self, theta: np.ndarray) -> list[np.ndarray]:
        return np.split(theta, np.cumsum([self.design.width, self.scale.shape[1]]))

    def _at(self, theta: np.ndarray) -> _Point:
        if not np.array_equal(theta, self._theta):
            slopes, spreads, shapes = self.split(theta)
            self._point = _Point(
                self.curve, self.design.times(slopes), self.scale @ spreads, shapes
            )
            self._theta = theta
        return self._point

    def residuals(self, theta: np.ndarray) -> np.ndarray:
        return self.sample.is_bad - self._at(theta).risk

    def curvatures(self, theta: np.ndarray) -> np.ndarray:
        point = self._at(theta)
        return self._weight * point.risk * expit(-point.log_odds)

    def value(self, theta: np.ndarray) -> float:
        return bernoulli(self._at(theta).log_odds, self.sample.is_bad, self._weight)

    def _slopes(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds' gradient: the factor on x, and the columns for γ and the shapes."""
        point = self._at(theta)
        along = point.first[:, 0]
        return along * point.shrink, np.hstack(
            [self.scale * -(along * point.index)[:, None], point.first[:, 1:]]
        )

    def gradient(self, theta: np.ndarray) -> np.ndarray:
        (factor, others), pull = self._slopes(theta), self._weight * self.residuals(theta)
        return np.append(self.design.project(factor * pull), pull @ others)

    def group_sums(self, theta: np.ndarray, pull: np.ndarray, group: np.ndarray) -> np.ndarray:
        factor, others = self._slopes(theta)
        sums = [np.bincount(group, pull * column) for column in others.T]
        return np.column_stack([self.design.group_sums(pull * factor, group), *sums])

    def outer(self, theta: np.ndarray, weight: np.ndarray) -> np.ndarray:
        factor, others = self._slopes(theta)
        weighted = others * weight[:, None]
        cross = self.design.project(weighted * factor[:, None])
        return np.block(
            [[self.design.gram(weight * factor * factor), cross], [cross.T, others.T @ weighted]]
        )

    def observed(self, theta: np.ndarray) -> np.ndarray:
        """The expected information, less Σ w (y − PD) times the log-odds' Hessian."""
        point, scale = self._at(theta), self.scale
        pull, curvature = self._weight * self.residuals(theta), self.curvatures(theta)
        (in_index, in_shapes), along = point.derivatives.second(), point.first[:, 0]
        # Against e: first of e itself, then of each shape.
        mixed = (curvature * along)[:, None] * point.first - pull[:, None] * in_index
        of_scale = scale * (pull * along - mixed[:, 0] * point.index)[:, None]
        others = np.hstack([of_scale, mixed[:, 1:]])
        cross = self.design.project(others * point.shrink[:, None])
        scale_rows = -(scale * point.index[:, None]).T @ others
        shapes = point.first[:, 1:]
        shape_block = shapes.T @ (shapes * curvature[:, None])
        shape_block -= (pull @ in_shapes).reshape(shape_block.shape)
        corner = np.vstack(
            [scale_rows, np.hstack([scale_rows[:, scale.shape[1] :].T, shape_block])]
        )
        weight = mixed[:, 0] * point.shrink**2
        negative = np.flatnonzero(weight < 0)
        gram = self.design.gram(weight.clip(min=0)) - self.design.taking(negative).gram(
            -weight[negative]
        )
        return np.block([[gram, cross], [cross.T, corner]])

    def information(self, theta: np.ndarray) -> np.ndarray:
        """The observed information where it is positive definite, and otherwise the expected."""
        observed, free = self.observed(theta), self.curve.link.free
        gradient = self.gradient(theta)
        for position, name in enumerate(free, len(theta) - len(free)):
            low, high = SHAPE_BOUNDS[name]
            if abs(theta[position] - (low if gradient[position] < 0 else high)) < 1e-9:
                # A shape pressed against its bound will not move, whatever its curvature.
                stiffness = abs(observed[position, position]) + 1
                observed[position, :] = observed[:, position] = 0
                observed[position, position] = stiffness
        if is_positive_definite(observed):
            return observed
        expected = self.outer(theta, self.curvatures(theta))
        # Damped, since a shape that the loans say little about would otherwise leap.
        return expected + np.diag(0.1 * (np.arange(len(theta)) >= len(theta) - len(free)))


def is_positive_definite(matrix: np.ndarray) -> bool:
    """Allowing for columns that only a penalty identifies."""
    sizes = np.sqrt(np.abs(np.diag(matrix)) + 1e-300)
    return bool(
        np.isfinite(matrix).all()
        and np.linalg.eigvalsh(matrix / np.outer(sizes, sizes))[0] > -1e-10
    )
