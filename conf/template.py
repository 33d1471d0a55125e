"""A settings file with every key, its meaning and its default, all commented out."""

import json
import textwrap
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from loanscore.conf.section import descriptions
from loanscore.conf.settings import section_types


def settings_template() -> str:
    lines = _comment(
        "loanscore settings. Every key is optional: take the # off those that you change. Each "
        "shows its default, or ... if it has none."
    )
    for name, section in section_types().items():
        heading = "# [variables.fico]" if name == "variables" else f"[{name}]"
        lines += ["", "", *_comment(section.__doc__), heading]
        meanings = descriptions(section)
        for key, field in section.model_fields.items():
            default = field.get_default(call_default_factory=True)
            shown = "..." if default is None else json.dumps(default)
            lines += ["", *_comment(meanings[key]), *_comment(_choices(field.annotation))]
            lines.append(f"# {key} = {shown}")
    return "\n".join(lines) + "\n"


def _choices(annotation: Any) -> str | None:
    """Only of a key that takes nothing but listed values."""
    is_union = get_origin(annotation) in (Union, UnionType)
    kinds = [k for k in get_args(annotation) if k is not NoneType] if is_union else [annotation]
    if all(get_origin(kind) is Literal for kind in kinds):
        return f"Choices: {', '.join(json.dumps(v) for kind in kinds for v in get_args(kind))}."
    return None


def _comment(text: str | None) -> list[str]:
    return textwrap.wrap(
        " ".join((text or "").split()), 98, initial_indent="## ", subsequent_indent="## "
    )
