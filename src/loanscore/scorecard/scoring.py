"""Score a table or an agency's origination files, a batch at a time."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from loanscore.conf.settings import Settings
from loanscore.data.tables import as_frame, iter_table
from loanscore.errors import InputError
from loanscore.measures.threads import blocks_of, in_parallel
from loanscore.models.variables import Cleaned, Flag, is_unusable
from loanscore.scorecard import points, reasons
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.columns import find, has_column, locate_inputs, model_name, their_names
from loanscore.scorecard.inputs import (
    is_agency_path,
    require_fields,
    table_settings,
    unchecked_inputs,
)
from loanscore.scorecard.macro_fields import (
    batches_with_macro_fields,
    lacking_macro_fields,
    macro_sources,
)
from loanscore.scorecard.table_reading import blamed_on, columns_of, plan_for_scoring
from loanscore.scorecard.units import UnitCheck
from loanscore.scorecard.watch.flags import blind_spot_column

_Batch = tuple[dict[str, pl.Series], pl.DataFrame]
"""Each row's id and fault, where there are any, and the model's inputs."""

_BLOCK_ROWS = 131_072
FLAG_WORDS = {
    Flag.MISSING: "missing",
    Flag.UNSEEN: "unseen level",
    Flag.IMPLAUSIBLE: "implausible",
    Flag.OUT_OF_RANGE: "out of range",
}


def reason_words(card: Scorecard, settings: Settings) -> dict[str, tuple[str, str]]:
    """For each trait, its reason and the one for a missing value. The settings may reword both."""
    words = {}
    for trait in card.equation.traits:
        prior = card.specification.priors[trait.name]
        said = settings.variables.get(find(trait.name, list(settings.variables)) or "")
        words[trait.name] = (
            (said and said.reason) or prior.reason,
            (said and said.missing_reason) or prior.missing_reason,
        )
    return words


def flag_counts(flags: Mapping[str, np.ndarray], stands_for: np.ndarray) -> dict[str, int]:
    flagged = {name: np.flatnonzero(found != 0) for name, found in flags.items()}
    counts = {
        name: np.bincount(flags[name][rows], stands_for[rows], len(Flag))
        for name, rows in flagged.items()
    }
    return {
        f"{name}: {words}": round(count[flag])
        for name, count in counts.items()
        for flag, words in FLAG_WORDS.items()
        if count[flag]
    }


class Scorer:
    def __init__(self, card: Scorecard, settings: Settings, detail: bool = False) -> None:
        self._card, self._settings, self._detail = card, settings, detail
        self._table = table_settings(card, settings)
        self._needed = [variable.name for variable in card.equation.inputs]
        if detail and not card.equation.is_plain_logit:
            raise InputError(
                "Points add up variable by variable only under the plain logit, so this model "
                "has no detail."
            )

    def predict(self, data: Any) -> np.ndarray:
        equation, risks = self._card.equation, []
        totals = np.zeros(len(equation.variables))

        def predicted(inputs: pl.DataFrame) -> tuple[np.ndarray, list[np.intp]]:
            cleaned = equation.clean(inputs)
            unusable = [np.count_nonzero(is_unusable(flags)) for flags in cleaned.flags.values()]
            return equation.probability(equation.index(cleaned.values, cleaned.rows)), unusable

        for _, inputs in self._batches(data, with_id=False):
            parts = [part for _, part in _blocks(inputs)]
            found, unusable = zip(*in_parallel(predicted, parts), strict=True)
            risks += found
            totals += np.sum(unusable, axis=0)
        for variable, count in zip(equation.variables, totals, strict=True):
            if count > sum(map(len, risks)) / 2:
                logging.getLogger("loanscore").warning(
                    "Most values of %s cannot be used. `score` flags which.", variable.name
                )
        return np.concatenate(risks)

    def score(self, data: Any) -> Iterator[pl.DataFrame]:
        if self._card.equation.scale_terms:
            logging.getLogger("loanscore").warning(reasons.WITHHELD)
        done = 0
        for extras, inputs in self._batches(data, with_id=True):
            rows = inputs.height
            row_numbers = pl.int_range(done + 1, done + rows + 1, eager=True).alias("row")
            ids, faults = extras.get("id", row_numbers), extras.get("fault")
            parts = [
                (part, ids[block], None if faults is None else faults[block])
                for block, part in _blocks(inputs)
            ]
            yield pl.concat(in_parallel(lambda part: self._scores(*part), parts))
            done += rows

    def _batches(self, data: Any, *, with_id: bool) -> Iterator[_Batch]:
        """A column in another unit is refused after the last batch."""
        units = UnitCheck(self._card.equation)
        batches = self._of_agency(data) if is_agency_path(data) else self._of_table(data, with_id)
        with blamed_on(data):
            for extras, inputs in batches:
                units.see(inputs)
                yield extras, inputs
            units.finish()

    def _of_agency(self, path: Path) -> Iterator[_Batch]:
        from loanscore.data.agency.originations import iter_originations

        batches = iter_originations(path)
        for loans in batches_with_macro_fields(batches, self._settings, self._needed):
            require_fields(self._card, loans["agency"].drop_nulls().unique())
            extras = {"id": loans["loan_id"], "fault": loans["row_fault"]}
            yield extras, unchecked_inputs(self._card.equation, loans)

    def _of_table(self, data: Any, with_id: bool) -> Iterator[_Batch]:
        table, columns = self._table, columns_of(data, self._settings.files)
        derived = lacking_macro_fields(self._needed, columns, table)
        sources = locate_inputs([n for n in self._needed if n not in derived], columns, table)
        id_column = self._id_column(columns) if with_id else None
        wanted = [*sources.values(), *filter(None, [id_column])] or columns[:1]
        wanted += macro_sources(columns, table).values() if derived else ()
        options = plan_for_scoring(columns, self._settings, table, self._card).options
        if isinstance(data, str | Path):
            frames = iter_table(Path(data), options, columns=wanted)
        else:  # The caller will join on the id, so it keeps its type.
            texts = tuple(name for name in options.text_columns if name != id_column)
            options = options.model_copy(update={"text_columns": texts})
            frames = iter([as_frame(data, options, columns=wanted)])
        for frame in batches_with_macro_fields(frames, self._settings, self._needed, table):
            extras = {"id": frame[id_column]} if id_column else {}
            yield extras, unchecked_inputs(self._card.equation, frame, table)

    def _id_column(self, columns: list[str]) -> str | None:
        source = their_names(columns, self._table)
        seen = [found.column for found in self._card.specification.left_out if found.cause == "id"]
        if (asked := self._settings.table.id) and not has_column(asked, columns, self._table):
            raise InputError(f"The table has no column {asked!r}, given as its id.")
        for name in filter(None, [self._table.id, "loan_id", *seen]):
            ours = find(model_name(name, self._table), list(source))
            if found := source.get(ours or "") or find(name, columns):
                return found
        return None

    def _scores(
        self, inputs: pl.DataFrame, ids: pl.Series, faults: pl.Series | None
    ) -> pl.DataFrame:
        card, equation = self._card, self._card.equation
        cleaned = equation.clean(inputs)
        index = equation.index(cleaned.values, cleaned.rows)
        shortfall = reasons.shortfalls(equation, card.means, cleaned.values, cleaned.rows)
        columns = {
            "pd": pl.Series(equation.probability(index)),
            "points": pl.Series(points.points(equation, index, card.scale)),
            **self._reasons(cleaned, shortfall),
            "blind_spot": blind_spot_column(card, cleaned),
            "flags": _flags(cleaned, faults),
        }
        if self._detail:
            for trait, column in zip(equation.traits, shortfall.T, strict=True):
                columns[f"points_{trait.name}"] = pl.Series(-points.factor(card.scale) * column)
        return pl.DataFrame({f"id_{ids.name}" if ids.name in columns else ids.name: ids, **columns})

    def _reasons(self, cleaned: Cleaned, shortfall: np.ndarray) -> dict[str, pl.Series]:
        words = reason_words(self._card, self._settings)
        texts = pl.Series(
            [None, None, *(text for pair in words.values() for text in pair)], dtype=pl.String
        )
        unusable = [np.zeros(cleaned.rows, bool)]
        for trait in self._card.equation.traits:
            values, flags = cleaned.values[trait.name], cleaned.flags[trait.name]
            unusable.append(trait.is_missing(values) | is_unusable(flags))
        by_trait, rows = np.array(unusable), np.arange(cleaned.rows)
        return {
            f"reason_{rank}": texts.gather(2 * position + by_trait[position, rows])
            for rank, position in enumerate(reasons.ranked(shortfall).T + 1, 1)
        }


def _blocks(inputs: pl.DataFrame) -> Iterator[tuple[slice, pl.DataFrame]]:
    """A batch may have no rows, or for an intercept alone no columns."""
    for block in blocks_of(inputs.height, _BLOCK_ROWS) or [slice(0, 0)]:
        columns = [column[block] for column in inputs]
        yield block, pl.DataFrame(columns or None, height=block.stop - block.start)


def _flags(cleaned: Cleaned, faults: pl.Series | None) -> pl.Series:
    notes = [] if faults is None else [("faulty row: " + faults)]
    for name, flags in cleaned.flags.items():
        if flags.any():
            texts = pl.Series([None, *(f"{name}: {words}" for words in FLAG_WORDS.values())])
            notes.append(texts.gather(flags))
    if not notes:
        return pl.repeat(None, cleaned.rows, dtype=pl.String, eager=True)
    return pl.select(
        pl.concat_str(notes, separator="; ", ignore_nulls=True).replace("", None)
    ).to_series()
