"""Alerts: a Prefect event each, and one call to the webhook. They hold names and totals only."""

import logging
import uuid
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import httpx
import xxhash
from prefect.events import emit_event
from pydantic import Field

from loanscore.conf.serve import ServeSettings
from loanscore.conf.settings import Settings
from loanscore.data.gates import StoppedDeliveryError
from loanscore.data.inbox import Refusal
from loanscore.sampling.vintages import describe
from loanscore.tasks.stage import stage, tell
from loanscore.workspace import Ledger, Workspace


class Outbox(Ledger):
    raised: list[str] = Field(default_factory=list)
    """What has been alerted, and so will not be again."""
    unsent: list[dict[str, Any]] = Field(default_factory=list)


def workspace_name(workspace: Workspace) -> str:
    """Tells workspaces apart on a server that they share."""
    root = workspace.root.resolve()
    letters = "".join(filter(str.isalnum, root.name))
    return f"{letters}-{xxhash.xxh3_64_hexdigest(bytes(root))[:6]}"


def resource_of(workspace: Workspace) -> dict[str, str]:
    name = workspace_name(workspace)
    return {"prefect.resource.id": f"loanscore.workspace.{name}", "prefect.resource.name": name}


@stage("alert")
def alert_alarms(watched: dict[str, Any], root: Path, settings: Settings) -> dict[str, Any]:
    """Passes the monitor's result on. A run's new alarms make one alert."""
    workspace, model = Workspace(root), watched["model_id"]
    raised = Outbox.read(_outbox(workspace)).raised
    alarms = {f"{model} {a['vintage']} {a['kind']}": a for a in watched["alarms"]}
    if new := {subject: alarm for subject, alarm in alarms.items() if subject not in raised}:
        found = [
            f"{kind} alarm in {describe([a['vintage'] for a in new.values() if a['kind'] == kind])}"
            f" ({remedy})"
            for kind, remedy in {a["kind"]: a["remedy"] for a in new.values()}.items()
        ]
        text = f"Model {model}{' on synthetic loans' * watched['synthetic']}: {'; '.join(found)}."
        tell(text, logging.WARNING)
        details = {"model_id": model, "alarms": [*new.values()], "report": watched["report"]}
        _raise("loanscore.alarm", list(new), text, details, workspace, settings.serve)
    return watched


def alert_gate(error: StoppedDeliveryError, workspace: Workspace, serve: ServeSettings) -> None:
    files, gate = error.delivery.new_sources, error.gate
    subject = " ".join([gate.setting, *(file.content_hash for file in files)])
    details = gate.model_dump(include={"check", "observed", "limit"})
    details["files"] = [file.name for file in files]
    _raise("loanscore.gate.failed", [subject], str(error), details, workspace, serve)


def alert_refusal(refusal: Refusal, workspace: Workspace, serve: ServeSettings) -> None:
    if isinstance(refusal.error, StoppedDeliveryError):
        return alert_gate(refusal.error, workspace, serve)
    # The reason may quote a borrower's row, so it stays in the workspace.
    name, place = refusal.arrival.name, str(refusal.moved_to)
    text = f"{name} could not be used. It is now {place}, beside its reason."
    return _raise("loanscore.file.set-aside", [place], text, {"files": [name]}, workspace, serve)


def send_alerts(workspace: Workspace, serve: ServeSettings) -> None:
    """In order. One that the webhook does not accept is kept, to be sent again."""
    while serve.webhook and Outbox.read(_outbox(workspace)).unsent:
        try:
            with Outbox.update(_outbox(workspace)) as outbox:
                if outbox.unsent:
                    alert = outbox.unsent.pop(0)
                    httpx.post(serve.webhook, json=alert, timeout=10).raise_for_status()
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # Its own message would show the address, which is often a secret.
            refused = isinstance(error, httpx.HTTPStatusError) and error.response.status_code
            logging.getLogger("loanscore").warning(
                "The webhook did not take an alert (%s). It is kept, to be sent again.",
                refused or type(error).__name__,
            )
            return


def _raise(
    event: str,
    subjects: list[str],
    text: str,
    details: Mapping[str, Any],
    workspace: Workspace,
    serve: ServeSettings,
) -> None:
    alert = {
        "id": str(uuid.uuid4()),
        "event": event,
        "occurred": datetime.now(UTC).isoformat(timespec="seconds"),
        "workspace": str(workspace.root.resolve()),
        "text": text,
        **details,
    }
    emit_event(event, resource_of(workspace), payload=alert)
    with Outbox.update(_outbox(workspace)) as outbox:
        if new := [subject for subject in subjects if subject not in outbox.raised]:
            outbox.raised += new
            outbox.unsent += [alert] if serve.webhook else []
    send_alerts(workspace, serve)


def _outbox(workspace: Workspace) -> Path:
    return workspace.service / "alerts.json"
