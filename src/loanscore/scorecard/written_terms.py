"""Terms that the modeller writes out: a formula, and that of a heteroskedastic scale."""

from collections.abc import Sequence

import polars as pl

from loanscore.conf.modelling import VariableSettings
from loanscore.conf.settings import Settings
from loanscore.errors import InputError
from loanscore.models.estimation import require_both_outcomes
from loanscore.models.fit import Fit
from loanscore.models.fitting import fit_terms
from loanscore.models.formula import Formula, parse, respelled
from loanscore.models.formula_terms import Frozen, category_columns, freeze
from loanscore.models.variables import Number
from loanscore.scorecard import screening
from loanscore.scorecard.columns import find, require
from loanscore.scorecard.declarations import Declaration, declare, in_model_units, variable_settings
from loanscore.scorecard.history import Prior, Specification
from loanscore.scorecard.loans import Loans
from loanscore.scorecard.rejects import unknown_for_rejects
from loanscore.scorecard.target import Target


def parsed(
    text: str, target: str, columns: Sequence[str], spoken_for: Sequence[str] = ()
) -> Formula:
    """The target may be left out of the text. A dot stands for every column not `spoken_for`."""
    text = text.strip().removeprefix("~")
    whole = text if "~" in text else f"`{target}` ~ {text}"
    taken = {find(name, columns) for name in (target, *spoken_for) if name}
    for_dot = [name for name in columns if name not in taken]
    formula = parse(respelled(whole, lambda name: find(name, columns)), for_dot)
    for name in (*formula.named, *formula.columns):
        require(name, columns, "named in the formula")
    return formula


def declare_formula(
    formula: Formula, frame: pl.DataFrame, settings: Settings
) -> dict[str, Declaration]:
    """Only the shapes that the settings declare are enforced on a formula."""
    said, categories = variable_settings(settings, frame.columns), category_columns(formula)
    declared = {}
    for name in formula.columns:
        if frame[name].dtype.is_temporal() and name not in categories:
            raise InputError(f"{name} holds dates, which a formula can use only as C({name}).")
        own = in_model_units(said.get(name, VariableSettings()), name, settings.table)
        declared[name] = declare(
            frame[name], own, as_category=name in categories, built_in_shape=False
        )
    return declared


def _frozen(
    text: str, loans: Loans, target: Target, settings: Settings
) -> tuple[Formula, Frozen, dict[str, Prior]]:
    formula = parsed(text, target.column, loans.columns, list(loans.roles.values()))
    if formula.target != target.column:
        raise InputError(
            f"The formula's target is {formula.target}, but the loans' is {target.column}."
        )
    said = variable_settings(settings, loans.columns)
    for name in formula.columns:
        found = screening.by_name(name, settings.model)
        if found and found.cause == "timing" and (name not in said or said[name].use != "in"):
            raise InputError(f"A scorecard cannot use {name}. {found.reason}")
        if unknown_for_rejects(loans, name):
            raise InputError(
                f"{name} is not known for most declined applications, so the formula cannot use it."
            )
    declared = declare_formula(formula, loans.frame, settings)
    variables = {name: found.variable for name, found in declared.items()}
    frozen = freeze(formula, variables, loans.frame, loans.sample().weight)
    return formula, frozen, {name: found.prior for name, found in declared.items()}


def specify_formula(
    text: str, loans: Loans, target: Target, settings: Settings
) -> tuple[Fit, Specification]:
    sample = loans.sample()
    require_both_outcomes(sample)
    formula, frozen, priors = _frozen(text, loans, target, settings)
    _refuse_contradictions(formula, loans, settings)
    shapes = {name: prior.shape for name, prior in priors.items() if prior.shape}
    fit = fit_terms(frozen.variables, frozen.terms, frozen.values, sample, shapes=shapes)
    return fit, Specification(priors=priors, formula=formula.text)


def _refuse_contradictions(formula: Formula, loans: Loans, settings: Settings) -> None:
    """What steers the search would otherwise be ignored."""
    if settings.model.style == "binned":
        raise InputError(
            "The binned style is for the automatic search. In a formula, write bins(x)."
        )
    for name, said in variable_settings(settings, loans.columns).items():
        is_named = name in formula.columns
        is_absent = not is_named and name not in (settings.model.scale_formula or "")
        if (
            said.knots
            or said.bins
            or said.style
            or (said.use == "out" and is_named)
            or (said.use == "in" and is_absent)
        ):
            raise InputError(
                f"[variables.{name}] chooses terms, which the formula does here. Write its knots "
                "or bins in the formula, and put it in or leave it out there."
            )


def with_scale(
    text: str,
    fit: Fit,
    specification: Specification,
    loans: Loans,
    target: Target,
    settings: Settings,
) -> tuple[Fit, Specification]:
    """The fit with the scale's terms added at zero, ready to be estimated."""
    _, frozen, priors = _frozen(text, loans, target, settings)
    equation, all_priors = fit.equation, priors | specification.priors
    for variable in frozen.variables:
        known = equation.by_name.get(variable.name, variable)
        if variable.name in priors and all_priors[variable.name].shape:
            raise InputError(
                f"A shape cannot hold for {variable.name} while it is in the scale. Take it out of "
                'the scale, or set its monotone = "none".'
            )
        if known.kind != variable.kind or (isinstance(known, Number) and known.special_codes):
            raise InputError(
                f"{variable.name} cannot be in the scale: it has special codes, or is a category "
                "in one formula only."
            )
    added = tuple(
        variable for variable in frozen.variables if variable.name not in equation.by_name
    )
    changes = {
        "variables": equation.variables + added,
        "scale_terms": tuple(frozen.terms),
        "scale_coefficients": (0.0,) * sum(term.width for term in frozen.terms),
    }
    return (
        fit.model_copy(update={"equation": equation.model_copy(update=changes)}),
        specification.model_copy(update={"priors": all_priors, "scale_formula": text}),
    )
