"""What a fitted model says of each variable: its shape, its effect on the PD and its test."""

from typing import Literal

import numpy as np

from loanscore.measures.calibration import ChiSquare
from loanscore.measures.ranking import Estimate
from loanscore.measures.threads import in_parallel
from loanscore.models.anchored_curve import without_drift
from loanscore.models.design import Design
from loanscore.models.diagnostics import variance_inflation
from loanscore.models.fit import Fit, TermTest
from loanscore.models.link_findings import ShapeEstimate, scale_test, shape_estimates
from loanscore.models.marginal_effects import MarginalEffect, marginal_effects
from loanscore.models.plain import Plain
from loanscore.models.term_tests import joint_test
from loanscore.models.terms import spans
from loanscore.models.variables import Category, Number, Values, take, with_value
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.grading import cleaned_loans
from loanscore.scorecard.loans import Loans
from loanscore.scorecard.profiles import Profile, profile

EFFECT_ROWS = 50_000
_SHAPE_ROWS = 1_000
_MOST_LEVELS = 12
_NEGLIGIBLE = 0.1
"""A reversal under this share of a curve's range does not change how it is described."""

Form = Literal[
    "rises", "falls", "flat", "falls, then rises", "rises, then falls", "uneven", "by level"
]


class Point(Plain):
    """The log-odds at one value, against the development loans' own, averaged over those loans."""

    label: str
    value: float | None
    """None for a level or a code."""
    effect: Estimate


class Reading(Plain):
    name: str
    label: str
    form: Form
    trend: Estimate | None
    """The rise in log-odds from the 10th percentile to the 90th, or from level to level."""
    riskiest: str | None
    """The level to which a category's trend runs, from its safest."""
    points: tuple[Point, ...]
    effects: tuple[MarginalEffect, ...]
    spread: float
    """The standard deviation, over loans, of the log-odds that it adds."""
    test: TermTest | None
    """Of its terms without other variables."""
    inflation: float | None


class Coefficient(Plain):
    name: str
    estimate: Estimate
    note: Literal["", "aliased", "separated", "at bound"]


class Readings(Plain):
    shapes: tuple[ShapeEstimate, ...]
    scale_test: ChiSquare | None
    variables: tuple[Reading, ...]
    """Strongest first."""
    profiles: tuple[Profile, ...]
    coefficients: tuple[Coefficient, ...]
    effect_rows: int


def coefficients(fit: Fit) -> tuple[Coefficient, ...]:
    notes: dict[str, Literal["", "aliased", "separated", "at bound"]] = {}
    notes |= dict.fromkeys(fit.at_bound, "at bound")
    notes |= dict.fromkeys(fit.separated, "separated")
    notes |= dict.fromkeys(fit.aliased, "aliased")
    return tuple(
        Coefficient(name=name, estimate=Estimate.normal(value, error), note=notes.get(name, ""))
        for name, value, error in zip(
            fit.equation.labels + fit.equation.scale_labels,
            fit.equation.coefficients + fit.equation.scale_coefficients,
            fit.std_errors,
            strict=False,
        )
    )


def read(card: Scorecard, loans: Loans) -> Readings:
    """`loans` are those that the model was fitted on."""
    fit, equation, sample = card.fit, card.equation, loans.sample()
    values = cleaned_loans(card, loans).values
    rows, few = sample.spread_rows(EFFECT_ROWS), sample.spread_rows(_SHAPE_ROWS)
    some, weight = take(values, rows), sample.weights[rows]
    effects = marginal_effects(fit, some, weight, _MOST_LEVELS)
    inflation = variance_inflation(equation, some, weight)
    readings = []
    for trait in equation.traits:
        curve = _Curve(fit, trait.name, take(values, few), sample.weights[few])
        points = _points(curve, trait)
        part = equation.without_scale().index(some, len(rows), trait.name)
        trend = riskiest = None
        if isinstance(trait, Category):
            risks = [point.effect.value for point in points]
            trend = curve.rise(int(np.argmin(risks)), int(np.argmax(risks)))
            riskiest = points[int(np.argmax(risks))].label
        elif trait.low < trait.high:
            trend = curve.rise(*trait.usual_range)
        readings.append(
            Reading(
                name=trait.name,
                label=trait.label,
                form=_form(trait, points),
                trend=trend,
                riskiest=riskiest,
                points=points,
                effects=tuple(effect for effect in effects if effect.variable == trait.name),
                spread=np.sqrt(np.cov(part, aweights=weight, ddof=0)),
                test=_own_test(fit, trait.name),
                inflation=inflation.get(trait.name),
            )
        )
    readings.sort(key=lambda reading: -reading.spread)
    by_name = equation.by_name
    return Readings(
        shapes=shape_estimates(fit),
        scale_test=scale_test(fit),
        variables=tuple(readings),
        profiles=tuple(
            in_parallel(
                lambda r: profile(by_name[r.name], loans.frame, values, sample),
                readings,
                sample.rows,
            )
        ),
        coefficients=coefficients(fit),
        effect_rows=len(rows),
    )


def _steady(fit: Fit) -> np.ndarray:
    return without_drift(fit.equation.link, np.array(fit.equation.coefficients), fit.covariance)


class _Curve:
    """The mean design row with one variable set to a value, which gives effects and errors."""

    def __init__(self, fit: Fit, name: str, values: Values, weight: np.ndarray) -> None:
        self.equation, self._name, self._values = fit.equation, name, values
        self._share = weight / weight.sum()
        touched = self.equation.terms_in(name)
        columns = np.r_[(0, *touched.values())]
        self._terms = list(touched)
        self._coefficients = np.array(self.equation.coefficients)[columns]
        self._covariance = _steady(fit)[np.ix_(columns, columns)]
        self._as_they_are = self._mean_row(values)

    def _mean_row(self, values: Values) -> np.ndarray:
        return Design.of(self._terms, values, len(self._share)).project(self._share)

    def _row(self, value: float) -> np.ndarray:
        setting = np.full(len(self._share), value)
        return self._mean_row(
            with_value(self.equation.variables, self._values, self._name, setting)
        )

    def _estimate(self, row: np.ndarray) -> Estimate:
        return Estimate.normal(
            row @ self._coefficients, np.sqrt(max(row @ self._covariance @ row, 0))
        )

    def at(self, value: float) -> Estimate:
        return self._estimate(self._row(value) - self._as_they_are)

    def rise(self, low: float, high: float) -> Estimate:
        return self._estimate(self._row(high) - self._row(low))


def _points(curve: _Curve, trait: Number | Category) -> tuple[Point, ...]:
    if isinstance(trait, Category):
        shown = enumerate(trait.levels[:_MOST_LEVELS])
        return tuple(
            Point(label=trait.describe(level), value=None, effect=curve.at(code))
            for code, level in shown
        )
    grid = curve.equation.grid(trait)
    low, high = trait.quantiles[1], trait.quantiles[-2]
    inner = grid[(grid >= low) & (grid <= high)]
    if len(inner) > 2:
        grid = (
            inner
            if curve.equation.is_piecewise(trait)
            else np.union1d(inner, np.linspace(low, high, 25))
        )
    codes = {f"code {code:g}": code for code in trait.special_codes}
    codes |= {"missing": np.nan} if trait.has_missing else {}
    return (
        *(Point(label=f"{value:g}", value=value, effect=curve.at(value)) for value in grid),
        *(Point(label=label, value=None, effect=curve.at(code)) for label, code in codes.items()),
    )


def _form(trait: Number | Category, points: tuple[Point, ...]) -> Form:
    if isinstance(trait, Category):
        return "by level"
    curve = np.array([point.effect.value for point in points if point.value is not None])
    slack = _NEGLIGIBLE * np.ptp(curve)

    def rises(part: np.ndarray) -> bool:
        return bool((np.maximum.accumulate(part) - part).max() <= slack)

    bottom, top = int(curve.argmin()), int(curve.argmax())
    forms: list[tuple[Form, bool]] = [
        ("flat", float(np.ptp(curve)) < 0.005),
        ("rises", rises(curve)),
        ("falls", rises(-curve)),
        ("falls, then rises", rises(-curve[: bottom + 1]) and rises(curve[bottom:])),
        ("rises, then falls", rises(curve[: top + 1]) and rises(-curve[top:])),
    ]
    return next((form for form, holds in forms if holds), "uneven")


def _own_test(fit: Fit, name: str) -> TermTest | None:
    equation = fit.equation
    own = [
        i for i, term in enumerate(equation.terms) if equation.traits_of(term.variables) == (name,)
    ]
    if len(own) < 2:
        return fit.tests[own[0]] if own else None
    columns = np.concatenate([np.r_[spans(equation.terms)[position]] for position in own])
    return joint_test(
        name, np.array(equation.coefficients)[columns], _steady(fit)[np.ix_(columns, columns)]
    )
