"""The distributions behind the links, with both tails computed directly in logs."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy  # which loads scipy.special on first use, so that scoring a logit never does

Pair = tuple[np.ndarray, np.ndarray]

_TINY = 1e-290
_NEARLY_NORMAL = 3e-3
"""Below this |Q| the gamma functions lose digits, and the Wilson-Hilferty form has them all."""


class Distribution(Protocol):
    def log_tails(self, u: np.ndarray) -> Pair:
        """ln F(u) and ln(1 − F(u))."""
        ...

    def log_density(self, u: np.ndarray) -> Pair:
        """ln f(u) and its derivative."""
        ...

    def quantile(self, share: np.ndarray) -> np.ndarray: ...


def _log_or_mills(
    tail: np.ndarray, is_lost: np.ndarray, log_density: np.ndarray, slope: np.ndarray
) -> np.ndarray:
    """Where a tail underflows, it is its density over the density's rate of decay."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(is_lost | (tail < _TINY), log_density - np.log(np.abs(slope)), np.log(tail))


def _complement(log_share: np.ndarray) -> np.ndarray:
    """ln(1 − exp(x)), accurately at both ends."""
    with np.errstate(divide="ignore"):
        return np.where(
            log_share < -0.7, np.log1p(-np.exp(log_share)), np.log(-np.expm1(log_share))
        )


def _both_tails(smaller: np.ndarray, is_lower: np.ndarray) -> Pair:
    larger = _complement(np.minimum(smaller, 0))
    return np.where(is_lower, smaller, larger), np.where(is_lower, larger, smaller)


@dataclass(frozen=True)
class Logistic:
    def log_tails(self, u: np.ndarray) -> Pair:
        return scipy.special.log_expit(u), scipy.special.log_expit(-u)

    def log_density(self, u: np.ndarray) -> Pair:
        return -np.abs(u) - 2 * np.log1p(np.exp(-np.abs(u))), -np.tanh(u / 2)

    def quantile(self, share: np.ndarray) -> np.ndarray:
        return scipy.special.logit(share)


@dataclass(frozen=True)
class Egb2:
    """F(u) = I(logistic(u); p, q)."""

    p: float
    q: float

    def log_tails(self, u: np.ndarray) -> Pair:
        # The tail on u's side of the mode is the one that can be small.
        is_lower = u < np.log(self.p / self.q)
        a, b = np.where(is_lower, self.p, self.q), np.where(is_lower, self.q, self.p)
        toward = np.where(is_lower, u, -u)
        tail = scipy.special.betainc(a, b, scipy.special.expit(toward))
        if (is_rounded := toward > 10).any():  # logistic(u) is too near 1 to hold its digits
            tail[is_rounded] = scipy.special.betaincc(
                b[is_rounded], a[is_rounded], scipy.special.expit(-toward[is_rounded])
            )
        return _both_tails(_log_or_mills(tail, toward < -650, *self.log_density(u)), is_lower)

    def log_density(self, u: np.ndarray) -> Pair:
        logs = self.p * scipy.special.log_expit(u) + self.q * scipy.special.log_expit(-u)
        slope = self.p * scipy.special.expit(-u) - self.q * scipy.special.expit(u)
        return logs - scipy.special.betaln(self.p, self.q), slope

    def quantile(self, share: np.ndarray) -> np.ndarray:
        below, above = (
            scipy.special.betaincinv(self.p, self.q, share),
            scipy.special.betaincinv(self.q, self.p, 1 - share),
        )
        return np.log(below) - np.log(above)

    def in_prentices_form(self) -> Prentice:
        spread = 1 / self.p + 1 / self.q
        skew = (1 / self.p - 1 / self.q) / np.sqrt(spread)
        return Prentice(skew, (spread - skew**2) / 2)


@dataclass(frozen=True)
class _LogGamma:
    """F(u) = G(a, exp(u))."""

    a: float

    def log_tails(self, u: np.ndarray) -> Pair:
        is_lower, x = u < np.log(self.a), np.exp(np.minimum(u, 600))
        tail = np.empty_like(x)
        tail[is_lower] = scipy.special.gammainc(self.a, x[is_lower])
        tail[~is_lower] = scipy.special.gammaincc(self.a, x[~is_lower])
        return _both_tails(_log_or_mills(tail, u < -650, *self.log_density(u)), is_lower)

    def log_density(self, u: np.ndarray) -> Pair:
        x = np.exp(np.minimum(u, 600))
        return self.a * np.minimum(u, 600) - x - scipy.special.gammaln(self.a), self.a - x

    def quantile(self, share: np.ndarray) -> np.ndarray:
        return np.log(scipy.special.gammaincinv(self.a, share))


@dataclass(frozen=True)
class Prentice:
    """EGB2 with its mode at zero, in the parameters Q and P in which its limits are finite points.

    P = 0 is the log-gamma family, and Q = P = 0 the normal.
    """

    skew: float
    tails: float

    @property
    def _inner(self) -> tuple[Egb2 | _LogGamma, float, float] | None:
        """The distribution of shift + scale · v, that shift and scale. None if nearly normal."""
        skew, tails = self.skew, self.tails
        if tails < 1e-9:
            if abs(skew) < _NEARLY_NORMAL:
                return None
            return _LogGamma(skew**-2), -2 * np.log(abs(skew)), skew
        scale = np.sqrt(skew**2 + 2 * tails)
        near, far = 2 / (scale * (scale + abs(skew))), (scale + abs(skew)) / (scale * tails)
        p, q = (near, far) if skew > 0 else (far, near)
        return Egb2(p, q), np.log(p / q), scale

    def _normalised(self, v: np.ndarray) -> np.ndarray:
        return v * scipy.special.exprel(np.minimum(self.skew * v / 3, 200)) + self.skew / 3

    def log_tails(self, v: np.ndarray) -> Pair:
        if self._inner is None:
            return scipy.special.log_ndtr(self._normalised(v)), scipy.special.log_ndtr(
                -self._normalised(v)
            )
        inner, shift, scale = self._inner
        lower, upper = inner.log_tails(shift + scale * v)
        return (lower, upper) if scale > 0 else (upper, lower)

    def log_density(self, v: np.ndarray) -> Pair:
        if self._inner is None:
            z, bend = self._normalised(v), np.minimum(self.skew * v / 3, 200)
            return bend - z**2 / 2 - np.log(2 * np.pi) / 2, self.skew / 3 - z * np.exp(bend)
        inner, shift, scale = self._inner
        density, slope = inner.log_density(shift + scale * v)
        return density + np.log(abs(scale)), slope * scale

    def quantile(self, share: np.ndarray) -> np.ndarray:
        if self._inner is None:
            z = scipy.special.ndtri(share) - self.skew / 3
            return 3 * np.log1p(self.skew * z / 3) / self.skew if self.skew else z
        inner, shift, scale = self._inner
        return (inner.quantile(share if scale > 0 else 1 - share) - shift) / scale


@dataclass(frozen=True)
class Sgt:
    """The skewed generalized t, with its mode at zero. 1/ν = 0 is the skewed GED."""

    skew: float
    k: float
    inverse_nu: float

    @property
    def _inner(self) -> tuple[Egb2 | _LogGamma, float]:
        """The distribution of ln a + shift, where a = (|u| / c)^k, and that shift."""
        if self.inverse_nu < 1e-9:
            return _LogGamma(1 / self.k), -np.log(self.k)
        return Egb2(1 / self.k, 1 / (self.inverse_nu * self.k)), np.log(self.inverse_nu)

    def _sides(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """c, |u| and ln a + shift."""
        width, size = np.where(u < 0, 1 - self.skew, 1 + self.skew), np.maximum(np.abs(u), 1e-30)
        return width, size, self.k * np.log(size / width) + self._inner[1]

    def log_tails(self, u: np.ndarray) -> Pair:
        width, _, inner = self._sides(u)
        return _both_tails(np.log(width / 2) + self._inner[0].log_tails(inner)[1], u < 0)

    def log_density(self, u: np.ndarray) -> Pair:
        width, size, inner = self._sides(u)
        density = self._inner[0].log_density(inner)[0] + np.log(width / 2 * self.k / size)
        a = np.exp(np.minimum(inner - self._inner[1], 600))
        return density, -np.sign(u) * (1 + self.inverse_nu) / (1 + self.inverse_nu * a) * a / size

    def quantile(self, share: np.ndarray) -> np.ndarray:
        is_left = share < (1 - self.skew) / 2
        width = np.where(is_left, 1 - self.skew, 1 + self.skew)
        inside = 1 - np.where(is_left, share, 1 - share) * 2 / width
        inner, shift = self._inner
        size = width * np.exp((inner.quantile(np.maximum(inside, 1e-14)) - shift) / self.k)
        return np.where(is_left, -size, size)
