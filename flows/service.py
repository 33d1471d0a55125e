"""Host the deployments and watch the inbox, until a signal stops it."""

import asyncio
import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Event, Thread
from typing import cast
from uuid import UUID

from prefect.runner import Runner

from loanscore.conf.serve import ServeSettings
from loanscore.data.scratch import oldest_work_began
from loanscore.flows.deployments import deployments
from loanscore.flows.run_history import close_stale_runs, has_open_run
from loanscore.flows.watcher import watch_inbox
from loanscore.workspace import Workspace


def host(
    workspace: Workspace,
    config: Path | None,
    serve: ServeSettings,
    owns_server: bool,
    on_ready: Callable[[], None],
) -> None:
    workspace.inbox.mkdir(exist_ok=True)
    os.environ["PYTHONSAFEPATH"] = "1"  # or each run would import from the current folder
    # Pausing would delete the scheduled runs, which are how a month in downtime is caught up.
    runner = Runner(query_seconds=1, prefetch_seconds=0, limit=1, pause_on_shutdown=False)
    ids = [cast(UUID, runner.add_deployment(d)) for d in deployments(workspace, config, serve)]
    if closed := close_stale_runs(ids, oldest_work_began(workspace) if owns_server else None):
        logging.getLogger("loanscore").info("Marked %d unfinished runs as crashed", closed)
    stop = Event()
    is_busy = partial(has_open_run, ids[0])
    Thread(target=watch_inbox, args=(workspace, serve, is_busy, stop), daemon=True).start()
    on_ready()
    try:
        asyncio.run(runner.start())
    finally:
        stop.set()
