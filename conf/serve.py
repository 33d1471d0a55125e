"""Settings for `loanscore serve`, and for alerts."""

from zoneinfo import available_timezones

from pydantic import Field, field_validator

from loanscore.conf.section import Section


class ServeSettings(Section):
    """The schedule, the inbox and the webhook; see docs/service.md."""

    port: int = Field(4200, ge=0, le=65535)
    """The port of Prefect's UI, on 127.0.0.1. With 0, any free one."""
    schedule: str = "0 6 5 * *"
    """When the monthly run starts, as a cron line: here at 06:00 on the 5th."""
    timezone: str = "UTC"
    """The schedule's time zone, as in "America/New_York"."""
    challenger: bool = False
    """Whether the monthly run also builds a model on all the loans. It is never promoted."""
    settle_seconds: float = Field(30, gt=0)
    """How long a file in the inbox must lie unchanged before it is read."""
    pair_wait_hours: float = Field(72, ge=0)
    """How long payment histories wait in the inbox for their origination file."""
    webhook: str | None = Field(None, pattern=r"^https?://[^\s/]\S*$", repr=False)
    """An address to POST alarms, failed gates and files set aside to, as JSON."""

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in available_timezones():
            raise ValueError('it is not a time zone such as "America/New_York"')
        return name
