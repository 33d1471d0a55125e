"""A frozen model on later loans."""

from pathlib import Path
from typing import Any

from prefect import flow

from loanscore.conf.settings import Settings
from loanscore.data.scratch import draft_folder
from loanscore.flows.ingest import ingested
from loanscore.tasks.evaluate import evaluate_later
from loanscore.tasks.label import label_later
from loanscore.tasks.report import report_later
from loanscore.workspace import Workspace


@flow(name="validate", flow_run_name="validate", validate_parameters=False)
def validate_flow(
    paths: list[Path], workspace: Path, settings: Settings, model: Path, table: Path | None = None
) -> dict[str, Any]:
    """Validate on a lender's `table`, on the agency files in `paths`, or on the lake's
    later vintages.
    """
    source = table or ingested(paths, workspace, settings)
    with draft_folder(Workspace(workspace)) as draft:
        labelled = label_later(source, model, workspace, settings, draft)
        figures = evaluate_later(labelled, model, settings, draft)
        return report_later(figures, model, workspace)
