"""Raw loan files to checked Parquet in the lake."""

import logging
from collections.abc import Sequence
from pathlib import Path

from loanscore.conf.settings import Settings
from loanscore.data.deliveries import Delivery, IngestResult, Staging
from loanscore.data.gates import StoppedDeliveryError, check_gates
from loanscore.data.ingest import stage_deliveries
from loanscore.data.lake import commit_deliveries
from loanscore.data.progress import reading_progress
from loanscore.tasks.alerts import alert_gate
from loanscore.tasks.artifacts import publish_table
from loanscore.tasks.stage import stage, tell
from loanscore.workspace import Workspace


@stage("ingest")
def ingest(paths: Sequence[Path], root: Path, settings: Settings) -> Staging:
    with reading_progress() as progress:
        return stage_deliveries(paths, Workspace(root), progress, settings)


@stage("gates")
def gates(staging: Staging, root: Path, settings: Settings) -> IngestResult:
    """Only deliveries that pass reach the lake."""
    workspace = Workspace(root)
    if staging.deliveries:
        tell(f"Checking {len(staging.deliveries)} new deliveries")
    try:
        staging = check_gates(staging, workspace, settings.gates)
    except StoppedDeliveryError as error:
        alert_gate(error, workspace, settings.serve)
        raise
    result = commit_deliveries(staging, workspace, settings.label)
    publish_ingest(staging.deliveries, result)
    return result


def publish_ingest(checked: Sequence[Delivery], *results: IngestResult) -> None:
    for warning in (warning for result in results for warning in result.warnings):
        tell(warning, logging.WARNING)
    checks = [
        {
            "delivery": delivery.key,
            **gate.model_dump(include={"check", "observed", "limit", "passed"}),
        }
        for delivery in checked
        for gate in delivery.gates
    ]
    publish_table("gates", "Quality gates", checks)
    changes = [change.model_dump() for result in results for change in result.deliveries]
    publish_table("deliveries", "Deliveries", changes)
