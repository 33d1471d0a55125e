"""What every command's flow shares."""

from collections.abc import Callable

from prefect import flow

from loanscore.tasks.privacy import restoring, withholding


def job[**P, R](
    name: str, run_name: str | Callable[[], str]
) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a function a flow, whose errors reach its caller and not Prefect's history."""

    def make(function: Callable[P, R]) -> Callable[P, R]:
        as_flow = flow(
            name=name, flow_run_name=run_name, validate_parameters=False, persist_result=False
        )
        return restoring(as_flow(withholding(function)))

    return make
