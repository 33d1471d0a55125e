"""Unfinished runs in Prefect's history."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.states import Crashed

_STARTED = [StateType.PENDING, StateType.RUNNING, StateType.CANCELLING]


def has_open_run(deployment: UUID) -> bool:
    return bool(_runs([StateType.SCHEDULED, *_STARTED], deployment_id={"any_": [deployment]}))


def close_stale_runs(deployments: Sequence[UUID], others_before: datetime | None) -> int:
    """Mark as crashed the runs that killed processes left open, and return their number.

    Call it before the runner starts. Runs outside `deployments` are closed only if they began
    before `others_before`, which is None on a server that others use too.
    """
    stale = _runs(_STARTED, deployment_id={"any_": deployments})
    if stale:
        stale += _runs(_STARTED, parent_flow_run_id={"any_": [run.id for run in stale]})
    if others_before:
        stale += _runs(_STARTED, expected_start_time={"before_": others_before})
    ids = {run.id for run in stale}
    with get_client(sync_client=True) as client:
        for run_id in ids:
            client.set_flow_run_state(
                run_id, Crashed(message="Its process was killed."), force=True
            )
    return len(ids)


def _runs(states: list[StateType], **conditions: Any) -> list[FlowRun]:
    wanted = FlowRunFilter.model_validate({"state": {"type": {"any_": states}}, **conditions})
    with get_client(sync_client=True) as client:
        return client.read_flow_runs(flow_run_filter=wanted)
