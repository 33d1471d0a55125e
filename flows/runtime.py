"""Run flows with no set-up, keeping Prefect's history in the workspace."""

import gc
import logging
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from loanscore.data.scratch import draft_folder
from loanscore.errors import InputError, LoanscoreError
from loanscore.workspace import Ledger, Workspace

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


class Service(Ledger):
    """Where `loanscore serve` answers. It holds only while that process has the file's lock."""

    api_url: str | None = None


@contextmanager
def prefect_runtime(workspace: Workspace) -> Iterator[None]:
    """Import and call flows inside this.

    It uses the server at PREFECT_API_URL, or else that of `loanscore serve`, or else its own.
    """
    home = _prepare(workspace)
    with ExitStack() as stack:
        stack.enter_context(draft_folder(workspace))  # tells `serve` that these runs are alive
        if home:
            os.environ.update(_served(workspace) or stack.enter_context(temporary_server(home)))
        _import_prefect()
        _await_server(home)
        stack.callback(_finish_history)
        yield


@contextmanager
def serving_runtime(workspace: Workspace, port: int) -> Iterator[str | None]:
    """`prefect_runtime` for `loanscore serve`. Yields the UI's address, if the server is ours."""
    home = _prepare(workspace)
    with ExitStack() as stack:
        try:
            stack.enter_context(_service_lock(workspace).acquire(timeout=1))
        except Timeout as error:
            raise InputError(
                f"`loanscore serve` is already running on {workspace.root}."
            ) from error
        Service().save(_service_file(workspace))
        if home:
            settings = {
                "PREFECT_SERVER_UI_API_URL": "/api",
                "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
            }
            os.environ.update(
                stack.enter_context(_server(home, _password(workspace), settings, port))
            )
            Service(api_url=os.environ["PREFECT_API_URL"]).save(_service_file(workspace))
        _import_prefect()
        _await_server(home)
        yield os.environ["PREFECT_API_URL"].removesuffix("/api") if home else None


def temporary_server(home: Path) -> AbstractContextManager[dict[str, str]]:
    """Yields the settings that reach it."""
    return _server(home, _new_password(), {"PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false"})


@contextmanager
def shown_in_terminal() -> Iterator[None]:
    """A served run has a process of its own, whose standard error is that of `serve`."""
    logger, handler = logging.getLogger("loanscore"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    except Exception as error:
        logger.error("The run failed: %s", error)
        raise
    finally:
        logger.removeHandler(handler)


def password_file(workspace: Workspace) -> Path:
    return workspace.service / "password"


def _prepare(workspace: Workspace) -> Path | None:
    """Set the environment. Returns Prefect's home, unless the user has named a server."""
    os.environ.update(_SETTINGS | dict(os.environ))
    os.environ["NO_PROXY"] = ",".join(filter(None, [os.environ.get("NO_PROXY"), "127.0.0.1"]))
    home = workspace.prefect_home.absolute()
    home.mkdir(parents=True, exist_ok=True)
    if os.environ.get("PREFECT_API_URL"):
        return None
    os.environ["PREFECT_HOME"] = str(home)
    return home


@contextmanager
def _server(
    home: Path, password: str, settings: dict[str, str], port: int | None = None
) -> Iterator[dict[str, str]]:
    settings = (
        settings
        | SERVER_SETTINGS
        | {
            "PREFECT_HOME": str(home),
            "PREFECT_SERVER_API_AUTH_STRING": password,
            "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
        }
    )
    with (
        (home / "server.log").open("a") as log,
        subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "loanscore.flows.server",
                *[str(port)] * (port is not None),
            ],
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,  # Ctrl-C stops the flow, and the server records that
        ) as server,
    ):
        assert server.stdout
        bound = server.stdout.readline().strip()
        if port and not bound:
            raise InputError(f"Port {port} is in use or not allowed. Choose another with --port.")
        yield _client_settings(f"http://127.0.0.1:{bound}/api", password)


def _served(workspace: Workspace) -> dict[str, str] | None:
    """The settings that reach `loanscore serve`, if it is running a server on this workspace."""
    if not Service.read(_service_file(workspace)).api_url:
        return None
    with suppress(Timeout), _service_lock(workspace).acquire(timeout=0.2):
        return None
    api_url = Service.read(_service_file(workspace)).api_url
    return _client_settings(api_url, _password(workspace)) if api_url else None


def _client_settings(api_url: str, password: str) -> dict[str, str]:
    return {"PREFECT_API_URL": api_url, "PREFECT_API_AUTH_STRING": password}


def _password(workspace: Workspace) -> str:
    """Made once, so that a browser stays signed in. An empty one would leave the server open."""
    path = password_file(workspace)
    path.touch(mode=0o600)
    if not path.read_text("utf-8").strip():
        path.write_text(_new_password() + "\n", "utf-8")
    return path.read_text("utf-8").strip()


def _new_password() -> str:
    return f"loanscore:{secrets.token_urlsafe()}"


def _service_file(workspace: Workspace) -> Path:
    return workspace.service / "server.json"


def _service_lock(workspace: Workspace) -> BaseFileLock:
    return FileLock(workspace.service / ".server.lock")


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
