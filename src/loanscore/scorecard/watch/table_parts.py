"""Deal a table's loans out by vintage into scratch files, a batch at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from loanscore.conf.modelling import TableSettings, WeightKind
from loanscore.conf.settings import Settings
from loanscore.errors import InputError
from loanscore.sampling.vintages import quarters
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.columns import find, has_column, locate_inputs
from loanscore.scorecard.grading import later_batch, require_own_rate, weight_caution
from loanscore.scorecard.inputs import table_settings, unchecked_inputs
from loanscore.scorecard.loans import IS_BAD, VINTAGE, WEIGHT, Loans
from loanscore.scorecard.macro_fields import batches_with_macro_fields
from loanscore.scorecard.table_loans import mapped, role_columns
from loanscore.scorecard.table_reading import blamed_on, columns_of, iter_for_model
from loanscore.scorecard.target import Target
from loanscore.scorecard.units import UnitCheck
from loanscore.scorecard.watch.scope import watched


@dataclass
class TableVintage:
    """The loans of a vintage that the model was not fitted on."""

    name: str
    files: list[Path] = field(default_factory=list)
    loans: int = 0
    labelled: int = 0
    contents: int = 0
    """The sum of the rows' hashes, which their order does not change."""


@dataclass
class DealtTable:
    vintages: dict[str, TableVintage] = field(default_factory=dict)
    undated: int = 0
    bads: float = 0
    labelled: int = 0
    weight_kind: WeightKind = "sampling"
    weight_caution: str | None = None
    is_synthetic: bool = False


def deal_table(card: Scorecard, path: Path, settings: Settings, folder: Path) -> DealtTable:
    dealt, dated, date_column = DealtTable(), 0, ""
    names = [variable.name for variable in card.equation.inputs]
    units, fitted, choice = UnitCheck(card.equation), 0, None
    for number, loans in enumerate(_batches(card, path, settings)):
        frame, date_column, choice = loans.frame, loans.roles["date"], loans.choice
        with blamed_on(path):
            units.see(unchecked_inputs(card.equation, frame))
        was_fitted = card.fitted.in_batch(loans.keys, frame[VINTAGE])
        fitted += int(was_fitted.sum())
        with_date = frame[VINTAGE].is_in([v for v in loans.vintages if quarters(v)]).sum()
        dated += int(with_date)
        dealt.undated += len(loans) - int(with_date)
        dealt.bads += float(frame[IS_BAD].sum())
        dealt.labelled += frame[IS_BAD].count()
        dealt.weight_kind, dealt.weight_caution = loans.weight_kind, weight_caution(card, loans)
        dealt.is_synthetic |= loans.is_synthetic
        inputs = locate_inputs(names, loans.columns, TableSettings()).values()
        # Weights for a population rate need the whole table's bad rate, so they come later.
        weight = [WEIGHT] * (WEIGHT in frame and not loans.choice)
        kept = frame.select(*inputs, IS_BAD, VINTAGE, *weight).filter(
            pl.col(VINTAGE).is_in(watched(card, loans.vintages)), ~was_fitted
        )
        for (name,), rows in kept.partition_by(VINTAGE, as_dict=True, include_key=False).items():
            vintage = dealt.vintages.setdefault(name, TableVintage(name))
            vintage.files.append(folder / f"{name}-{number}.arrow")
            rows.write_ipc(vintage.files[-1], compression="lz4")
            vintage.loans += rows.height
            vintage.labelled += rows[IS_BAD].count()
            vintage.contents = (vintage.contents + int(rows.hash_rows().to_numpy().sum())) % 2**64
    if not dated:
        raise InputError(f"{path}: no loan has a date, quarter or year in {date_column!r}.")
    with blamed_on(path):
        units.finish()
        if choice:
            require_own_rate(settings, fitted / (dated + dealt.undated))
    return dealt


def _batches(card: Scorecard, path: Path, settings: Settings) -> Iterator[Loans]:
    """A table of new loans may have no target yet."""
    table, given = table_settings(card, settings), columns_of(path, settings.files)
    target = table.target or ""
    has_target = settings.table.target or table.amounts or has_column(target, given, table)
    blank = [] if has_target else [pl.lit(None, pl.Int8).alias(target)]
    card, done = card.model_copy(update={"target": _target(card, path, settings)}), 0
    raws = _raw_batches(card, path, settings, table)
    for raw in [pl.concat(raws)] if _needs_all_rows(card, given) else raws:
        try:
            loans = later_batch(card, raw.with_columns(blank), settings)
        except InputError as error:
            where = f", counting row {done + 1:,} as the first" * bool(done)
            raise InputError(f"{path}{where}: {error}") from error
        if VINTAGE not in loans.frame:
            raise InputError(
                f"{path}: monitoring goes by vintage. Name the date column with --date or "
                "table.date."
            )
        done += raw.height
        yield loans


def _raw_batches(
    card: Scorecard, path: Path, settings: Settings, table: TableSettings
) -> Iterator[pl.DataFrame]:
    """Macro fields are added here, because only the whole file shows whether it has dates."""
    raws = iter_for_model(path, settings, table, card)
    names = [variable.name for variable in card.equation.inputs]
    with blamed_on(path):
        yield from batches_with_macro_fields(raws, settings, names, table)


def _needs_all_rows(card: Scorecard, columns: list[str]) -> bool:
    """Whether fitted loans can be known only by keys that depend on the table's other rows.

    Those of a model with vintages are left out by their dates.
    """
    keying = card.fitted.keying
    if keying.id_column or any(map(quarters, card.fitted.vintages)):
        return False
    return all(find(name, columns) for name in keying.columns)


def _target(card: Scorecard, path: Path, settings: Settings) -> Target:
    """Another coding than the model's is learnt from the whole table: a batch may lack a value."""
    table = table_settings(card, settings)
    if not settings.table.bad_values or card.target.for_later(table.bad_values):
        return card.target
    with blamed_on(path):
        raws = iter_for_model(path, settings, table, card)
        frames = (mapped(raw, table) for raw in raws)
        values = (frame[role_columns(frame.columns, table)["target"]].unique() for frame in frames)
        return Target.of(pl.concat(values).unique(), table)
