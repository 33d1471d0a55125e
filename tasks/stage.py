"""What every stage's task shares."""

import logging
from collections.abc import Callable
from functools import wraps
from uuid import UUID

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run

from loanscore.tasks.privacy import restoring, withholding

ENDED_TASKS: list[UUID] = []
"""The task runs of this process that have completed or failed."""


def stage[**P, R](name: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function a task. Stages pass paths, and Prefect draws its graph from those."""

    def make(function: Callable[P, R]) -> Callable[P, R]:
        # Prefect's hooks would do this too, but add two lines to the log of every task.
        @wraps(function)
        def noted(*args: P.args, **kwargs: P.kwargs) -> R:
            try:
                return function(*args, **kwargs)
            finally:
                ENDED_TASKS.extend([UUID(task_run.id)] if task_run.id else [])

        as_task = task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)
        return restoring(as_task(withholding(noted)))

    return make


def tell(message: str, level: int = logging.INFO) -> None:
    """Report progress to the terminal and to Prefect's history. Never pass a borrower's row."""
    get_run_logger().log(level, "%s", message)
    logging.getLogger("loanscore").log(level, "%s", message)
