"""Raw agency files to checked Parquet in the lake."""

import logging
from collections.abc import Sequence
from pathlib import Path

from loanscore.conf.settings import Settings
from loanscore.data.deliveries import IngestResult, Staging
from loanscore.data.gates import check_gates
from loanscore.data.ingest import stage_deliveries
from loanscore.data.lake import commit_deliveries
from loanscore.data.progress import reading_progress
from loanscore.tasks.artifacts import publish_table
from loanscore.tasks.stage import stage, tell
from loanscore.workspace import Workspace


@stage("ingest")
def ingest(paths: Sequence[Path], root: Path) -> Staging:
    with reading_progress() as progress:
        return stage_deliveries(paths, Workspace(root), progress)


@stage("gates")
def gates(staging: Staging, root: Path, settings: Settings) -> IngestResult:
    """Only deliveries that pass reach the lake."""
    workspace = Workspace(root)
    if staging.deliveries:
        tell(f"Checking {len(staging.deliveries)} new deliveries")
    staging = check_gates(staging, workspace, settings.gates)
    result = commit_deliveries(staging, workspace, settings.label)
    for warning in result.warnings:
        tell(warning, logging.WARNING)
    checks = [
        {
            "delivery": delivery.key,
            **gate.model_dump(include={"check", "observed", "limit", "passed"}),
        }
        for delivery in staging.deliveries
        for gate in delivery.gates
    ]
    publish_table("gates", "Quality gates", checks)
    publish_table("deliveries", "Deliveries", [change.model_dump() for change in result.deliveries])
    return result
