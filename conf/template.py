"""A settings file with every key, its meaning and its default, all commented out."""

import json
import textwrap

from loanscore.conf.settings import section_types


def settings_template() -> str:
    lines = ["# loanscore settings. Every key is optional: take the # off those that you change."]
    for name, section in section_types().items():
        heading = "# [variables.fico]" if name == "variables" else f"[{name}]"
        lines += ["", "", *_comment(section.__doc__), heading]
        for key, field in section.model_fields.items():
            default = field.get_default(call_default_factory=True)
            shown = "..." if default is None else json.dumps(default)
            lines += ["", *_comment(field.description), f"# {key} = {shown}"]
    return "\n".join(lines) + "\n"


def _comment(text: str | None) -> list[str]:
    return textwrap.wrap(
        " ".join((text or "").split()), 98, initial_indent="## ", subsequent_indent="## "
    )
