"""Run the library's independent work as Prefect tasks on a Dask cluster.

Workers never contact Prefect's server, nor get its password. This process records their tasks.
"""

import pickle
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import Context
from pathlib import Path
from typing import Any

from distributed import KilledWorker
from prefect import Task, get_client, task
from prefect import settings as prefect_settings
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Cancelled, Completed, Failed, Running
from prefect_dask.task_runners import DaskTaskRunner, PrefectDaskFuture

from loanscore.conf.cluster import ClusterSettings
from loanscore.errors import InputError, LoanscoreError
from loanscore.tasks.cluster_worker import Needs, Parcel, WithoutServer, run_item, software
from loanscore.tasks.privacy import recordable, restoring

_ITEMS_A_THREAD = 2
"""How many are under way or finished and waiting, which bounds memory everywhere."""
_WITHOUT_SERVER: dict[Any, object] = {
    # Prefect's engine insists on an address. No connection can be made with this scheme.
    prefect_settings.PREFECT_API_URL: "none://none/api",
    prefect_settings.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
    prefect_settings.PREFECT_API_AUTH_STRING: "",
    prefect_settings.PREFECT_API_KEY: "",
    prefect_settings.PREFECT_CLIENT_CUSTOM_HEADERS: {},
    prefect_settings.PREFECT_LOGGING_TO_API_ENABLED: False,
}


@contextmanager
def dask_cluster(
    settings: ClusterSettings, shared: Path, files: Iterable[Path]
) -> Iterator[DaskCluster]:
    """`shared` is an empty folder in the workspace. The workers must see it, and `files`."""
    address, patience = settings.scheduler, settings.wait_seconds
    with DaskTaskRunner(address=address, client_kwargs={"timeout": patience}) as runner:
        try:
            client = runner.client
        except (OSError, TypeError) as error:  # the second is Dask's for TLS without certificates
            raise InputError(
                f"No Dask scheduler answers at {address} ({error}). Start it, or remove "
                "cluster.scheduler from the settings to work on this machine."
            ) from error
        try:
            client.wait_for_workers(1, timeout=patience)
        except TimeoutError as error:
            raise InputError(f"The Dask scheduler at {address} has no workers.") from error
        (mark := shared / "mark").touch()
        _check(runner, {path: path.stat().st_size for path in [mark, *files]})
        client.register_plugin(WithoutServer())
        yield DaskCluster(runner, settings, shared)


def _check(runner: DaskTaskRunner, sizes: dict[Path, int]) -> None:
    """The scheduler unpickles the tasks, so it needs the same software. It needs no file."""
    try:
        lacks = {"scheduler": runner.client.run_on_scheduler(Needs(software(), {}).unmet)}
        by_worker = runner.client.run(Needs(software(), sizes).unmet, on_error="return")
    except (ImportError, AttributeError) as error:
        lacks, by_worker = {"scheduler": error}, {}
    for who, lack in (lacks | {f"worker at {at}": lack for at, lack in by_worker.items()}).items():
        if isinstance(lack, ImportError | AttributeError):
            lack = f"lacks this version of loanscore[dask] ({lack}). Install it, and restart."
        if isinstance(lack, str):  # a worker that has just died is no obstacle
            raise InputError(f"The Dask {who} {lack}")


class DaskCluster:
    """A `loanscore.parallel.Cluster`. Its own failures are no InputError: no file is to blame."""

    def __init__(self, runner: DaskTaskRunner, settings: ClusterSettings, shared: Path) -> None:
        self._runner, self._settings, self._shared = runner, settings, shared

    def __call__(
        self, name: str, work: Callable[[Any], Any], items: Iterable[Any]
    ) -> Iterator[Any]:
        as_task = task(name=name, cache_policy=NO_CACHE, persist_result=False)(run_item)
        shared, wanted = Parcel.of(work, self._shared), software()
        running: deque[tuple[PrefectDaskFuture, Parcel]] = deque()
        try:
            for number, item in enumerate(items, 1):
                own = Parcel.of(item, self._shared)
                parameters = {"work": shared, "item": own, "wanted": wanted}
                running.append((self._start(as_task, number, parameters), own))
                while len(running) >= _ITEMS_A_THREAD * max(self._threads(), 1):
                    yield self._finish(name, running)
            while running:
                yield self._finish(name, running)
        finally:
            for future, own in running:
                future.wrapped_future.cancel()
                own.path.unlink(missing_ok=True)
                _record(future, Cancelled(message="The stage stopped without it."))
            shared.path.unlink(missing_ok=True)

    def _start(self, as_task: Task, number: int, parameters: dict[str, Any]) -> PrefectDaskFuture:
        def submit() -> PrefectDaskFuture:
            with prefect_settings.temporary_settings(_WITHOUT_SERVER):
                return self._runner.submit(as_task, parameters)

        future = Context().run(submit)  # or the flow's parameters, secrets too, would be sent
        get_client(sync_client=True).create_task_run(
            as_task,
            flow_run.id,
            dynamic_key=str(future.task_run_id),
            id=future.task_run_id,
            name=f"{as_task.name} {number}",
            state=Running(),
        )
        return future

    def _finish(self, name: str, running: deque[tuple[PrefectDaskFuture, Parcel]]) -> Any:
        self._await(running[0][0])
        future, item = running.popleft()
        try:
            worker, result = restoring(future.result)()
        except Exception as error:
            _record(future, Failed(message=recordable(error)))
            if isinstance(error, KilledWorker):
                raise LoanscoreError(
                    f"Every Dask worker that took one part of the work ({name}) died. The likely "
                    "cause is too little memory for each worker."
                ) from error
            if isinstance(error, CancelledError):
                raise self._lost() from error
            raise
        finally:
            item.path.unlink(missing_ok=True)  # only now: a result that is lost is made again
        _record(future, Completed(message=f"On the worker at {worker}"))
        return pickle.loads(result)

    def _await(self, future: PrefectDaskFuture) -> None:
        """Dask would wait for ever for a worker."""
        last_seen = time.monotonic()
        while not future.wrapped_future.done():
            if self._threads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > self._settings.wait_seconds:
                raise LoanscoreError(
                    f"The Dask scheduler at {self._settings.scheduler} has lost all its workers. "
                    "Start some, and run the command again."
                )
            future.wait(timeout=1)

    def _threads(self) -> int:
        client = self._runner.client
        try:
            if client.status == "running":
                return sum(client.nthreads().values())
        except OSError as error:
            raise self._lost() from error
        raise self._lost()

    def _lost(self) -> LoanscoreError:
        return LoanscoreError(
            f"The Dask scheduler at {self._settings.scheduler} has stopped answering. Start it, "
            "and run the command again."
        )


def _record(future: PrefectDaskFuture, state: State) -> None:
    get_client(sync_client=True).set_task_run_state(future.task_run_id, state, force=True)
