"""Turn a lender's table into loans: map its columns, and read its target, dates and weights."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from loanscore.conf.modelling import TableSettings
from loanscore.data.macro.origination import ORIGINATION_FIELDS
from loanscore.errors import InputError
from loanscore.sampling.keys import id_keys, row_keys
from loanscore.sampling.vintages import vintages_of
from loanscore.scorecard.amounts import parcel
from loanscore.scorecard.columns import (
    find,
    model_name,
    model_names,
    numbers_in,
    require,
    translated,
)
from loanscore.scorecard.loans import (
    GROUP,
    INDETERMINATE,
    IS_BAD,
    KEY,
    NO_DATE,
    VINTAGE,
    WEIGHT,
    Keying,
    Loans,
)
from loanscore.scorecard.target import Target


def role_columns(columns: Sequence[str], table: TableSettings) -> dict[str, str]:
    """The columns that are not variables, by their role."""
    if table.target is None:
        raise InputError("Name the table's target column, with --target or table.target.")
    given = {role: getattr(table, role) for role in ("target", "id", "date", "weight", "group")}
    given |= table.amounts | ({"target": None} if table.amounts else {})
    roles = {
        role: require(model_name(name, table), columns, f"given as its {role}")
        for role, name in given.items()
        if name
    }
    for role, usual in (("id", "loan_id"), ("date", "vintage")):
        if role not in roles and (found := find(usual, columns)):
            roles[role] = found
    return {"target": table.target} | roles


def mapped(raw: pl.DataFrame, table: TableSettings) -> pl.DataFrame:
    """The table in the model's names, codes and units."""
    names = model_names(raw.columns, table).items()
    return pl.DataFrame([translated(raw[theirs].alias(ours), table) for theirs, ours in names])


def table_loans(
    raw: pl.DataFrame,
    table: TableSettings,
    target: Target | None = None,
    keying: Keying | None = None,
) -> tuple[Loans, Target]:
    """Every row, labelled or not. A later table passes the model's own `target` and `keying`."""
    frame, weight, kind = mapped(raw, table), None, table.weight_kind
    if keying is None:  # a later table need not have all that the first one had
        _refuse_idle_mappings(raw.columns, frame.columns, table)
    roles = role_columns(frame.columns, table)
    if "weight" in roles:
        weight = weights_in(frame[roles["weight"]], kind)
    if table.amounts:
        share, total = parcel(frame, roles)
        frame = frame.with_columns(share.alias(roles["target"]))
        weight = total if weight is None else total * weight
    outcome = frame[roles["target"]]
    target = target or Target.of(outcome, table)
    if target.kind != "binary":
        weight, kind = pl.ones(frame.height, eager=True) if weight is None else weight, "amount"
    # A revision of the macro data must not make a loan another one.
    own = raw.drop(*ORIGINATION_FIELDS, strict=False)
    keys, keying = _keys(own, frame, roles.get("id"), keying)
    added = {IS_BAD: target.read(outcome), KEY: pl.Series(keys)}
    if weight is not None:
        added[WEIGHT] = weight
    if target.indeterminate_values:
        added[INDETERMINATE] = target.is_indeterminate(outcome)
    if "date" in roles:
        added[VINTAGE] = vintages_of(frame[roles["date"]], any_label=not table.date).fill_null(
            NO_DATE
        )
    if "group" in roles:
        added[GROUP] = frame[roles["group"]].cast(pl.String).fill_null("not given")
    loans = Loans(frame.with_columns(**added), keying, kind, roles).at_population_rate(table)
    return (loans.where(pl.col(WEIGHT) > 0) if weight is not None else loans), target


def _refuse_idle_mappings(theirs: Sequence[str], ours: Sequence[str], table: TableSettings) -> None:
    for section in ("codes", "multiply"):
        for name in getattr(table, section):
            require(name, ours, f"named under [table.{section}]")
    for name, renamed in table.columns.items():
        if not find(renamed, ours):
            require(name, theirs, "named under [table.columns]")


def weights_in(column: pl.Series, kind: str) -> pl.Series:
    weights = numbers_in(column)
    if wrong := np.flatnonzero(~np.isfinite(weights) | (weights < 0)).tolist():
        raise InputError(
            f"The weight {column.name!r} is missing or negative in row {wrong[0] + 1:,}."
        )
    if kind == "frequency" and (weights % 1 != 0).any():
        raise InputError(f"Frequency weights must be whole numbers, and {column.name!r} is not.")
    return pl.Series(weights)


def _keys(
    raw: pl.DataFrame, frame: pl.DataFrame, id_column: str | None, known: Keying | None
) -> tuple[np.ndarray, Keying]:
    if known and not known.id_column:
        found = [find(name, raw.columns) for name in known.columns]
        if all(found):
            same = raw.select(**dict(zip(known.columns, found, strict=True)))
            return row_keys(same)[0], known.model_copy(update={"typed": _typed(same, known.typed)})
    if id_column is None:
        keys, distinct = row_keys(raw)
        dates = tuple(name for name, dtype in raw.schema.items() if dtype == pl.Date)
        return keys, Keying(
            columns=tuple(raw.columns),
            typed=_typed(raw, raw.columns),
            dates=dates,
            repeat_share=1 - distinct,
        )
    if blank := frame[id_column].is_null().arg_true().to_list():
        raise InputError(f"The id {id_column!r} is missing in row {blank[0] + 1:,}.")
    return id_keys(frame[id_column]), Keying(id_column=id_column)


def _typed(frame: pl.DataFrame, among: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in among if frame[name].dtype != pl.String)
