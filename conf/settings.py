"""All the settings, and how they are read from a TOML file."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic import Field, ValidationError

from loanscore.conf.book import BookSettings
from loanscore.conf.cluster import ClusterSettings
from loanscore.conf.data import GateSettings, LabelSettings, PoolingSettings
from loanscore.conf.forecast import ForecastSettings
from loanscore.conf.hints import nearest
from loanscore.conf.lending import PointsSettings, PricingSettings, ReportSettings
from loanscore.conf.modelling import (
    ModelSettings,
    RejectSettings,
    SampleSettings,
    TableSettings,
    VariableSettings,
)
from loanscore.conf.monitor import MonitorSettings
from loanscore.conf.panel import MacroSettings, PanelSettings
from loanscore.conf.section import Section
from loanscore.conf.serve import ServeSettings
from loanscore.conf.table_files import TableOptions
from loanscore.errors import InputError


class Settings(Section):
    label: LabelSettings = LabelSettings()
    gates: GateSettings = GateSettings()
    pooling: PoolingSettings = PoolingSettings()
    book: BookSettings = BookSettings()
    macro: MacroSettings = MacroSettings()
    panel: PanelSettings = PanelSettings()
    forecast: ForecastSettings = ForecastSettings()
    files: TableOptions = TableOptions()
    table: TableSettings = TableSettings()
    sample: SampleSettings = SampleSettings()
    rejects: RejectSettings = RejectSettings()
    model: ModelSettings = ModelSettings()
    variables: dict[str, VariableSettings] = Field(default_factory=dict)
    points: PointsSettings = PointsSettings()
    pricing: PricingSettings = PricingSettings()
    report: ReportSettings = ReportSettings()
    monitor: MonitorSettings = MonitorSettings()
    serve: ServeSettings = ServeSettings()
    cluster: ClusterSettings = ClusterSettings()

    def changed(self, **sections: Mapping[str, Any]) -> Settings:
        """These settings with some keys replaced. A key given as None stays as it is."""
        content = self.model_dump(exclude_unset=True)
        for section, keys in sections.items():
            if given := {key: value for key, value in keys.items() if value is not None}:
                content[section] = content.get(section, {}) | given
        return _validated(content, "The options")


SettingsSource = Settings | Mapping[str, Any] | str | Path | None


def load_settings(source: SettingsSource = None) -> Settings:
    """Settings from a TOML file, from a dictionary of the same shape, or the defaults."""
    if isinstance(source, Settings):
        return source
    if not isinstance(source, str | Path):
        return _validated(source or {}, "The settings")
    try:
        text = unicodedata.normalize("NFC", Path(source).read_text("utf-8-sig"))
        # A no-break space comes along with settings that are copied from a web page.
        return _validated(tomllib.loads(text.replace("\u00a0", " ")), str(source))
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}.") from error
    except UnicodeError as error:
        raise InputError(f"Cannot read {source}: save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        hint = " Text goes in straight quotes, and a Windows path in single ones: 'C:\\data'."
        raise InputError(f"{source} is not valid TOML: {error}.{hint}") from error


def section_types() -> dict[str, Any]:
    fields = Settings.model_fields.items()
    return {name: (get_args(f.annotation) or [f.annotation])[-1] for name, f in fields}


def _validated(content: Mapping[str, Any], origin: str) -> Settings:
    try:
        return Settings.model_validate(content)
    except ValidationError as error:
        faults = error.errors()
        # A misspelt key is often the cause of the other faults.
        fault = next((f for f in faults if f["type"] == "extra_forbidden"), faults[0])
        path = [str(part) for part in fault["loc"] if part != "[key]"]
        if fault["type"] == "extra_forbidden":
            cause = f"there is no setting {'.'.join(path)}.{_hint(path, fault['input'])}"
        else:
            place = f"{'.'.join(path)}: " if path else ""
            cause = f"{place}{fault['msg'].removeprefix('Value error, ')}."
            if fault["type"] == "literal_error" and isinstance(fault["input"], str):
                hint = nearest(fault["input"], re.findall("'([^']*)'", fault["msg"]))
                cause += hint if hint.endswith("?") else ""
        raise InputError(f"{origin}: {cause}") from error


def _hint(path: list[str], value: Any) -> str:
    """For an unknown key: the nearest in its own section, or else the section that has it."""
    *parents, key = path
    section: Any = Settings
    for name in parents:
        is_dictionary = get_origin(section) is dict
        section = get_args(section)[1] if is_dictionary else section.model_fields[name].annotation
    known = list(section.model_fields)
    if not parents and isinstance(value, dict):  # its keys tell [lable] from [table]
        known = [
            n for n, s in section_types().items() if set(value) <= set(s.model_fields)
        ] or known
    own = nearest(key, known)
    homes = {
        k: name for name, other in reversed(section_types().items()) for k in other.model_fields
    }
    cutoff = 0.85 if own.endswith("?") else 0.8
    for near in difflib.get_close_matches(key.casefold(), homes, n=1, cutoff=cutoff):
        is_own = near in section.model_fields or (own.endswith("?") and near != key)
        if not is_own:
            home = homes[near] + ".NAME" * (homes[near] == "variables")
            return f" {'It' if near == key else repr(near)} belongs under [{home}]."
    return own
