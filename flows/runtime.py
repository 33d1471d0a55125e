"""Run flows with no set-up, keeping Prefect's history in the workspace."""

import gc
import logging
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from loanscore.errors import InputError, LoanscoreError
from loanscore.workspace import Workspace

_PATIENCE_SECONDS = 10
_SETTINGS = {
    # Failures reach the user as one message, and Prefect's history has the rest.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    # The workspace's ledgers say what is done. Prefect's cache would not see a changed file.
    "PREFECT_TASKS_DEFAULT_NO_CACHE": "true",
    "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": "false",
}
SERVER_SETTINGS = {
    "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "http://127.0.0.1",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "100",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}


@contextmanager
def prefect_runtime(workspace: Workspace) -> Iterator[None]:
    """Import and call flows inside this. It uses the server at PREFECT_API_URL, if that is set."""
    home = workspace.prefect_home.absolute()
    home.mkdir(parents=True, exist_ok=True)
    os.environ.update(_SETTINGS | dict(os.environ))
    os.environ["NO_PROXY"] = ",".join(filter(None, [os.environ.get("NO_PROXY"), "127.0.0.1"]))
    with ExitStack() as stack:
        is_ours = not os.environ.get("PREFECT_API_URL")
        if is_ours:
            os.environ["PREFECT_HOME"] = str(home)
            os.environ.update(stack.enter_context(temporary_server(home)))
        _import_prefect()
        _await_server(home if is_ours else None)
        stack.callback(_finish_history)
        yield


@contextmanager
def temporary_server(home: Path) -> Iterator[dict[str, str]]:
    """Yields the settings that reach it."""
    password = f"loanscore:{secrets.token_urlsafe()}"
    settings = SERVER_SETTINGS | {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
    }
    with (
        (home / "server.log").open("a") as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", "loanscore.flows.server"],
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,  # Ctrl-C stops the flow, and the server records that
        ) as server,
    ):
        assert server.stdout
        port = server.stdout.readline().strip()
        yield {
            "PREFECT_API_URL": f"http://127.0.0.1:{port}/api",
            "PREFECT_API_AUTH_STRING": password,
        }


def _import_prefect() -> None:
    gc.disable()  # the collector would take a third of the time, and find nothing
    try:
        import loanscore.tasks.stage  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def _await_server(home: Path | None) -> None:
    from prefect import get_client

    with get_client(sync_client=True, httpx_settings={"timeout": 300 if home else 30}) as client:
        failure = client.api_healthcheck()
    if failure and home:
        raise LoanscoreError(f"Prefect's server did not start. {home / 'server.log'} says why.")
    if failure:
        raise InputError(
            f"No Prefect server answers at {os.environ['PREFECT_API_URL']}. Start it, or unset "
            "PREFECT_API_URL to run without one."
        )


def _finish_history() -> None:
    """The server records tasks in the background, so wait until it has every one that ended."""
    from prefect import get_client
    from prefect.client.schemas.filters import TaskRunFilter, TaskRunFilterId
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    from loanscore.tasks.stage import ENDED_TASKS

    EventsWorker.drain_all(timeout=_PATIENCE_SECONDS)
    APILogWorker.drain_all(timeout=_PATIENCE_SECONDS)
    last = ENDED_TASKS[-100:]
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with get_client(sync_client=True) as client:
        while last and time.monotonic() < deadline:
            runs = client.read_task_runs(
                task_run_filter=TaskRunFilter(id=TaskRunFilterId(any_=last))
            )
            if sum(bool(run.state and run.state.is_final()) for run in runs) == len(last):
                return
            time.sleep(0.05)
    if last:
        logging.getLogger("loanscore").warning("Prefect's history may lack this run's last tasks.")
