"""What every stage's task shares."""

import logging
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from prefect import Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE

P = ParamSpec("P")
R = TypeVar("R")

ENDED_TASKS: list[UUID] = []
"""The task runs of this process that have completed or failed."""


def stage(name: str) -> Callable[[Callable[P, R]], Task[P, R]]:
    """Make a function a task. Stages pass paths, and Prefect draws its graph from those."""

    def ended(_task: Any, task_run: Any, state: Any) -> None:
        ENDED_TASKS.append(task_run.id)

    return task(
        name=name,
        task_run_name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        on_completion=[ended],
        on_failure=[ended],
    )


def tell(message: str, level: int = logging.INFO) -> None:
    """Report progress to the terminal and to Prefect's history. Never pass a borrower's row."""
    get_run_logger().log(level, "%s", message)
    logging.getLogger("loanscore").log(level, "%s", message)
