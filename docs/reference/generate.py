"""Writes the reference pages beside it from the code: uv run python docs/reference/generate.py"""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from typer.main import get_command

import loanscore
from loanscore.cli.app import app
from loanscore.conf.section import descriptions
from loanscore.conf.settings import section_types
from loanscore.schemas.canonical import rules
from loanscore.schemas.fields import catalogue

NOTICE = "<!-- Written by docs/reference/generate.py. Change the code, and run that again. -->"
SHARED_OPTIONS = ("workspace", "config", "as_json")
TIMINGS = {
    "application": "Known at application",
    "price": "The price",
    "seller": "The seller",
    "geography": "Geography",
    "relief": "Relief refinances",
    "record": "Ids and dates",
    "as_of": "Known in a later month",
    "outcome": "Known afterwards",
}


def pages() -> dict[str, str]:
    return {
        f"{page.__name__}.md": "\n\n".join(filter(None, [NOTICE, *page()])) + "\n"
        for page in (commands, settings, python, fields)
    }


def commands() -> Iterator[str]:
    every = get_command(app).commands
    yield "# Commands"
    yield table(
        ["Command", "Does"],
        ([f"[`{name}`](#{name})", first_paragraph(each.help)] for name, each in every.items()),
    )
    yield "## Every command"
    yield options(every["build"], lambda name: name in SHARED_OPTIONS)
    yield (
        "`loanscore --version` prints the version. Progress and warnings go to standard error. "
        'With `--json`, a failure prints `{"error": ..., "exit_status": ...}`.'
    )
    yield table(
        ["Exit status", "Meaning"],
        [
            ["0", "Done. An alarm, or a verdict of `unstable`, is a result and not a failure."],
            [
                str(loanscore.LoanscoreError.exit_status),
                "The disk is full, or Prefect's server, a cluster or loanscore itself failed.",
            ],
            *([str(e.exit_status), e.__doc__] for e in (loanscore.InputError, loanscore.GateError)),
            ["130", "Stopped by Ctrl-C."],
        ],
    )
    for name, command in every.items():
        usage = " ".join(command.collect_usage_pieces(command.context_class(command)))
        yield from (
            f"## {name}",
            code(re.sub("[{}]", "", f"loanscore {name} {usage}")),
            prose(command.help),
        )
        yield options(command, lambda name: name not in SHARED_OPTIONS)


def options(command: Any, is_shown: Any) -> str:
    rows = []
    for parameter in command.params:
        record = parameter.get_help_record(command.context_class(command))
        if record and is_shown(parameter.name):
            setting = re.search(r"\[((\w+)\.\w+)\]", record[1])
            words = record[1].replace(setting[0], "") if setting else record[1]
            link = f"[`{setting[1]}`](settings.md#{setting[2]})" if setting else ""
            rows.append([code(re.sub(r" <.*>", "", record[0])), words, link])
    return table(["Option", "Meaning", "Overrides"], rows)


def settings() -> Iterator[str]:
    yield "# Settings"
    yield (
        "Give a TOML file to any command with `-c`, or to a Python function as `settings=`. Every "
        "key is optional, and a misspelt one is refused. An option overrides the file. "
        "[conf/examples](../../conf/examples) has files for particular jobs, and this writes one "
        "with every key:"
    )
    yield "```sh\nloanscore init settings.toml\n```"
    yield ", ".join(f"[{name}](#{name})" for name in section_types())
    for name, section in section_types().items():
        heading = "variables.NAME" if name == "variables" else name
        words = re.sub(r"docs/([\w-]+\.md)", r"[\1](../\1)", prose(section.__doc__))
        yield from (f"## {name}", f"`[{heading}]`: {words}", keys(section))
        for key, field in section.model_fields.items():
            for inner in filter(is_model, get_args(field.annotation)):
                yield from (f"`[{name}.{key}.NAME]`: {prose(inner.__doc__)}", keys(inner))


def keys(section: type[BaseModel]) -> str:
    meanings = descriptions(section)

    def row(key: str, field: Any) -> list[str]:
        default = field.get_default(call_default_factory=True)
        shown = "" if default is None or field.is_required() else code(json.dumps(default))
        choices = ", ".join(code(json.dumps(choice)) for choice in literals(field.annotation))
        return [code(key), shown, f"{meanings[key]} {choices and f'Choices: {choices}.'}"]

    return table(
        ["Key", "Default", "Meaning"], (row(*each) for each in section.model_fields.items())
    )


def literals(annotation: Any) -> Iterator[Any]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    elif get_origin(annotation) is not dict and not any(map(is_number, get_args(annotation))):
        for inner in get_args(annotation):
            yield from literals(inner)


def is_number(kind: Any) -> bool:
    return float in (kind, *get_args(kind)[:1])


def is_model(kind: Any) -> bool:
    return inspect.isclass(kind) and not get_origin(kind) and issubclass(kind, BaseModel)


def python() -> Iterator[str]:
    public = {name: getattr(loanscore, name) for name in loanscore.__all__}
    yield "# Python reference"
    yield "Everything that `import loanscore` offers. [The guide](../python.md) has examples."
    yield "## Functions"
    for name, found in public.items():
        if inspect.isroutine(found):
            yield from (f"### {name}", f"{code(name + signature(found))} → {returned(found)}")
            yield prose(inspect.getdoc(found))
    for name, found in public.items():
        if is_model(found) and found is not loanscore.Settings:
            yield from (f"## {name}", prose(found.__doc__))
            yield table(["Member", "Gives", "Meaning"], members(found))
    yield from (
        "## Settings",
        "It has an attribute for each section of [the settings](settings.md).",
    )
    yield table(["Member", "Gives", "Meaning"], methods(loanscore.Settings))
    yield "## Errors"
    yield table(
        ["Error", "Is a", "Meaning"],
        (
            [code(name), ", ".join(code(base.__name__) for base in found.__bases__), found.__doc__]
            for name, found in public.items()
            if inspect.isclass(found) and issubclass(found, Exception)
        ),
    )


def members(model: type[BaseModel]) -> Iterator[list[str]]:
    yield from methods(model)
    source, meanings = inspect.getsource(model), descriptions(model)
    for name in model.model_fields:
        if declared := re.search(rf"^    {name}: ([^=\n]*)", source, re.M):
            yield [code(name), code(declared[1].strip()), meanings.get(name, "")]


def methods(model: type[BaseModel]) -> Iterator[list[str]]:
    for name in dir(model):
        if not (name.startswith("_") or hasattr(BaseModel, name)):
            found = getattr(model, name)
            if isinstance(found, property):
                yield [code(name), returned(found.fget), inspect.getdoc(found) or ""]
            elif inspect.isroutine(found):
                yield [code(name + signature(found)), returned(found), inspect.getdoc(found) or ""]


def returned(function: Any) -> str:
    """As the source spells it."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
    owner = getattr(getattr(function, "__self__", None), "__name__", "Self")
    return code(ast.unparse(definition.returns).strip("'").replace("Self", owner))


def signature(function: Any) -> str:
    """Without types, and with long defaults left to the words."""
    empty, shown = inspect.Parameter.empty, []
    for parameter in inspect.signature(function).parameters.values():
        is_long = parameter.default is not empty and len(repr(parameter.default)) > 20
        if parameter.name != "self":
            shown.append(
                parameter.replace(annotation=empty, default=... if is_long else parameter.default)
            )
    return str(inspect.Signature(shown)).replace("Ellipsis", "...")


def fields() -> Iterator[str]:
    yield "# Fields"
    yield (
        "Agency files of every layout, and [a lender's book](../own-book.md), yield these columns. "
        "A column of [your own table](../building.md#a-table-of-your-own) that has one of their "
        "names, in any letter case, gets the field's codes, range and direction. A name ending in "
        "`_pct` runs from 0 to 100. [Labels](../labels.md#the-outcome-table) and "
        "[panels](../panel-fields.md) add columns of their own."
    )
    yield (
        "The `pricing` preset uses what is known at application. `ranking` adds the price, the "
        "seller, geography and relief refinances. Neither uses the rest."
    )
    for timing, heading in TIMINGS.items():
        if chosen := [field for field in catalogue().values() if field.timing == timing]:
            yield f"## {heading}"
            yield table(["Field", "Is", "Values", "Risk", "Other names"], map(described, chosen))
    yield "## Monthly fields"
    yield (
        "The lake keeps every field of the monthly files, and adds `is_property_taken`. A layout "
        "has only some of them. Costs, losses and proceeds are all positive amounts."
    )
    kinds: dict[str, list[str]] = {}
    for name, rule in rules("performance").items():
        kinds.setdefault(rule.kind, []).append(code(name))
    yield table(["Kind", "Fields"], ([kind, ", ".join(names)] for kind, names in kinds.items()))


def described(field: Any) -> list[str]:
    values = "; ".join(f"{code(level)} {words}" for level, words in field.levels.items())
    if field.plausible:
        values = "{:,.10g} to {:,.10g}".format(*field.plausible)
    missing = ", ".join(map(code, field.missing_codes))
    risk = {1: "rises", -1: "falls", 0: ""}[field.sign] + " at every step" * field.monotone
    return [
        code(field.name),
        field.label,
        (values or field.kind) + f"; {missing} not available" * bool(missing),
        risk,
        ", ".join(map(code, field.aliases)),
    ]


def code(text: str) -> str:
    return f"`{text}`"


def prose(text: str | None) -> str:
    return "\n\n".join(" ".join(part.split()) for part in (text or "").split("\n\n"))


def first_paragraph(text: str) -> str:
    return prose(text).partition("\n")[0]


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    """A column that is empty throughout is left out."""
    columns = [column for column in zip(head, *rows, strict=True) if any(column[1:])]
    lines = [
        "| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in row) + " |"
        for row in zip(*columns, strict=True)
    ]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]]) if lines else ""


if __name__ == "__main__":
    for file, text in pages().items():
        Path(__file__).with_name(file).write_text(text, encoding="utf-8")
