"""The links: the logit, and the EGB2 and skewed generalized t families with all that they nest."""

from collections.abc import Mapping
from math import exp, log
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from loanscore.errors import InputError
from loanscore.models.distributions import Distribution, Egb2, Logistic, Prentice, Sgt
from loanscore.models.plain import Plain

_PRENTICE, _BURR, _SGT = ("Q", "P"), ("inverse_p", "inverse_q"), ("lambda", "log_k", "inverse_nu")
SHAPE_BOUNDS = {
    "Q": (-5.0, 5.0),
    "P": (0.0, 50.0),
    "inverse_p": (0.0, 50.0),
    "inverse_q": (0.0, 50.0),
    "lambda": (-0.95, 0.95),
    "log_k": (0.0, log(20)),  # below k = 1 the density has a cusp
    "inverse_nu": (0.0, 4.0),
}
"""Shapes are estimated in these forms, in which every limit of a family is a finite point."""
LINKS: dict[str, tuple[tuple[str, ...], dict[str, float]]] = {
    "logit": (_BURR, {"inverse_p": 1, "inverse_q": 1}),
    "probit": (_PRENTICE, {"Q": 0, "P": 0}),
    "cloglog": (_PRENTICE, {"Q": 1, "P": 0}),
    "loglog": (_PRENTICE, {"Q": -1, "P": 0}),
    "cauchit": (_SGT, {"lambda": 0, "log_k": log(2), "inverse_nu": 1}),
    "laplace": (_SGT, {"lambda": 0, "log_k": 0, "inverse_nu": 0}),
    "burr2": (_BURR, {"inverse_q": 1}),
    "scobit": (_BURR, {"inverse_p": 1}),
    "log-gamma": (_PRENTICE, {"P": 0}),
    "t": (_SGT, {"lambda": 0, "log_k": log(2)}),
    "ged": (_SGT, {"lambda": 0, "inverse_nu": 0}),
    "egb2": (_PRENTICE, {}),
    "sged": (_SGT, {"inverse_nu": 0}),
    "gt": (_SGT, {"lambda": 0}),
    "skewed-t": (_SGT, {"log_k": log(2)}),
    "sgt": (_SGT, {}),
}
"""Each link's shapes, and those of them that it holds fixed."""
_SPELLINGS = {name.replace("-", ""): name for name in LINKS} | {
    "burrii": "burr2",
    "burr": "burr2",
    "robit": "t",
    "skewt": "skewed-t",
}
_STARTS: dict[tuple[str, ...], list[tuple[float, ...]]] = {
    _PRENTICE: [(0, 1), (0, 0), (1, 0), (-1, 0)],
    _BURR: [(1, 1), (0, 0), (4, 4)],
    _SGT: [
        (0, log(2), 0.14),
        (0, log(2), 0),
        (0, 0.15, 0),
        (0.4, log(2), 0.3),
        (-0.4, log(2), 0.3),
        (0, 1.5, 1),
    ],
}
_LIMITS = {
    ("P", 0.0): "the log-gamma limit",
    ("inverse_p", 0.0): "the limit of infinite p",
    ("inverse_q", 0.0): "the limit of infinite q",
    ("inverse_nu", 0.0): "the limit of infinite ν, the GED",
    ("log_k", 0.0): "k = 1, the sharpest peak allowed",
    ("log_k", log(20)): "k = 20, the flattest peak allowed",
}


class Link(Plain):
    name: str = "logit"
    fixed: dict[str, float] = Field(default_factory=dict)
    """Shapes that the modeller fixed."""
    shapes: dict[str, float] = Field(default_factory=dict)
    """The free shapes' estimates. Empty before a fit."""
    anchors: tuple[float, float] | None = None
    """The two log-odds at which the fit pinned the link to the logit."""
    has_mode_at_zero: bool = False
    """A heteroskedastic model scales about the mode, so it takes every EGB2 in Prentice's form."""

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        given = self.fixed | self.shapes
        if self.name not in LINKS or not all(
            name in SHAPE_BOUNDS and SHAPE_BOUNDS[name][0] <= value <= SHAPE_BOUNDS[name][1]
            for name, value in given.items()
        ):
            raise ValueError("the link or one of its shapes is unknown")
        return self

    @classmethod
    def named(cls, name: str, shape: Mapping[str, float] | None = None) -> Self:
        """`shape` fixes some shapes, by their textbook names: p, q, Q, P, lambda, k or nu."""
        known = _SPELLINGS.get("".join(filter(str.isalnum, name.lower())))
        if known is None:
            raise InputError(f"There is no link {name!r}. The links are: {', '.join(LINKS)}.")
        fixed = dict(_as_estimated(key, value) for key, value in (shape or {}).items())
        link = cls.model_construct(name=known, fixed=fixed, shapes={})
        for key, value in fixed.items():
            if key not in link.family or key in LINKS[known][1]:
                raise InputError(f"The {known} link has no shapes {', '.join(shape or ())} to fix.")
            if not SHAPE_BOUNDS[key][0] <= value <= SHAPE_BOUNDS[key][1]:
                raise InputError(
                    f"{key} must lie from {SHAPE_BOUNDS[key][0]:g} to {SHAPE_BOUNDS[key][1]:g}."
                )
        return cls(name=known, fixed=fixed)

    @property
    def family(self) -> tuple[str, ...]:
        return (
            _BURR if self.name == "egb2" and set(self.fixed) & set(_BURR) else LINKS[self.name][0]
        )

    @property
    def held(self) -> dict[str, float]:
        return LINKS[self.name][1] | self.fixed

    @property
    def free(self) -> list[str]:
        return [name for name in self.family if name not in self.held]

    @property
    def estimated(self) -> list[str]:
        """The free shapes that ended inside their bounds, and so have standard errors."""
        return [name for name, value in self.shapes.items() if value not in SHAPE_BOUNDS[name]]

    @property
    def limits(self) -> list[str]:
        """In words, each bound on which a free shape ended."""
        ended = [item for item in self.shapes.items() if item[0] not in self.estimated]
        return [
            _LIMITS.get((name, value), f"the bound {name} = {value:g}") for name, value in ended
        ]

    @property
    def is_logit(self) -> bool:
        return self.name == "logit"

    @property
    def starts(self) -> list[tuple[float, ...]]:
        """Local maxima occur, so a first fit starts from several simpler links."""
        if self.shapes:
            return [tuple(self.shapes[name] for name in self.free)]
        points = (dict(zip(self.family, start, strict=True)) for start in _STARTS[self.family])
        return list(dict.fromkeys(tuple(point[name] for name in self.free) for point in points))

    def at(self, shapes: np.ndarray | tuple[float, ...]) -> Link:
        inside = {
            name: float(np.clip(value, *SHAPE_BOUNDS[name]))
            for name, value in zip(self.free, shapes, strict=True)
        }
        return self.model_copy(update={"shapes": inside})

    def nudged(self, name: str) -> tuple[Link, Link, float]:
        """The link a little above and below an estimated shape, and the distance between them."""
        value, (low, high) = self.shapes[name], SHAPE_BOUNDS[name]
        step = min(1e-5, (value - low) / 100, (high - value) / 100)
        up, down = (
            self.model_copy(update={"shapes": self.shapes | {name: value + way * step}})
            for way in (1, -1)
        )
        return up, down, 2 * step

    @property
    def distribution(self) -> Distribution:
        if self.is_logit:
            return Logistic()
        values = [(self.held | self.shapes)[name] for name in self.family]
        if self.family == _SGT:
            return Sgt(values[0], exp(values[1]), values[2])
        if self.family == _PRENTICE:
            return Prentice(*values)
        inverse_p, inverse_q = values
        if min(values) < 1e-9:
            return Prentice(inverse_p**0.5 - inverse_q**0.5, 0)
        textbook = Egb2(1 / inverse_p, 1 / inverse_q)
        return textbook.in_prentices_form() if self.has_mode_at_zero else textbook

    def probability(self, index: np.ndarray) -> np.ndarray:
        return logistic(self.log_odds(index))

    def log_odds(self, index: np.ndarray) -> np.ndarray:
        return index if self.is_logit else np.subtract(*self.distribution.log_tails(index))


def logistic(log_odds: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-log_odds))


def textbook_form(name: str, value: float) -> tuple[str, float]:
    """A shape as the textbooks give it."""
    if name == "log_k":
        return "k", exp(value)
    if name.startswith("inverse_"):
        return name.removeprefix("inverse_"), 1 / value if value else np.inf
    return name, value


def _as_estimated(name: str, value: float) -> tuple[str, float]:
    if name in ("p", "q", "nu", "k") and value <= 0:
        raise InputError(f"The shape {name} must be above zero.")
    if name in ("p", "q", "nu"):
        return f"inverse_{name}", 1 / value
    return ("log_k", log(value)) if name == "k" else (name, value)
