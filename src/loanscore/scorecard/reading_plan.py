"""Which columns of a lender's table to read, and which of those as text or as dates."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from loanscore.conf.settings import Settings
from loanscore.conf.table_files import TableOptions
from loanscore.schemas.fields import name_key, recognise
from loanscore.scorecard.columns import find, model_name, model_names
from loanscore.scorecard.loans import Keying
from loanscore.scorecard.macro_fields import macro_sources

_NO_KEYING = Keying()


@dataclass(frozen=True)
class Use:
    """What is wanted of a table, once a model's inputs are known."""

    inputs: Sequence[str]
    categories: Sequence[str] = ()
    others: Sequence[str] = ()
    """Columns to keep too, if the table has them."""
    keying: Keying = _NO_KEYING
    """Its columns are typed as they were, whatever their use, since loans are known by them."""


@dataclass(frozen=True)
class ReadingPlan:
    options: TableOptions
    columns: list[str] | None
    """None for all."""
    forced_out: set[str]
    """The columns that are text only because the settings leave them out."""


def reading_plan(columns: Sequence[str], settings: Settings, use: Use | None = None) -> ReadingPlan:
    """Columns of codes, and those that will not be scored, are read as text, so that a mixture of
    numbers and words in them is no error.
    """
    table = settings.table
    names = model_names(columns, table)
    ours = list(names.values())

    def found(wanted: Iterable[str | None]) -> set[str | None]:
        return {find(model_name(name, table), ours) for name in wanted if name}

    said = settings.variables.items()
    texts = found([table.id, table.group, *table.codes, *(use.categories if use else ())])
    texts |= found(name for name, own in said if own.kind == "category")
    forced_out = found(name for name, own in said if own.use == "out") - texts
    numbers = [table.date, table.weight, *(table.amounts.values() or [table.target])]
    typed = found([*numbers, table.target, "vintage", *(use.inputs if use else ())])
    typed |= found(macro_sources(list(names), table).values() if settings.macro.paths else ())

    kept = None
    # Without an id a loan is known by all of its cells, and a misspelt name needs all for a hint.
    named = [*numbers, table.id or "loan_id", table.group, *table.columns.values(), *table.codes]
    if use and None not in (required := found([*named, *table.multiply, *settings.variables])):
        wanted = [*filter(None, required | typed), *use.others]
        kept = _answering_to(wanted, names)

    dated = found([table.date, "vintage"])
    for name in ours:
        field = recognise(name)
        if field and field.kind == "month":
            dated.add(name)
        is_unused = use or (field and field.timing == "outcome")
        if (field and field.kind == "category") or (is_unused and name not in typed):
            texts.add(name)
    texts |= found([table.target]) if table.bad_values or table.indeterminate_values else set()
    keying = use.keying if use else _NO_KEYING
    keyed = {find(name, columns) for name in keying.typed}
    as_text = [c for c, name in names.items() if name in texts | forced_out and c not in keyed]
    as_dates = [theirs for theirs, name in names.items() if name in dated]
    options = settings.files.model_copy(
        update={
            "text_columns": (*settings.files.text_columns, *as_text),
            "date_columns": (*settings.files.date_columns, *as_dates, *keying.dates),
        }
    )
    return ReadingPlan(options, kept, {c for c in names if names[c] in forced_out - texts})


def _answering_to(wanted: Sequence[str], names: dict[str, str]) -> list[str]:
    """Every column in which `find` could see one of these, under its own name or the model's."""

    def meaning(name: str) -> str:
        field = recognise(name)
        return name_key(field.name if field and field.timing != "outcome" else name)

    meanings = set(map(meaning, wanted))
    return [theirs for theirs, ours in names.items() if meanings & {meaning(theirs), meaning(ours)}]
