"""The settings that a scorecard needs when its table is a loan-month panel."""

from collections.abc import Sequence

from loanscore.conf.settings import Settings
from loanscore.sampling.panel.choices import is_panel, known_at
from loanscore.schemas.fields import catalogue


def for_panel(settings: Settings, columns: Sequence[str]) -> Settings:
    """Use the panel's weights and, for one of its own targets, what its as-of month knows."""
    if not is_panel(columns):
        return settings
    target = settings.table.target or ""
    settings = settings.changed(table={"weight": settings.table.weight or "weight"})
    if known_at(target) == "target" and "known_at" not in settings.model.model_fields_set:
        settings = settings.changed(model={"known_at": "as_of"})
    if target in ("target_prepaid", "target_ended"):
        # The built-in shapes are those of default, and good borrowers prepay more.
        shaped = [name for name, field in catalogue().items() if field.monotone and name in columns]
        free = {name: {"monotone": "none"} for name in shaped if name not in settings.variables}
        settings = settings.changed(variables=free)
    return settings
