"""Turns files in the inbox into Prefect events, and sends the alerts that are still owed.

An event only wakes the flow, which looks at the inbox for itself. Prefect can lose an event
without a word, so it is repeated, ever more slowly, while the same work is left undone.
"""

import logging
import time
from collections.abc import Callable
from threading import Event

from prefect.events import emit_event

from loanscore.conf.serve import ServeSettings
from loanscore.data.inbox import Arrival, due_files, owes_review
from loanscore.flows.deployments import ARRIVED
from loanscore.flows.naming import listed
from loanscore.tasks.alerts import resource_of, send_alerts
from loanscore.workspace import Workspace

FIRST_REPEAT_SECONDS, LAST_REPEAT_SECONDS = 15.0, 3600.0
WEBHOOK_RETRY_SECONDS = 60
_log = logging.getLogger("loanscore")


def watch_inbox(
    workspace: Workspace, serve: ServeSettings, is_busy: Callable[[], bool], stop: Event
) -> None:
    announced: list[Arrival] | None = None
    due: list[Arrival] = []
    pause, next_event, next_alerts = FIRST_REPEAT_SECONDS, 0.0, 0.0
    while not stop.wait(min(serve.settle_seconds, 2)):
        now = time.monotonic()
        try:
            if now >= next_alerts:
                next_alerts = now + WEBHOOK_RETRY_SECONDS
                send_alerts(workspace, serve)
            workspace.inbox.mkdir(exist_ok=True)
            before, due = due, due_files(workspace, serve)
            if due != before:
                continue  # files that land together go into one run
            if not (due or owes_review(workspace)):
                announced = None
            elif (due != announced or now >= next_event) and not is_busy():
                is_repeat = due == announced
                pause = min(2 * pause, LAST_REPEAT_SECONDS) if is_repeat else FIRST_REPEAT_SECONDS
                announced, next_event = due, now + pause
                names = [file.name for file in due]
                _log.info("In the inbox: %s", listed(names) or "work that a stopped run left")
                emit_event(ARRIVED, resource_of(workspace), payload={"files": names[:100]})
        except Exception as error:  # the watch must outlast a share or a server that is away
            _log.warning("Cannot watch the inbox just now: %s", error)
            stop.wait(FIRST_REPEAT_SECONDS)
