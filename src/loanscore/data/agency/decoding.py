"""Turns columns of text into canonical, typed columns."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from functools import cache

import numpy as np
import polars as pl

from loanscore.schemas.canonical import DTYPES, PROPERTY_TAKEN_STATUSES, Rule, Table, rules, schema
from loanscore.schemas.layout import Layout

FAULT = "row_fault"
"""Why a row cannot be trusted."""
IMPLAUSIBLE = "implausible_fields"
"""The fields of a row whose values were implausible and are now null, joined by commas."""
FIRST_YEAR, LAST_YEAR = 1900, 2199
MANY_ROWS = 20_000
SAMPLED_ROWS = 1_000
LONG_RUN = 10
GROUPED = r"-?\$?[1-9]\d{{0,2}}({mark}\d{{3}})+"
"""A whole number, with a mark between thousands."""
_THOUSANDS_MARK = r"[,'\u2019\s]"
_GROUPED_NUMBER = re.compile(GROUPED.format(mark=_THOUSANDS_MARK) + r"(\.\d+)?")


def decode_originations(text: pl.DataFrame, layout: Layout, names: list[str]) -> pl.DataFrame:
    """Every canonical column, with `line` and both notes. `names` are the file's fields."""
    if "performance" in layout.holds:
        names = [name for name in names if name not in ("servicer", "mi_cancelled")]
    empty = pl.lit(None, pl.String)
    text = text.select("line", *(name if name in text else empty.alias(name) for name in names))
    dtypes = schema("origination") | dict.fromkeys((FAULT, IMPLAUSIBLE), pl.String())
    rows = _decode(text, layout, "origination")
    rows = rows.with_columns(pl.lit(None, t).alias(n) for n, t in dtypes.items() if n not in rows)
    rows = rows.with_columns(agency=pl.lit(layout.agency), vintage=_vintage(layout))
    return rows.select("line", *dtypes)


def decode_performance(text: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Only the columns that `text` has, and only the notes that some row needs."""
    rows = _decode(text, layout, "performance")
    is_taken = pl.repeat(False, len(rows), eager=True)
    if "months_delinquent" in rows and rows["months_delinquent"].has_nulls():
        unknown = rows["months_delinquent"].is_null().arg_true()
        status = _as_code(text["months_delinquent"].gather(unknown))
        is_taken.scatter(unknown.filter(status.is_in(PROPERTY_TAKEN_STATUSES)), True)
    rows = rows.hstack([is_taken.alias("is_property_taken")])
    return _mend_fannie_balance(rows) if layout.agency == "fannie" else rows


def may_be_grouped(name: str) -> bool:
    """Only a percentage has a third decimal. In amounts, months and codes, ",000" is thousands."""
    return not name.endswith("_pct")


def ungrouped(value: str) -> str:
    if _GROUPED_NUMBER.fullmatch(value):
        value = re.sub(_THOUSANDS_MARK, "", value)
    return value.replace("$", "", 1) if value.startswith(("$", "-$")) else value


def tidy_text(text: pl.Series) -> pl.Series:
    """Without padding, or the decimal point that a spreadsheet gives a numeric id."""
    text = text.str.strip_chars().str.strip_suffix(".0")
    return text.replace("", None) if (text == "").any() else text


def _decode(text: pl.DataFrame, layout: Layout, table: Table) -> pl.DataFrame:
    columns = [text["line"]]
    notes: dict[str, list[pl.Expr]] = {FAULT: [], IMPLAUSIBLE: []}
    for name, rule in rules(table).items():
        if name not in text:
            continue
        rule = replace(rule, synonyms={**rule.synonyms, **layout.codes.get(name, {})})
        values, is_unreadable = _values_by_runs(text[name], rule, layout)
        if is_unreadable is not None:
            kind = "a month" if rule.kind == "month" else "a number"
            notes[FAULT].append(pl.when(is_unreadable).then(pl.lit(f"{name} is not {kind}")))
        is_implausible = _implausible(values, rule)
        if is_implausible is not None:
            notes[IMPLAUSIBLE].append(pl.when(is_implausible).then(pl.lit(name)))
            values = values.clone().scatter(is_implausible.arg_true(), None)
        columns.append((0 - values if name in layout.negated else values).alias(name))
    return pl.DataFrame(columns).with_columns(
        pl.concat_str(parts, separator=", ", ignore_nulls=True).replace("", None).alias(note)
        for note, parts in notes.items()
        if parts
    )


def _values_by_runs(
    text: pl.Series, rule: Rule, layout: Layout
) -> tuple[pl.Series, pl.Series | None]:
    """Most fields stay the same from month to month, and are decoded once for each such run."""
    if len(text) < MANY_ROWS or len(text.head(SAMPLED_ROWS).rle()) > SAMPLED_ROWS / LONG_RUN:
        return _values(text, rule, layout)
    lengths, runs = text.rle().struct.unnest()
    values, is_unreadable = _values(runs.alias(text.name), rule, layout)
    if is_unreadable is None and values.equals(runs, check_dtypes=True):
        return text, None
    run = pl.Series(np.arange(len(runs), dtype=np.uint32).repeat(lengths.to_numpy()))
    return values.gather(run), None if is_unreadable is None else is_unreadable.gather(run)


def _values(text: pl.Series, rule: Rule, layout: Layout) -> tuple[pl.Series, pl.Series | None]:
    """The typed values, and which of them could not be read, if any."""
    if text.null_count() == len(text) and "" not in rule.synonyms:
        return text.cast(DTYPES[rule.kind]), None
    if rule.kind == "text":
        return tidy_text(text), None
    if rule.kind == "category":
        return _categories(text, rule, layout), None
    if rule.kind == "month":
        numerals = _without_slashes(text) if layout.month_format == "MM/YYYY" else text
        numbers, is_unreadable = _numbers(numerals, Rule("integer"))
        months = _months(numbers, year_first=layout.month_format == "YYYYMM")
        if months.null_count() > numbers.null_count() or is_unreadable is not None:
            is_unreadable = months.is_null() & (_as_code(text) != "")
        return months, is_unreadable
    return _numbers(text, rule)


def _numbers(text: pl.Series, rule: Rule) -> tuple[pl.Series, pl.Series | None]:
    dtype = DTYPES[rule.kind]
    values = text.cast(dtype, strict=False)
    if rule.kind == "decimal" and not values.is_finite().all():
        values = values.scatter((~values.is_finite()).arg_true(), None)
    is_unreadable = None
    if values.null_count() > text.null_count():
        # What is left is padded, or a code, or an integer written as 360.0, or wrong.
        left = (values.is_null() & text.is_not_null()).arg_true()
        tidied = _as_code(text.gather(left))
        if may_be_grouped(text.name):
            tidied = _by_distinct(tidied, ungrouped)
        decimals = tidied.cast(pl.Float64, strict=False)
        numbers = decimals.cast(dtype, strict=False)
        is_number = (decimals.is_finite() & (numbers == decimals)).fill_null(False)
        values = values.scatter(left.filter(is_number), numbers.filter(is_number))
        wrong = left.filter(~is_number & ~tidied.is_in(["", *rule.missing_codes]))
        if len(wrong):
            is_unreadable = pl.repeat(False, len(text), eager=True).scatter(wrong, True)
    if "" in rule.synonyms:
        is_blank = _as_code(text).fill_null("") == ""
        values = values.scatter(is_blank.arg_true(), float(rule.synonyms[""]))
    for code in filter(_is_numeral, rule.missing_codes):
        if (is_code := values == int(code)).any():
            values = values.set(is_code.fill_null(False), None)
    return values, is_unreadable


def _without_slashes(text: pl.Series) -> pl.Series:
    """MM/YYYY and MM/DD/YYYY as MMYYYY."""
    return _by_distinct(text, lambda value: re.sub(r"/(\d\d?/)?(?=\d{4}\s*$)", "", value))


def _months(numbers: pl.Series, year_first: bool) -> pl.Series:
    return _calendar(year_first).gather(numbers.clip(0, len(_calendar(year_first)) - 1))


@cache
def _calendar(year_first: bool) -> pl.Series:
    """The month at each index YYYYMM or MMYYYY, and null at every other, first and last too."""
    months = pl.date_range(date(FIRST_YEAR, 1, 1), date(LAST_YEAR, 12, 1), "1mo", eager=True)
    index = months.dt.strftime("%Y%m" if year_first else "%m%Y").cast(pl.UInt32)
    size = max(index) + 2
    return pl.repeat(None, size, dtype=pl.Date, eager=True).scatter(index, months)


def _categories(text: pl.Series, rule: Rule, layout: Layout) -> pl.Series:
    # Spreadsheets drop the leading zeros of codes, and may add a decimal point.
    digits = {"zip3": layout.zip_digits, "msa": 5, "zero_balance_code": 2}.get(text.name, 0)

    def level(value: str) -> str | None:
        value = ungrouped(" ".join(value.split()).upper())
        if re.fullmatch(r"\d+(\.0*)?", value):
            value = value.partition(".")[0].zfill(digits)
        if text.name == "zip3":
            value = value[:3]
        value = rule.synonyms.get(value, value)
        return None if value in ("", *rule.missing_codes) else value

    return _by_distinct(text.fill_null("") if "" in rule.synonyms else text, level)


def _by_distinct(text: pl.Series, convert: Callable[[str], str | None]) -> pl.Series:
    """Convert each distinct value once: these fields have few."""
    converted = {value: convert(value) for value in text.drop_nulls().unique()}
    changed = {old: new for old, new in converted.items() if old != new}
    return text.replace(changed) if changed else text


def _implausible(values: pl.Series, rule: Rule) -> pl.Series | None:
    if rule.plausible:
        mask = (values < rule.plausible[0]) | (values > rule.plausible[1])
    elif rule.levels:
        mask = ~values.is_in(rule.levels)
    else:
        return None
    return mask if mask.any() else None


def _as_code(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.to_uppercase()


def _is_numeral(code: str) -> bool:
    return code.lstrip("-").isdigit()


def _quarter(month: pl.Expr) -> pl.Expr:
    return pl.format("{}Q{}", month.dt.year(), month.dt.quarter())


def _vintage(layout: Layout) -> pl.Expr:
    # The note is usually signed two months before the first payment. That dates loans with no
    # origination date, and those of Freddie Mac's public example, whose ids are masked.
    usual = _quarter(pl.col("first_payment_month").dt.offset_by("-2mo"))
    if layout.agency != "freddie":
        return pl.coalesce(_quarter(pl.col("origination_month")), usual)
    quarter = pl.col("loan_id").str.extract(r"^[FA]1?(\d\dQ[1-4])")
    century = pl.when(quarter >= "70").then(pl.lit("19")).otherwise(pl.lit("20"))
    return pl.coalesce(century + quarter, usual)


def _mend_fannie_balance(rows: pl.DataFrame) -> pl.DataFrame:
    """As at Freddie Mac, zero means closed.

    Fannie Mae masks early balances as zero, and once left the last balance on the closing row.
    """
    if "balance_usd" not in rows:
        return rows
    positive = pl.when(pl.col("balance_usd") > 0).then("balance_usd")
    if "zero_balance_code" not in rows:
        return rows.with_columns(balance_usd=positive)
    is_closing = pl.col("zero_balance_code").is_not_null()
    removed = pl.coalesce(pl.col("^balance_at_removal_usd$"), pl.when(is_closing).then(positive))
    return rows.with_columns(
        balance_usd=pl.when(is_closing).then(0.0).otherwise(positive),
        balance_at_removal_usd=removed,
    )
