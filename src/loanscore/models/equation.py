"""Cleaning rules, terms and coefficients: everything needed to turn a loan into a PD."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import polars as pl
from pydantic import model_validator

from loanscore.models.links import Link
from loanscore.models.plain import Plain
from loanscore.models.terms import Effect, Term, labels_of, spans, sums_of, turning_points
from loanscore.models.variables import (
    Category,
    Cleaned,
    Number,
    Values,
    Variable,
    clean,
    with_value,
)


class Equation(Plain):
    """PD = F((intercept + the terms' effects) / exp(the scale terms' effects))."""

    variables: tuple[Variable, ...]
    terms: tuple[Term, ...]
    coefficients: tuple[float, ...]
    link: Link = Link()
    scale_terms: tuple[Term, ...] = ()
    scale_coefficients: tuple[float, ...] = ()

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        needed = {name for term in self.terms + self.scale_terms for name in term.variables}
        if len(self.coefficients) != len(self.labels) or needed - set(self.by_name):
            raise ValueError("the coefficients, terms and variables do not match")
        if (
            len(self.scale_coefficients) != len(self.scale_labels)
            or list(self.link.shapes) != self.link.free
        ):
            raise ValueError("the scale or the link is incomplete")
        if not np.isfinite(self.coefficients + self.scale_coefficients).all():
            raise ValueError("a coefficient is not finite")
        return self

    @property
    def by_name(self) -> dict[str, Number | Category]:
        return {variable.name: variable for variable in self.variables}

    @property
    def inputs(self) -> list[Number | Category]:
        """The variables that are read from columns."""
        return [variable for variable in self.variables if not variable.sources]

    @property
    def traits(self) -> list[Number | Category]:
        """The variables to which effects and reasons are attributed."""
        used = {
            trait
            for term in self.terms + self.scale_terms
            for trait in self.traits_of(term.variables)
        }
        return [variable for variable in self.variables if variable.name in used]

    def traits_of(self, names: Sequence[str]) -> tuple[str, ...]:
        variables = map(self.by_name.__getitem__, names)
        found = (t for v in variables for t in ((v.name,) if v.is_trait else v.sources))
        return tuple(dict.fromkeys(found))

    @property
    def labels(self) -> list[str]:
        return labels_of(self.terms)

    @property
    def scale_labels(self) -> list[str]:
        return [f"scale:{label}" for term in self.scale_terms for label in term.labels]

    @property
    def is_plain_logit(self) -> bool:
        """Whether the terms' effects add up to the log-odds."""
        return self.link.is_logit and not self.scale_terms

    @property
    def effects(self) -> list[Effect]:
        return _effects(self.terms, self.coefficients)

    @property
    def scale_effects(self) -> list[Effect]:
        return _effects(self.scale_terms, (0.0, *self.scale_coefficients))

    def clean(self, frame: pl.DataFrame) -> Cleaned:
        return clean(self.variables, frame)

    def numerator(self, values: Values, rows: int) -> np.ndarray:
        return sums_of([self.effects], values, rows, self.coefficients[0])[0]

    def shrink(self, values: Values, rows: int) -> np.ndarray:
        """One over each loan's scale."""
        return np.exp(-sums_of([self.scale_effects], values, rows)[0])

    def index(self, values: Values, rows: int, trait: str | None = None) -> np.ndarray:
        """What the link turns into a PD. With `trait`, parts that lack it may be left out."""
        if self.scale_terms:
            return self.numerator(values, rows) * self.shrink(values, rows)
        if trait is None:
            return self.numerator(values, rows)
        places = self.terms_in(trait).items()
        effects = [term.effect(np.array(self.coefficients[place])) for term, place in places]
        return sums_of([effects], values, rows)[0]

    def terms_in(self, trait: str) -> dict[Term, slice]:
        """The terms that involve a trait, and where their coefficients lie."""
        names = {
            v.name for v in self.variables if trait in ((v.name,) if v.is_trait else v.sources)
        }
        places = zip(self.terms, spans(self.terms), strict=True)
        return {term: place for term, place in places if names.intersection(term.variables)}

    def probability(self, index: np.ndarray) -> np.ndarray:
        return self.link.probability(index)

    def predict(self, frame: pl.DataFrame) -> np.ndarray:
        return self.probability(self.index(self.clean(frame).values, frame.height))

    def without_scale(self) -> Equation:
        """The numerator alone, whose parts add up."""
        return self.model_copy(update={"scale_terms": (), "scale_coefficients": ()})

    def with_intercept(self, intercept: float) -> Equation:
        return self.model_copy(update={"coefficients": (float(intercept), *self.coefficients[1:])})

    def grid(self, variable: Number) -> np.ndarray:
        """The values at which a number's effect can turn."""
        return turning_points(variable, self.terms)

    def is_piecewise(self, variable: Number) -> bool:
        """Whether the effect is straight between the points of its grid."""
        return not any(
            variable.name in other.sources and not other.is_trait for other in self.variables
        )

    def mean_effects(
        self, name: str, tried: np.ndarray, values: Values, weight: np.ndarray
    ) -> np.ndarray:
        """The part of the index that involves a variable, averaged over loans, at each value."""
        rows, trait = len(weight), self.traits_of([name])[0]
        terms = [*self.terms, *self.scale_terms] if self.scale_terms else self.terms_in(trait)
        needed = needed_by(list(terms), self.variables)
        repeated = {v.name: np.tile(values[v.name], len(tried)) for v in needed}
        changed = with_value(needed, repeated, name, np.repeat(tried, rows))
        index = self.index(changed, rows * len(tried), trait).reshape(len(tried), rows)
        return index @ weight / weight.sum()

    def with_cautious_fallbacks(self, values: Values, weight: np.ndarray) -> Equation:
        """Give each variable the development value with the highest average risk on these loans."""
        variables = []
        for variable in self.variables:
            if isinstance(variable, Category):
                tried = np.arange(len(variable.levels))
            else:
                # The extremes are left out, since one outlier may set them.
                grid = self.grid(variable)
                inner = grid[(grid >= variable.quantiles[1]) & (grid <= variable.quantiles[-2])]
                tried = grid if len(inner) < 3 else inner
            riskiest = tried[self.mean_effects(variable.name, tried, values, weight).argmax()]
            variables.append(variable.model_copy(update={"fallback": riskiest.item()}))
        return self.model_copy(update={"variables": tuple(variables)})


def _effects(terms: Sequence[Term], coefficients: Sequence[float]) -> list[Effect]:
    places = zip(terms, spans(terms), strict=True)
    return [term.effect(np.array(coefficients[place])) for term, place in places]


def needed_by(terms: Sequence[Term], variables: Sequence[Variable]) -> tuple[Variable, ...]:
    """The variables that the terms use, and those from which they are computed."""
    names = {name for term in terms for name in term.variables}
    names |= {source for v in variables if v.name in names for source in v.sources}
    return tuple(variable for variable in variables if variable.name in names)
