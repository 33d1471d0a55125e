"""A model as one SQL query, in the dialect that DuckDB and SQLite share."""

import numpy as np

from loanscore.conf.modelling import TableSettings
from loanscore.conf.settings import Settings
from loanscore.models.bases import Basis, Bins, Levels, Linear, Ramps
from loanscore.models.equation import Equation
from loanscore.models.terms import Effect
from loanscore.models.variables import Category, Flag, Number, level_key, level_text
from loanscore.scorecard import points, reasons
from loanscore.scorecard.card import Scorecard
from loanscore.scorecard.columns import find, model_name
from loanscore.scorecard.inputs import table_settings
from loanscore.scorecard.scoring import FLAG_WORDS, reason_words
from loanscore.scorecard.sql_links import link_sql
from loanscore.scorecard.sql_text import (
    added,
    arithmetic,
    as_level_key,
    case,
    double,
    is_one_of,
    quoted_name,
    quoted_text,
    select,
)
from loanscore.scorecard.watch.flags import blind_spot_sql

Steps = list[dict[str, str]]
"""The columns that each step of the query adds, by name."""


def scoring_query(card: Scorecard, table: str, settings: Settings) -> str:
    """The id, pd, points, reasons and flags of each row of `table`, as `score` gives them."""
    equation, mapping = card.equation, table_settings(card, settings)
    risk, complement = link_sql(equation.link, "_index")
    number = {variable.name: n for n, variable in enumerate(equation.variables)}
    values = {name: f"_value_{n}" for name, n in number.items()}
    steps: Steps = [{}, {}, {}, {}]
    for variable in equation.variables:
        read, value, flag = (
            f"_{part}_{number[variable.name]}" for part in ("read", "value", "flag")
        )
        first = 2 if variable.sources else 0
        if isinstance(variable, Category):
            steps[0][read] = as_level_key(_source(variable.name, mapping))
            steps[1][value], steps[1][flag] = _clean_category(variable, read)
        else:
            steps[first][read] = _read_number(variable, mapping, values)
            steps[first + 1][value], steps[first + 1][flag] = _clean_number(variable, read, values)

    shortfalls = reasons.shortfall_effects(equation, card.means)
    steps.append(
        {"_index": _index(equation, values)}
        | {
            f"_short_{number[name]}": added(_effect(e, values) for e in parts)
            for name, parts in shortfalls.items()
        }
    )
    order = [number[name] for name in shortfalls]
    steps.append({f"_rank_{n}": _rank(n, order) for n in order})
    words = reason_words(card, settings)
    texts = {
        number[trait.name]: case(
            [(_is_unusable(trait, number[trait.name]), quoted_text(words[trait.name][1]))],
            quoted_text(words[trait.name][0]),
        )
        for trait in equation.traits
    }
    spot_steps, blind_spot = blind_spot_sql(card, values)
    steps += spot_steps
    results = {
        "pd": risk,
        "points": _points(card, risk, complement),
        **{
            f"reason_{rank}": case(
                [(f"_rank_{n} = {rank}", text) for n, text in texts.items()], "NULL"
            )
            for rank in range(1, reasons.REASONS + 1)
        },
        "blind_spot": blind_spot,
        "flags": _flags(number),
    }
    steps = [step for step in steps if step]
    sources = [
        ".".join(map(quoted_name, table.split("."))),
        *(f"_step_{n}" for n in range(1, len(steps) + 1)),
    ]
    stages = [
        f"_step_{n} AS MATERIALIZED (\n{select('*', step)}\nFROM {source}\n)"
        for n, (step, source) in enumerate(zip(steps, sources, strict=False), 1)
    ]
    kept = ", ".join(quoted_name(column) for column in _kept_columns(card, mapping))
    return f"{_HEADING}WITH {', '.join(stages)}\n{select(kept, results)}\nFROM {sources[-1]};\n"


_HEADING = (
    "-- A loanscore model. Missing values must be NULL or empty, and numbers in the model's "
    "units.\n"
)


def _kept_columns(card: Scorecard, mapping: TableSettings) -> list[str]:
    """The id if the model knows one, or else the inputs, so that results can be joined back."""
    id_column = card.fitted.keying.id_column
    # The settings may spell it loosely, and a database will not.
    if mapping.id and not (id_column and find(model_name(mapping.id, mapping), [id_column])):
        id_column = mapping.id
    return [
        _their_name(name, mapping)
        for name in ([id_column] if id_column else [v.name for v in card.equation.inputs])
    ]


def _their_name(name: str, mapping: TableSettings) -> str:
    return next((theirs for theirs, ours in mapping.columns.items() if find(name, [ours])), name)


def _source(name: str, mapping: TableSettings) -> str:
    column = quoted_name(_their_name(name, mapping))
    if key := find(name, list(mapping.codes)):
        codes = mapping.codes[key].items()
        branches = [
            (is_one_of(as_level_key(column), [theirs]), quoted_text(level_text(ours)))
            for theirs, ours in codes
        ]
        return case(branches, f"CAST({column} AS TEXT)")
    return column


def _clean_category(variable: Category, key: str) -> tuple[str, str]:
    codes = {level and level_key(level): code for code, level in enumerate(variable.levels)}
    meanings: dict[str, str | None] = {level: level for level in variable.levels if level} | {
        "": None
    }
    meanings |= variable.synonyms | dict.fromkeys(variable.missing_codes)
    # The last meaning of a key wins, as it does in `Category.spellings`.
    by_key = {level_key(text): (text, meaning) for text, meaning in meanings.items()}
    spellings: dict[int | None, list[str]] = {}
    for text, meaning in by_key.values():
        if meaning is None or level_key(meaning) in codes:
            spellings.setdefault(codes.get(meaning and level_key(meaning)), []).append(text)
    blanks = spellings.pop(None, [])
    value = case(
        [(is_one_of(key, texts), str(code)) for code, texts in spellings.items()],
        str(variable.fallback),
    )
    flags = [
        (is_one_of(key, [text for texts in spellings.values() for text in texts]), str(Flag.NONE))
    ]
    flags += [(is_one_of(key, blanks), str(Flag.MISSING))] if blanks else []
    return value, case(flags, str(Flag.UNSEEN))


def _read_number(variable: Number, mapping: TableSettings, values: dict[str, str]) -> str:
    if variable.expression is not None:
        return arithmetic(variable.expression, values)
    source = _source(variable.name, mapping)
    text = f"LOWER(TRIM(CAST({source} AS TEXT)))"
    words = [
        (f"{text} IN ('', 'nan')", "NULL"),
        (f"{text} = 'true'", "1"),
        (f"{text} = 'false'", "0"),
        # A single-precision number is read by its shortest spelling, as in a file.
        (f"TYPEOF({source}) = 'FLOAT'", f"CAST({text} AS DOUBLE)"),
    ]
    sql = case(words, f"CAST({source} AS DOUBLE)")
    if key := find(variable.name, list(mapping.multiply)):
        sql = f"ROUND({sql} * {double(mapping.multiply[key])}, 10)"
    for code in variable.missing_codes:
        sql = f"NULLIF({sql}, {double(code)})"
    return sql


def _clean_number(variable: Number, read: str, values: dict[str, str]) -> tuple[str, str]:
    fallback = double(variable.fallback)
    for_missing = "NULL" if variable.has_missing else fallback
    cases = [(f"{read} = {double(code)}", read, Flag.NONE) for code in variable.special_codes]
    if variable.sources:
        given = " AND ".join(f"{values[name]} IS NOT NULL" for name in variable.sources)
        cases.append((f"{read} IS NULL AND {given}", fallback, Flag.IMPLAUSIBLE))
    cases.append(
        (f"{read} IS NULL", for_missing, Flag.NONE if variable.has_missing else Flag.MISSING)
    )
    if not variable.sources:
        low, high = np.clip(variable.plausible, -np.finfo(float).max / 2, np.finfo(float).max / 2)
        implausible = f"{read} NOT BETWEEN {double(low)} AND {double(high)}"
        if variable.unit_floor:
            implausible += f" OR ({read} > 0 AND {read} < {double(variable.unit_floor)})"
        outside = f"{read} NOT BETWEEN {double(variable.low)} AND {double(variable.high)}"
        cases += [(implausible, for_missing, Flag.IMPLAUSIBLE), (outside, read, Flag.OUT_OF_RANGE)]
    return (
        case([(when, value) for when, value, _ in cases], read),
        case([(when, str(flag)) for when, _, flag in cases], str(Flag.NONE)),
    )


def _effect(effect: Effect, values: dict[str, str]) -> str:
    if not effect.bases:
        return double(float(effect.at_nodes))
    basis, rest = effect.bases[0], effect.bases[1:]
    at_nodes = [_effect(Effect(rest, np.asarray(part)), values) for part in effect.at_nodes]
    return _located(basis, values[basis.variable], at_nodes)


def _located(basis: Basis, value: str, at_nodes: list[str]) -> str:
    """`locate` in SQL: the effect at the loan's node, or between its two nodes."""
    if isinstance(basis, Linear):
        if basis.marks_missing:
            return case([(f"{value} IS NULL", at_nodes[0])], "0")
        return f"COALESCE({value}, {double(basis.fill)}) * ({at_nodes[0]})"
    if isinstance(basis, Levels):
        nodes = np.array(basis.node_of_level)
        members = [
            ", ".join(map(str, np.flatnonzero(nodes == node))) for node in range(len(at_nodes))
        ]
        return case(
            [(f"{value} IN ({m})", at) for m, at in zip(members, at_nodes, strict=True) if m],
            "NULL",
        )
    ordinary = len(at_nodes) - len(basis.codes)
    branches = [
        (f"{value} IS NULL" if code is None else f"{value} = {double(code)}", at)
        for code, at in zip(basis.codes, at_nodes[ordinary:], strict=True)
    ]
    if isinstance(basis, Bins):
        branches += [
            (f"{value} <= {double(cut)}", at) for cut, at in zip(basis.cuts, at_nodes, strict=False)
        ]
    elif isinstance(basis, Ramps):
        branches.append((f"{value} <= {double(basis.knots[0])}", at_nodes[0]))
        for node in range(basis.pieces):
            low, high = basis.knots[node : node + 2]
            fraction = f"({value} - {double(low)}) / {double(high - low)}"
            between = f"(1 - {fraction}) * ({at_nodes[node]}) + {fraction} * ({at_nodes[node + 1]})"
            branches.append((f"{value} < {double(high)}", between))
    return case(branches, at_nodes[ordinary - 1])


def _rank(own: int, order: list[int]) -> str:
    """1 for the largest shortfall. A tie goes to the earlier trait."""
    ahead = [
        f"CAST(_short_{other} {'>=' if other < own else '>'} _short_{own} AS INTEGER)"
        for other in order
        if other != own
    ]
    return case(
        [(f"_short_{own} > {double(reasons.SMALLEST_SHORTFALL)}", " + ".join(["1", *ahead]))],
        "NULL",
    )


def _is_unusable(trait: Number | Category, number: int) -> str:
    levels = trait.levels if isinstance(trait, Category) else ()
    missing = f"= {levels.index(None)}" if None in levels else "IS NULL"
    return f"_value_{number} {missing} OR _flag_{number} NOT IN ({Flag.NONE}, {Flag.OUT_OF_RANGE})"


def _index(equation: Equation, values: dict[str, str]) -> str:
    numerator = added(
        [double(equation.coefficients[0]), *(_effect(e, values) for e in equation.effects)]
    )
    scale = added(_effect(effect, values) for effect in equation.scale_effects)
    return f"({numerator}) / EXP({scale})" if scale else numerator


def _points(card: Scorecard, risk: str, complement: str) -> str:
    equation = card.equation
    if not equation.link.is_logit:
        logs = [f"LN(NULLIF({tail}, 0))" for tail in (complement, risk)]
        return (
            f"{double(float(points.to_points(0, card.scale)))} + "
            f"{double(points.factor(card.scale))} * ({' - '.join(logs)})"
        )
    rest = f"{double(points.factor(card.scale))} * ({double(equation.coefficients[0])} - _index)"
    base = double(points.base_points(equation, card.scale))
    return f"{base} + ROUND({rest})" if points.is_binned_card(equation) else f"{base} + {rest}"


def _flags(number: dict[str, int]) -> str:
    notes = [
        case(
            [
                (f"_flag_{n} = {flag}", quoted_text(f"; {name}: {words}"))
                for flag, words in FLAG_WORDS.items()
            ],
            "''",
        )
        for name, n in number.items()
    ]
    joined = "\n    || ".join(notes or ["''"])
    return f"NULLIF(SUBSTR({joined}, 3), '')"
