"""Find a model's columns in a lender's table, under the lender's own names, codes and units."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from loanscore.conf.hints import nearest
from loanscore.conf.modelling import TableSettings
from loanscore.data.macro.origination import ORIGINATION_FIELDS
from loanscore.errors import InputError
from loanscore.models.variables import Number, level_key, level_text
from loanscore.schemas.fields import name_key, recognise


def find(name: str, columns: Sequence[str]) -> str | None:
    """The column with this name in any letter case, or else with a usual name of its field."""
    if name in columns:
        return name
    field = recognise(name)
    matches = [column for column in columns if name_key(column) == name_key(name)]
    if not matches and field and field.timing != "outcome":
        matches = [column for column in columns if recognise(column) is field]
    if len(matches) > 1:
        raise InputError(
            f"Columns {matches[0]!r} and {matches[1]!r} could both be {name}. Say which under "
            "[table.columns] in the settings."
        )
    return matches[0] if matches else None


def require(name: str, columns: Sequence[str], role: str) -> str:
    found = find(name, columns)
    if found is None:
        raise InputError(f"The table has no column {name!r}, {role}.{nearest(name, list(columns))}")
    return found


def model_names(columns: Sequence[str], table: TableSettings) -> dict[str, str]:
    """What the settings call each column. One whose name another takes is left out."""
    ours = {name_key(theirs): name for theirs, name in table.columns.items()}
    renamed = {column: ours[name_key(column)] for column in columns if name_key(column) in ours}
    if len(set(renamed.values())) < len(renamed):
        raise InputError(f"[table.columns] maps two of these onto one name: {', '.join(renamed)}.")
    taken = {name_key(name) for name in renamed.values()}
    return {c: renamed.get(c, c) for c in columns if c in renamed or name_key(c) not in taken}


def model_name(name: str, table: TableSettings) -> str:
    """Of a column that the settings may name either way. A name that is both is the model's."""
    ours = {name_key(theirs): own for theirs, own in table.columns.items()}
    is_ours = name_key(name) in map(name_key, ours.values())
    return name if is_ours else ours.get(name_key(name), name)


def has_column(name: str, columns: Sequence[str], table: TableSettings) -> bool:
    """Whether a lender's table has it, under either name."""
    return bool(find(model_name(name, table), list(their_names(columns, table))))


def their_names(columns: Sequence[str], table: TableSettings) -> dict[str, str]:
    """`model_names` the other way round."""
    return {ours: theirs for theirs, ours in model_names(columns, table).items()}


def locate_inputs(
    names: Iterable[str], columns: Sequence[str], table: TableSettings
) -> dict[str, str]:
    """For each of a model's inputs, the table's column that holds it."""
    source = their_names(columns, table)
    found = {name: find(name, list(source)) for name in names}
    if absent := [name for name, column in found.items() if column is None]:
        raise InputError(
            f"The table lacks {', '.join(absent)}, which the model needs. If it has other names "
            "for them, map those under [table.columns] in the settings."
            + " Macro fields come from --macro."
            * any(n in ORIGINATION_FIELDS for n in absent)
        )
    return {name: source[column] for name, column in found.items() if column}


def numbers_in(column: pl.Series) -> np.ndarray:
    """For a column that is no variable, and so has no codes. NaN where it is blank."""
    return Number(name=column.name, label=column.name).decode(column)


def translated(column: pl.Series, table: TableSettings) -> pl.Series:
    """A column under the model's name, with the lender's codes and unit turned into the model's."""
    if key := find(column.name, list(table.codes)):
        meanings = {
            level_key(theirs.strip()): level_text(ours) for theirs, ours in table.codes[key].items()
        }
        texts = {value: level_text(value) for value in column.drop_nulls().unique()}
        ours = {value: meanings.get(level_key(text), text) or None for value, text in texts.items()}
        column = column.replace_strict(ours, default=meanings.get(""), return_dtype=pl.String)
        numbers = column.cast(pl.Float64, strict=False)
        is_to_text = any(isinstance(code, str) and code for code in table.codes[key].values())
        if not is_to_text and numbers.null_count() == column.null_count():
            column = numbers
    if key := find(column.name, list(table.multiply)):
        values = numbers_in(column)
        # Rounded, or 0.8 × 100 could land on the wrong side of a cut at 80.
        column = pl.Series(column.name, (values * table.multiply[key]).round(10), nan_to_null=True)
    return column
