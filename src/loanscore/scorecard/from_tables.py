"""The ways to a model from one frame or file, with no workspace."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl

from loanscore.conf.modelling import VariableSettings
from loanscore.conf.settings import Settings, SettingsSource, load_settings
from loanscore.errors import InputError
from loanscore.measures.threads import in_parallel
from loanscore.models.formula_terms import category_columns
from loanscore.models.links import LINKS, Link
from loanscore.models.variables import Number, Variable
from loanscore.sampling.panel.choices import is_panel
from loanscore.scorecard.building import develop
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.columns import find, model_name, model_names, require
from loanscore.scorecard.declarations import Declaration, variable_settings
from loanscore.scorecard.grading import with_development_figures
from loanscore.scorecard.link_comparison import LinkComparison, compare
from loanscore.scorecard.loans import CLUSTER, VINTAGE, Loans
from loanscore.scorecard.panels import for_panel
from loanscore.scorecard.reading_plan import Use
from loanscore.scorecard.reject_findings import with_reject_findings
from loanscore.scorecard.rejects import unknown_for_rejects, with_rejects
from loanscore.scorecard.table_loans import table_loans
from loanscore.scorecard.table_reading import blamed_on, columns_of, read_lenders_table
from loanscore.scorecard.target import Target
from loanscore.scorecard.watch.baseline import with_baseline
from loanscore.scorecard.written_terms import declare_formula, parsed

_SHORTHANDS = {
    "scale": ("model", "scale_formula"),
    "multiplier": ("rejects", "multiplier"),
    "draws": ("model", "bootstrap_draws"),
}


def _with_options(settings: SettingsSource, options: Mapping[str, Any]) -> Settings:
    """Keywords are shorthand for the keys of [model] and [table]."""
    chosen = load_settings(settings)
    sections: dict[str, dict[str, Any]] = {"model": {}, "table": {}, "rejects": {}}
    for name, value in options.items():
        if name == "bad_value":
            name, value = "bad_values", None if value is None else [value]
        section, key = _SHORTHANDS.get(name) or (
            "model" if name in type(chosen.model).model_fields else "table",
            name,
        )
        sections[section][key] = value
    return chosen.changed(**sections)


def build_scorecard(
    loans: Any,
    target: str | None = None,
    *,
    rejects: Any = None,
    settings: SettingsSource = None,
    **options: Any,
) -> Scorecard:
    """Choose terms automatically, and fit them on every labelled row of a frame or file.

    `options` are keys of the [model] and [table] settings, such as preset, style, link, id, date,
    weight, weight_kind and population_rate; or bad_value, scale or multiplier.
    """
    if not isinstance(target, str | None):
        raise InputError("The target is the name of a column of the loans, not its values.")
    chosen = _with_options(settings, options | {"target": target})
    chosen = chosen.changed(table={"target": chosen.table.target or "is_bad"})
    chosen = for_panel(chosen, columns_of(loans, chosen.files))
    raw = read_lenders_table(loans, chosen)
    with blamed_on(loans):
        found, outcome = table_loans(raw, chosen.table)
    labelled = with_rejects(found.labelled(), chosen, rejects)
    with blamed_on(loans):
        return with_baseline(_developed(labelled, outcome, chosen), labelled, chosen)


def fit(
    formula: str,
    loans: Any,
    *,
    cluster: str | None = None,
    rejects: Any = None,
    settings: SettingsSource = None,
    **options: Any,
) -> Scorecard:
    """One model, exactly as written, on every row that has all the formula's values.

    `options` are as for `build_scorecard`, among them link, shape, scale, errors and draws.
    """
    complete, target, chosen, dropped = _for_formula(
        formula, loans, cluster, rejects, _with_options(settings, options)
    )
    with blamed_on(loans):
        card = _developed(complete, target, chosen)
    specification = card.specification.model_copy(update={"rows_dropped": dropped})
    return card.model_copy(update={"specification": specification})


def compare_links(
    formula: str,
    loans: Any,
    links: Sequence[str] | None = None,
    *,
    folds: int = 10,
    cluster: str | None = None,
    settings: SettingsSource = None,
    **options: Any,
) -> LinkComparison:
    """Fit the formula under each link, by default all, and score each on held-out folds."""
    complete, target, chosen, _ = _for_formula(
        formula, loans, cluster, None, _with_options(settings, options)
    )
    links = [links] if isinstance(links, str) else links
    shape = chosen.model.shape if links and len(links) == 1 else None
    named = [Link.named(name, shape) for name in links or LINKS]
    plain = chosen.changed(model={"link": "logit", "shape": {}})
    with blamed_on(loans):
        return compare(
            develop(replace(complete, rejects=None), target, plain, is_final=False),
            complete,
            plain,
            named,
            folds,
        )


def _developed(loans: Loans, target: Target, settings: Settings) -> Scorecard:
    card = with_development_figures(develop(loans, target, settings), loans)
    return with_reject_findings(card, loans, settings)


def _for_formula(
    text: str, data: Any, cluster: str | None, rejects: Any, settings: Settings
) -> tuple[Loans, Target, Settings, int]:
    """The complete rows, the settings that fit the formula to them, and how many rows were not."""
    table = settings.table
    columns = list(model_names(columns_of(data, settings.files), table).values())
    if "~" not in text and not table.target:
        raise InputError("A formula starts with one target column and ~, as in: is_bad ~ fico")
    cluster = cluster and model_name(cluster, table)
    roles = [cluster, table.weight, table.id, table.group, *table.amounts.values()]
    spoken_for = [model_name(name, table) for name in roles if name]
    with blamed_on(data):
        formula = parsed(text, model_name(table.target or "", table), columns, spoken_for)
        target = (
            formula.target
            if table.amounts
            else require(formula.target, columns, "named in the formula")
        )
        scale = (
            [parsed(settings.model.scale_formula, target, columns, spoken_for)]
            if settings.model.scale_formula
            else []
        )
    used = [name for part in (formula, *scale) for name in part.columns]
    settings = settings.changed(
        table={"target": target},
        model={
            "formula": f"`{target}` ~{formula.text.partition('~')[2]}"
            if target != formula.target
            else formula.text
        },
    )
    if is_panel(columns):
        settings = for_panel(settings, columns)
    categories = [name for part in (formula, *scale) for name in category_columns(part)]
    others = [name for part in (formula, *scale) for name in part.named]
    raw = read_lenders_table(data, settings, Use(used, categories, [*others, cluster or target]))
    with blamed_on(data):
        given, outcome = table_loans(raw, settings.table)
        # Unlike a scorecard, a plain fit may use whatever its formula names.
        said = variable_settings(settings, given.columns)
        asked = {
            name: said.get(name, VariableSettings()).model_copy(update={"use": "in"})
            for name in used
        }
        settings = settings.model_copy(update={"variables": asked})
        declared = {
            k: v
            for part in (formula, *scale)
            for k, v in declare_formula(part, given.frame, settings).items()
        }
        loans = given.where(_is_complete(given.frame, declared)).labelled()
        frame = loans.frame.drop(VINTAGE, strict=False)
        if cluster:
            members = frame[require(cluster, columns, "given as the cluster")]
            if members.has_nulls():
                raise InputError(
                    f"The cluster {cluster!r} is missing in {members.null_count():,} rows."
                )
            frame = frame.with_columns(members.rank("dense").alias(CLUSTER))
    loans = replace(loans, frame=frame).at_population_rate(settings.table)
    loans, dropped = with_rejects(loans, settings, rejects), raw.height - len(loans)
    if loans.rejects is not None and not any(unknown_for_rejects(loans, name) for name in declared):
        theirs = loans.rejects.with_columns(
            **{name: loans.rejects[find(name, loans.rejects.columns) or name] for name in declared}
        )
        loans = replace(loans, rejects=theirs.filter(_is_complete(theirs, declared)))
        dropped += int((~_is_complete(theirs, declared)).sum())
    return loans, outcome, settings, dropped


def _is_complete(frame: pl.DataFrame, declared: dict[str, Declaration]) -> np.ndarray:
    def is_given(variable: Variable) -> np.ndarray:
        if isinstance(variable, Number):
            return ~np.isnan(variable.read(frame, {})[0])
        levels, rows = variable.spellings(frame[variable.name])
        return np.array([level is not None for level in levels]).take(rows)

    given = in_parallel(
        is_given, [declaration.variable for declaration in declared.values()], frame.height
    )
    return reduce(np.logical_and, given, np.ones(frame.height, bool))
