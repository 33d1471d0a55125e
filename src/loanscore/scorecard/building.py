"""Make a `Scorecard`: by the automatic search, from a formula, or again on more loans."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from loanscore.conf.settings import Settings, SettingsSource, load_settings
from loanscore.errors import InputError
from loanscore.measures.calibration import band_edges
from loanscore.measures.stability import bin_shares
from loanscore.models.cohorts import level_shift
from loanscore.models.fit import Fit
from loanscore.models.formula import Formula, parse
from loanscore.models.formula_terms import category_columns
from loanscore.models.sample import ErrorKind
from loanscore.models.variables import Category, Number, Values
from loanscore.scorecard import screening
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.columns import model_names, require
from loanscore.scorecard.declarations import Declaration, variable_settings
from loanscore.scorecard.grading import with_development_figures
from loanscore.scorecard.history import Level, Specification
from loanscore.scorecard.loans import VINTAGE, FittedLoans, Loans
from loanscore.scorecard.points import with_whole_points
from loanscore.scorecard.reasons import reference_means
from loanscore.scorecard.refitting import fit_again
from loanscore.scorecard.specification import declare_formula, specify, specify_formula
from loanscore.scorecard.table_loans import blamed_on, columns_of, read_lenders_table, table_loans
from loanscore.scorecard.target import Target
from loanscore.scorecard.watch_baseline import with_baseline


def build_scorecard(
    loans: Any,
    target: str | None = None,
    *,
    settings: SettingsSource = None,
    preset: str | None = None,
    style: str | None = None,
    bad_value: str | float | None = None,
    id: str | None = None,
    date: str | None = None,
    weight: str | None = None,
    weight_kind: str | None = None,
) -> Scorecard:
    """Choose terms automatically, and fit them on every labelled row of a frame or file.

    The keywords are shorthand for the settings of the same names.
    """
    chosen = load_settings(settings).changed(
        model={"preset": preset, "style": style},
        table={
            "target": target,
            "id": id,
            "date": date,
            "weight": weight,
            "weight_kind": weight_kind,
        }
        | {"bad_values": None if bad_value is None else [bad_value]},
    )
    chosen = chosen.changed(table={"target": chosen.table.target or "is_bad"})
    raw = read_lenders_table(loans, chosen)
    with blamed_on(loans):
        found, outcome = table_loans(raw, chosen.table)
        labelled = found.labelled()
        card = with_development_figures(develop(labelled, outcome, chosen), labelled)
        return with_baseline(card, labelled, chosen)


def develop(loans: Loans, target: Target, settings: Settings) -> Scorecard:
    """Learn everything from these loans alone."""
    if settings.model.formula is None:
        return _finished(*specify(loans, settings), loans, target, settings)
    text = settings.model.formula
    formula = _parsed(
        text if "~" in text else f"`{target.column}` ~ {text}",
        [c for c in loans.columns if c not in loans.roles.values()],
        [*loans.columns, target.column],
    )
    if formula.target != target.column:
        raise InputError(
            f"The formula's target is {formula.target}, but the loans' is {target.column}."
        )
    said = variable_settings(settings, loans.columns)
    for name in formula.columns:
        found = screening.by_name(name, settings.model)
        if found and found.cause == "timing" and (name not in said or said[name].use != "in"):
            raise InputError(f"A scorecard cannot use {name}. {found.reason}")
    declared = declare_formula(formula, loans.frame, settings)
    fit, specification = specify_formula(formula, declared, loans.frame, loans.sample())
    return _finished(fit, specification, loans, target, settings)


def fit(
    formula: str,
    loans: Any,
    *,
    link: str = "logit",
    errors: ErrorKind | None = None,
    cluster: str | None = None,
    weight: str | None = None,
    weight_kind: str | None = None,
    bad_value: str | float | None = None,
    settings: SettingsSource = None,
) -> Scorecard:
    """One model, exactly as written, on every row that has all the formula's values."""
    if link != "logit":
        raise InputError(f"There is no link {link!r}. The only link is 'logit'.")
    chosen = load_settings(settings)
    columns = list(model_names(columns_of(loans, chosen.files), chosen.table).values())
    with blamed_on(loans):
        parsed = _parsed(
            formula, [name for name in columns if name not in (weight, cluster)], columns
        )
    chosen = chosen.changed(
        table={"target": parsed.target, "weight": weight, "weight_kind": weight_kind}
        | {"bad_values": None if bad_value is None else [bad_value]}
    )
    raw = read_lenders_table(loans, chosen, parsed.columns, list(category_columns(parsed)))
    with blamed_on(loans):
        given, target = table_loans(raw, chosen.table)
        declared = declare_formula(parsed, given.frame, chosen)
        complete = given.where(_is_complete(given.frame, declared)).labelled()
        complete = replace(complete, frame=complete.frame.drop(VINTAGE, strict=False))
        sample = replace(complete.sample(), cluster=None)
        if cluster:
            members = complete.frame[require(cluster, complete.columns, "given as the cluster")]
            if members.has_nulls():
                raise InputError(
                    f"The cluster {cluster!r} is missing in {members.null_count():,} rows."
                )
            sample = replace(sample, cluster=members.rank("dense").to_numpy())
        found, specification = specify_formula(parsed, declared, complete.frame, sample, errors)
    specification = specification.model_copy(update={"rows_dropped": raw.height - len(complete)})
    return with_development_figures(
        _finished(found, specification, complete, target, chosen), complete
    )


def refit(card: Scorecard, loans: Loans, settings: Settings) -> Scorecard:
    """The same terms, penalties and shapes, estimated on these loans."""
    equation, specification = card.equation, card.specification
    found = fit_again(card, equation.terms, equation.clean(loans.frame).values, loans.sample())
    again = _finished(found, specification, loans, card.target, settings)
    kept = {name: getattr(card, name) for name in ("id", "evaluations", "provenance")}
    return again.model_copy(update={**kept, "is_refitted": True})


def _parsed(text: str, for_dot: list[str], columns: list[str]) -> Formula:
    formula = parse(text, for_dot)
    for name in (formula.target, *formula.columns):
        if (found := require(name, columns, "named in the formula")) != name:
            raise InputError(
                f"The formula names {name!r}, but the table calls that column {found!r}."
            )
    return formula


def _is_complete(frame: pl.DataFrame, declared: dict[str, Declaration]) -> np.ndarray:
    complete = np.ones(frame.height, bool)
    for variable in (declaration.variable for declaration in declared.values()):
        if isinstance(variable, Number):
            complete &= ~np.isnan(variable.read(frame, {})[0])
        elif isinstance(variable, Category):
            levels, rows = variable.spellings(frame[variable.name])
            complete &= np.array([level is not None for level in levels])[rows]
    return complete


def _finished(
    fit: Fit, specification: Specification, loans: Loans, target: Target, settings: Settings
) -> Scorecard:
    sample, equation = loans.sample(), with_whole_points(fit.equation, settings.points)
    values: Values = equation.clean(loans.frame).values
    index = equation.index(values, len(loans))
    if equation.terms != fit.equation.terms:  # rounding the bins has moved the level a little
        equation = equation.with_intercept(equation.coefficients[0] + level_shift(index, sample))
        index = equation.index(values, len(loans))
    risk = equation.probability(index)
    edges = band_edges(sample.tally(risk))
    return Scorecard(
        target=target,
        table=settings.table.model_copy(update={"target": target.column}),
        specification=specification,
        fit=fit.model_copy(update={"equation": equation}),
        level=Level(bad_rate=sample.bad_rate, vintages=tuple(loans.vintages)),
        scale=settings.points,
        means=reference_means(equation, values, sample.weights),
        band_edges=tuple(edges),
        band_shares=tuple(bin_shares(risk, edges, sample.weight)),
        fitted=FittedLoans.of(loans),
    )
