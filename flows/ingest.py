"""Raw loan files to the lake."""

from pathlib import Path

from prefect import flow

from loanscore.conf.settings import Settings
from loanscore.data.deliveries import IngestResult
from loanscore.flows.naming import named_for_input
from loanscore.tasks.ingest import gates, ingest


@flow(name="ingest", flow_run_name=named_for_input("ingest"), validate_parameters=False)
def ingest_flow(paths: list[Path], workspace: Path, settings: Settings) -> IngestResult:
    return gates(ingest(paths, workspace, settings), workspace, settings)


def ingested(paths: list[Path], workspace: Path, settings: Settings) -> IngestResult | None:
    """The same stages inside another flow, if it was given any paths."""
    return ingest_flow.fn(paths, workspace, settings) if paths else None
