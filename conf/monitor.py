"""Settings for watching a model in use."""

from typing import Self

from pydantic import Field, model_validator

from loanscore.conf.section import Section


class MonitorSettings(Section):
    """When the monitor speaks. It also uses the report's `min_bads` and `material_*` keys."""

    false_alarm_budget: float = Field(0.05, gt=0, lt=0.5)
    """The chance that a sound model raises an alarm of any kind during the plan."""
    planned_vintages: int = Field(60, ge=1)
    """How many vintages the budget is spread over."""
    plan_start: str | None = Field(None, pattern=r"^\d{4}(Q[1-4])?$")
    """The vintage from which the plan counts, as in "2020Q1". Set it to renew a spent budget."""
    watch_psi: float = Field(0.10, gt=0)
    """The stability index, of the score or of a variable, that is worth watching."""
    alarm_psi: float = Field(0.25, gt=0)
    """The stability index that raises an alarm."""
    shock_correlation: float = Field(0.01, ge=0, lt=1)
    """How strongly a vintage's loans share a shock, beyond the swings seen in development."""
    widest_visible_fall: float = Field(0.25, gt=0)
    """The ranking is "too early", not "stable", until a fall in KS of this size could be seen."""
    material_migration: float = Field(1.25, gt=1)
    """How many times its development share a blind spot must hold to raise an alarm."""

    @model_validator(mode="after")
    def _watch_comes_first(self) -> Self:
        if self.watch_psi > self.alarm_psi:
            raise ValueError("watch_psi must not be above alarm_psi")
        return self
