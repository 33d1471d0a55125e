"""What a column holds, judged from all of its values so that no batch can change the answer."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial

import polars as pl

from loanscore.conf.table_files import TableOptions
from loanscore.data.tables import spellings
from loanscore.data.tables.spellings import NUMBERS, DecimalPoint, Form
from loanscore.errors import InputError
from loanscore.schemas.fields import name_key, recognise

Converter = Callable[[pl.Series], pl.Series]

_EXAMPLES_KEPT = 11
# The agencies write these among the numbers of a delinquency status.
_STATUS_LETTERS = {"R", "RA", "X", "XX"}
_WHOLE_FORMS = {Form.WHOLE, Form.DIGITS, Form.WHOLE_WITH_POINT}


class ColumnSurvey:
    """Sees every batch of one column, in fixed memory, and then says how to convert it."""

    def __init__(self, name: str, options: TableOptions) -> None:
        self.name = name
        self._options = options
        field = recognise(name)
        self._is_performance = field is not None and field.name == "performance"
        kind = field.kind if field and not self._is_performance else None
        self._is_id = field is not None and field.name == "loan_id"
        self._is_quantity = kind == "number"
        self._is_code = kind in ("text", "category")
        self._is_text = name_key(name) in map(name_key, options.text_columns)
        is_date = kind == "month" or name_key(name) in map(name_key, options.date_columns)
        numbered_dates = (spellings.DAY_NUMBER, *spellings.OTHER_FIVE_DIGIT_DATES)
        self._numbered_dates = set(numbered_dates if is_date else ())
        """The ways of writing a date as a number that fit every value so far."""
        kept = {word.lower() for word in options.category_words}
        self._missing = (spellings.MISSING - kept) | {w.lower() for w in options.missing_words}
        self._missing_among_numbers = spellings.MISSING_AMONG_NUMBERS - kept

        self._waiting: list[pl.DataFrame] = []
        """Recent batches' distinct values, each with its first row and its count."""
        self._first_row = 0
        self._dtype: pl.DataType = pl.String()
        self._has_fractions = False
        self._are_plain_numbers = True
        """Whether a cast reads exactly the values that are not missing."""
        self._doubtful_seen: set[str] = set()
        self._counts: Counter[Form] = Counter()
        self._examples: defaultdict[Form, dict[str, int]] = defaultdict(dict)
        self._units: dict[str, tuple[str, int]] = {}
        chosen = (options.date_format,) if options.date_format else spellings.YEAR_LAST_DATE_FORMATS
        self._date_formats = [*chosen, *spellings.UNAMBIGUOUS_DATE_FORMATS]
        self._unreadable_date: tuple[str, int] | None = None
        self._order_matters = False

    @property
    def is_empty(self) -> bool:
        return self._dtype == pl.String and not self._counts

    @property
    def decimal_marks(self) -> set[str]:
        """The marks that this column's values can only be read with."""
        if self._is_text or Form.WORD in self._counts:
            return set()
        proofs = {Form.POINT: ".", Form.WHOLE_WITH_POINT: ".", Form.COMMA: ","}
        return {mark for form, mark in proofs.items() if form in self._counts}

    def see(self, cells: pl.Series, rows: pl.Series) -> None:
        self._first_row = self._first_row or rows[0]
        if isinstance(cells.dtype, pl.Categorical | pl.Enum):
            self._is_text = True
        cells = _in_plain_type(cells)
        self._dtype = cells.dtype
        if cells.dtype == pl.String:
            if self._is_text and self.is_empty:  # all that matters is whether it holds anything
                self._see_text(cells.head(_EXAMPLES_KEPT), rows.head(_EXAMPLES_KEPT))
            if not self._is_text or self.is_empty:
                self._see_text(cells, rows)
        elif cells.dtype == pl.Float64:
            self._has_fractions |= self._is_code and (cells % 1 != 0).any()
            for position in cells.is_infinite().arg_true().head(1):
                self._refuse_infinite((str(cells[position]), rows[position]))
        elif cells.dtype not in (pl.Int64, pl.Boolean, pl.Date):
            raise InputError(f"column {self.name!r} holds {cells.dtype} values. Leave it out.")
        if self._is_id and cells.dtype == pl.String:
            for position in cells.str.contains(spellings.ROUNDED_ID).arg_true().head(1):
                raise self._fault(
                    (cells[position], rows[position]),
                    "is an id that a spreadsheet has rounded. Export the ids again, as text.",
                )
        if self._numbered_dates:
            given = self._present(cells).drop_nulls()
            self._numbered_dates = {p for p in self._numbered_dates if given.str.contains(p).all()}

    def _see_text(self, cells: pl.Series, rows: pl.Series) -> None:
        values = pl.DataFrame({"text": cells, "row": rows}).drop_nulls()
        self._waiting.append(values.group_by("text").agg(pl.col("row").first(), pl.len()))
        # Batches mostly repeat each other's values, so several are judged at once.
        is_needed_now = self._is_text or self._numbered_dates
        if is_needed_now or sum(map(len, self._waiting)) > len(cells) // 2:
            self.finish()

    def finish(self) -> None:
        """Judge the values seen so far. It must follow the last batch."""
        if not self._waiting:
            return
        values = pl.concat(self._waiting)
        if len(self._waiting) > 1:
            values = values.group_by("text").agg(pl.col("row").min(), pl.col("len").sum())
        values, self._waiting = values.sort("row"), []
        is_plain = values["text"].cast(pl.Float64, strict=False).fill_nan(None).is_not_null()
        values = values.with_columns(spellings.tidy(values["text"]))
        lower = values["text"].str.to_lowercase()
        missing, doubtful = lower.is_in(self._missing), lower.is_in(self._missing_among_numbers)
        self._doubtful_seen.update(values["text"].filter(doubtful))
        self._are_plain_numbers &= (is_plain != (missing | doubtful)).all()
        values = values.filter(~missing & ~doubtful)
        values = values.with_columns(bare=spellings.bare(values["text"]))
        for form in Form:
            if values.is_empty():
                return
            fits = values["bare" if form in NUMBERS else "text"].str.contains(form.pattern)
            if form is Form.DATE and self._options.date_format:
                fits |= spellings.to_dates(values["text"], self._options.date_format).is_not_null()
            if fits.any():
                self._see_form(form, values.filter(fits))
                values = values.filter(~fits)

    def _see_form(self, form: Form, values: pl.DataFrame) -> None:
        self._counts[form] += int(values["len"].sum())
        examples = self._examples[form]
        for text, row, *_ in values.head(_EXAMPLES_KEPT).iter_rows():
            if len(examples) < _EXAMPLES_KEPT:
                examples.setdefault(text, row)
        if form in NUMBERS and form is not Form.INFINITE:
            units = values.filter(pl.col("bare") != "0")
            units = units.with_columns(unit=spellings.unit(units["text"]))
            for text, row, *_, unit in units.filter(pl.col("unit").is_first_distinct()).iter_rows():
                self._units.setdefault(unit, (text, row))
        if form is Form.DATE and not self._unreadable_date:
            self._see_dates(values)

    def _see_dates(self, values: pl.DataFrame) -> None:
        readings = {f: spellings.to_dates(values["text"], f) for f in self._date_formats}
        self._date_formats = [f for f, dates in readings.items() if not dates.has_nulls()]
        if not self._date_formats:
            closest = min(readings.values(), key=pl.Series.null_count)
            self._unreadable_date = values.filter(closest.is_null()).row(0)[:2]
        elif len(self._date_formats) > 1:
            first, second = (readings[f] for f in self._date_formats[:2])
            self._order_matters |= (first != second).any()

    def converter(self, table_marks: set[str], decimal_point: DecimalPoint) -> Converter:
        """`table_marks` are the decimal marks that the table's columns prove."""
        if self._numbered_dates == {spellings.DAY_NUMBER} and not self._is_text:
            return lambda cells: spellings.from_day_numbers(self._present(cells))
        if self._dtype != pl.String:
            is_code = self._is_code and self._dtype.is_numeric() and not self._has_fractions
            return partial(self._typed, as_text=self._is_text or is_code)
        forms = set(self._counts)
        if self._is_text or (not forms and (self._doubtful_seen or self._is_code)):
            return self._text
        if forms == {Form.BOOLEAN}:
            return lambda cells: self._present(cells).str.to_lowercase() == "true"
        if forms == {Form.DATE}:
            date_format = self._date_format()
            return lambda cells: spellings.to_dates(self._present(cells), date_format)
        if self._is_code and forms <= _WHOLE_FORMS:
            return lambda cells: self._text(cells).str.replace(r"\.0+$", "")
        if not forms <= set(NUMBERS):
            self._refuse_stray_values()
            return self._text
        if Form.DIGITS in forms and forms <= _WHOLE_FORMS and not self._is_quantity:
            return self._present
        self._refuse_mixed_units()
        if Form.INFINITE in forms:
            self._refuse_infinite(self._first([Form.INFINITE]))
        mark = self._decimal_mark(table_marks, decimal_point)
        dtype = pl.Int64 if forms and forms <= {*_WHOLE_FORMS, Form.SPACED} else pl.Float64
        return partial(self._numbers, decimal_mark=mark, dtype=dtype)

    def _typed(self, cells: pl.Series, as_text: bool) -> pl.Series:
        cells = _in_plain_type(cells)
        if not as_text and not self._options.missing_words:
            return cells
        text = cells.cast(pl.String).str.strip_suffix(".0")
        return (text if as_text else cells).set(text.is_in(self._missing).fill_null(False), None)

    def _text(self, cells: pl.Series) -> pl.Series:
        text = _in_plain_type(cells).cast(pl.String)
        written = text.unique().drop_nulls()
        meant = spellings.tidy(written)
        meant = meant.set(meant.str.to_lowercase().is_in(self._missing), None)
        differs = written.ne_missing(meant)
        return (
            text.replace(written.filter(differs), meant.filter(differs)) if differs.any() else text
        )

    def _present(self, cells: pl.Series) -> pl.Series:
        return _without(self._text(cells), self._doubtful_seen)

    def _numbers(self, cells: pl.Series, decimal_mark: str, dtype: type[pl.DataType]) -> pl.Series:
        if self._are_plain_numbers and decimal_mark == ".":
            numbers = cells.cast(pl.Float64, strict=False).fill_nan(None)
        else:
            numbers = spellings.to_numbers(self._present(cells), decimal_mark)
        converted = numbers.cast(dtype, strict=False)
        is_too_large = numbers.is_infinite().any() and not self._options.keep_infinite
        if is_too_large or converted.null_count() > numbers.null_count():
            largest = cells[numbers.abs().arg_max() or 0]
            raise InputError(f"column {self.name!r} holds {largest[:40]!r}, which is too large.")
        return converted

    def _date_format(self) -> str:
        fix = 'Set `date_format`, such as "%d/%m/%Y" or "%m/%d/%y".'
        if self._unreadable_date:
            raise self._fault(
                self._unreadable_date,
                f"is not a readable date. Correct it, or list the column in `text_columns`. {fix}",
            )
        best, *others = self._date_formats
        if others and self._order_matters and best != self._options.date_format:
            raise self._fault(
                self._first([Form.DATE]), f"may have the day or the month first. {fix}"
            )
        return best

    def _decimal_mark(self, table_marks: set[str], decimal_point: DecimalPoint) -> str:
        proofs = {".": [Form.POINT, Form.WHOLE_WITH_POINT], ",": [Form.COMMA]}
        has_points = Form.POINT_OR_THOUSANDS in self._counts
        has_commas = Form.COMMA_OR_THOUSANDS in self._counts
        own = self.decimal_marks
        chosen: str | None = self._options.decimal_mark
        # A workbook never gives a number's trailing zeros, so its 98.000 was typed as text.
        is_typed = any(text.endswith("0") for text in self._examples[Form.POINT_OR_THOUSANDS])
        if decimal_point == "certain" and is_typed:
            decimal_point = "doubtful"
        if decimal_point == "certain" and (has_points or "." in own):
            chosen = "."
        if chosen or own:
            mark = chosen or min(own, key=lambda m: self._first(proofs[m])[1])
            for other in own - {mark}:
                raise self._fault(
                    self._first(proofs[other]),
                    f"does not use the decimal mark {mark!r}. Write the whole column one way.",
                )
            return mark
        # Nothing in the column decides, so follow the rest of the table where that is safe.
        usual = decimal_point != "doubtful"
        if not has_commas and (
            not has_points or table_marks == {"."} or (usual and not table_marks)
        ):
            return "."
        if not has_points and (table_marks == {","} or (usual and table_marks == {"."})):
            return next(iter(table_marks))
        raise self._fault(
            self._first([Form.POINT_OR_THOUSANDS, Form.COMMA_OR_THOUSANDS]),
            'may have decimals or thousands. Set `decimal_mark` to "." or ",".',
        )

    def _refuse_stray_values(self) -> None:
        """A column that is mainly numbers or dates must not pass for a category."""
        words = set(self._examples[Form.WORD])
        is_status = words <= _STATUS_LETTERS and (self._is_performance or "RA" in words)
        if self._is_code or (is_status and not self._is_quantity):
            return
        for kind, forms in (("number", NUMBERS), ("date", (Form.DATE,))):
            others = [form for form in Form if form not in forms]
            rows, other_rows = (sum(self._counts[f] for f in group) for group in (forms, others))
            values, other_values = (sum(len(self._examples[f]) for f in g) for g in (forms, others))
            if rows >= other_rows or values >= _EXAMPLES_KEPT > other_values:
                stray = self._first(others)
                header = " If this row names the columns, set `header_row`."
                raise self._fault(
                    stray,
                    f"is not a {kind}, unlike {rows:,} other values. Correct it, add it to "
                    "`missing_words`, or list the column in `text_columns` if it holds codes."
                    + header
                    * (stray[1] == self._first_row),
                )

    def _refuse_infinite(self, example: tuple[str, int]) -> None:
        if not (self._options.keep_infinite or self._is_text):
            raise self._fault(example, "is not finite. Correct it, or set `keep_infinite`.")

    def _refuse_mixed_units(self) -> None:
        if len(self._units.keys() - (set() if "%" in self._units else {""})) > 1:
            first, *_, last = sorted(self._units.values(), key=lambda example: example[1])
            raise self._fault(
                last, f"is not in the unit of {first[0]!r}. Use one unit in the column."
            )

    def _first(self, forms: Iterable[Form]) -> tuple[str, int]:
        examples = (example for form in forms for example in self._examples[form].items())
        return min(examples, key=lambda example: example[1])

    def _fault(self, example: tuple[str, int], complaint: str) -> InputError:
        text, row = example
        return InputError(f"in column {self.name!r}, row {row}, {text[:40]!r} {complaint}")


def _without(text: pl.Series, words: set[str]) -> pl.Series:
    return text.set(text.is_in(words).fill_null(False), None) if words else text


def _in_plain_type(cells: pl.Series) -> pl.Series:
    dtype = cells.dtype
    if dtype == pl.Float32:
        # By way of its shortest spelling, so that 6.1 does not become 6.099999904632568.
        return cells.cast(pl.String).cast(pl.Float64).fill_nan(None)
    if dtype.is_float():
        return cells.cast(pl.Float64).fill_nan(None)
    if isinstance(dtype, pl.Decimal) and dtype.scale:
        return cells.cast(pl.String).cast(pl.Float64)
    if dtype in (pl.UInt64, pl.Int128, pl.Decimal, pl.Categorical, pl.Enum, pl.Null, pl.Time):
        return cells.cast(pl.String)
    if dtype.is_integer():
        return cells.cast(pl.Int64)
    return cells.dt.date() if dtype == pl.Datetime else cells
