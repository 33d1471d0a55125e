"""The workspace's two deployments: one on a schedule, and one on an event."""

from pathlib import Path
from typing import Any, cast

from prefect.deployments.runner import RunnerDeployment
from prefect.events import DeploymentEventTrigger
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from loanscore.conf.serve import ServeSettings
from loanscore.errors import InputError
from loanscore.flows.unattended import arrival_flow, monthly_flow
from loanscore.tasks.alerts import resource_of, workspace_name
from loanscore.workspace import Workspace

ARRIVED = "loanscore.file.arrived"


def deployments(
    workspace: Workspace, config: Path | None, serve: ServeSettings
) -> tuple[RunnerDeployment, RunnerDeployment]:
    """The arrival's, then the monthly one."""
    try:
        schedule = Cron(serve.schedule, timezone=serve.timezone)
    except ValueError as error:
        raise InputError(
            f'serve.schedule: {serve.schedule!r} is not a cron line, as "0 6 5 * *" is.'
        ) from error
    trigger = DeploymentEventTrigger(
        name=f"A file arrived in the inbox of {workspace_name(workspace)}",
        expect={ARRIVED},
        match=resource_of(workspace),
    )
    shared: dict[str, Any] = {
        "name": workspace_name(workspace),
        "parameters": {"workspace": str(workspace.root), "config": config and str(config)},
        "entrypoint_type": EntrypointType.MODULE_PATH,
    }
    return (
        cast(RunnerDeployment, arrival_flow.to_deployment(triggers=[trigger], **shared)),
        cast(RunnerDeployment, monthly_flow.to_deployment(schedule=schedule, **shared)),
    )
