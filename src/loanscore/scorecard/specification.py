"""From loans and settings to a fit, with the record of how its terms were chosen."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from loanscore.conf.modelling import VariableSettings
from loanscore.conf.settings import Settings
from loanscore.errors import InputError
from loanscore.models.estimation import require_both_outcomes
from loanscore.models.fit import Fit
from loanscore.models.learning import learn
from loanscore.models.sample import Sample
from loanscore.models.search import Candidate, search
from loanscore.models.variables import Category, Values, Variable
from loanscore.scorecard import screening
from loanscore.scorecard.declarations import (
    SECOND_LIEN,
    Declaration,
    declare,
    declare_second_lien,
    in_model_units,
    variable_settings,
)
from loanscore.scorecard.history import LeftOut, Specification
from loanscore.scorecard.loans import Loans
from loanscore.scorecard.rejects import unknown_for_rejects

MAX_CANDIDATES = 300
_SCREENING_ROWS = 100_000
_UNSAID = VariableSettings()


@dataclass
class _Pool:
    """The columns that have passed screening, cleaned, and those that have not."""

    frame: pl.DataFrame
    sample: Sample
    declared: dict[str, Declaration] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    values: Values = field(default_factory=dict)
    left_out: list[LeftOut] = field(default_factory=list)

    def leave_out(self, column: str, cause: str, reason: str) -> None:
        self.left_out.append(LeftOut(column=column, cause=cause, reason=reason))

    def offer(self, declaration: Declaration, rows: np.ndarray) -> None:
        name, is_known = declaration.variable.name, declaration.prior.field is not None
        variable = learn(
            declaration.variable,
            self.frame,
            self.values,
            self.sample.weight,
            find_codes=not is_known,
        )
        if variable is None or _is_constant(variable):
            return self.leave_out(name, "constant", "It is empty, or the same for every loan.")
        values = variable.clean(self.frame, self.values)[0]
        if declaration.settings.use != "in":
            if leak := screening.by_values(variable, values[rows], self.sample.taking(rows)):
                return self.left_out.append(leak)
            for other, others in self.values.items():
                if self.variables[other].kind == variable.kind and _is_repeat(values, others):
                    return self.leave_out(name, "repeat", f"It repeats {other}.")
        self.declared[name], self.variables[name], self.values[name] = declaration, variable, values
        return None


def _is_constant(variable: Variable) -> bool:
    if isinstance(variable, Category):
        return len(variable.levels) == 1
    return variable.low == variable.high and not (variable.has_missing or variable.special_codes)


def _is_repeat(one: np.ndarray, other: np.ndarray) -> bool:
    return all(np.array_equal(one[:rows], other[:rows], equal_nan=True) for rows in (100, None))


def specify(loans: Loans, settings: Settings) -> tuple[Fit, Specification]:
    """Screen the columns, and search those that pass."""
    said, model = variable_settings(settings, loans.columns), settings.model
    pool = _Pool(loans.frame, loans.sample())
    require_both_outcomes(pool.sample)
    rows = pool.sample.spread_rows(_SCREENING_ROWS)
    for name in loans.columns:
        own, column = said.get(name, _UNSAID), loans.frame[name]
        role = next((role for role, held in loans.roles.items() if held == name), None)
        if role and not (role in ("owed", "good_amount") and own.use == "in"):
            if role != "target":
                pool.leave_out(name, role, f"It serves as the loan's {role.replace('_', ' ')}.")
        elif own.use == "out":
            pool.leave_out(name, "setting", "The settings force it out.")
        elif own.use == "auto" and (
            found := screening.by_name(name, model)
            or screening.by_form(column.gather(rows), len(loans))
        ):
            pool.left_out.append(found)
        elif unknown_for_rejects(loans, name):
            pool.leave_out(name, "rejects", "It is not known for most declined applications.")
        else:
            pool.offer(declare(column, in_model_units(own, name, settings.table)), rows)
    lien = declare_second_lien(pool.declared, said.get(SECOND_LIEN.name, _UNSAID))
    if lien and lien.settings.use != "out":
        pool.offer(lien, rows)
    if not 0 < len(pool.variables) <= MAX_CANDIDATES:
        causes = " ".join(f"{found.column}: {found.reason}" for found in pool.left_out[:20])
        raise InputError(
            f"There are {len(pool.variables)} columns to choose from; the limit is "
            f"{MAX_CANDIDATES}."
            if pool.variables
            else f"No column is left to build on. {causes}"
        )
    candidates = [
        Candidate(
            variable=pool.variables[name],
            is_forced=d.settings.use == "in",
            is_binned=bool(d.settings.bins)
            or (not d.settings.knots and (d.settings.style or model.style) == "binned"),
            points=d.settings.knots or d.settings.bins,
            shape=d.prior.shape,
        )
        for name, d in pool.declared.items()
    ]
    fit, found_by = search(
        candidates, list(pool.variables.values()), pool.values, pool.sample, model.max_pairs
    )
    priors = {name: declaration.prior for name, declaration in pool.declared.items()}
    return fit, Specification(priors=priors, left_out=tuple(pool.left_out), search=found_by)
