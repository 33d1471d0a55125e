import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import pytest

DEADLINE_SECONDS = 600
COMMAND = [sys.executable, "-m", "loanscore.cli"]


def environment(**settings):
    return {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_API")} | settings


class Service:
    """`loanscore serve`, started as a user would, and a client for its server."""

    def __init__(self, workspace, config, **settings):
        self.workspace, self.log = workspace, workspace.with_suffix(".log")
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", "-w", workspace, "-c", config, "--port", "0", "--json"],
                env=environment(**settings),
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )

    def connect(self):
        printed = ""
        while not printed.endswith("}\n"):
            printed += (line := self.process.stdout.readline())
            assert line, self.log.read_text()
        self.said = json.loads(printed)
        if self.said["ui"]:
            self.password = Path(self.said["password_file"]).read_text().strip()
            self.api = self.said["ui"] + "/api"

    def post(self, path, **body):
        options = {"auth": tuple(self.password.split(":")), "timeout": 120, "trust_env": False}
        for pause in (0, 1, 2, 4):  # 503 is Prefect's "database busy", which its own client retries
            time.sleep(pause)
            answer = httpx.post(self.api + path, json=body, **options)
            if answer.status_code != httpx.codes.SERVICE_UNAVAILABLE:
                break
        return answer.raise_for_status().json()

    def runs(self):
        return {run["name"]: run["state_type"] for run in self.post("/flow_runs/filter")}

    def events(self, name):
        return self.post("/events/filter", filter={"event": {"name": [name]}})["events"]

    def wait_for(self, condition):
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not (found := condition()):
            is_alive = self.process.poll() is None
            assert is_alive and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.25)
        return found

    def wait_for_run(self, name):
        state = self.wait_for(lambda: {self.runs().get(name)} & {"COMPLETED", "FAILED", "CRASHED"})
        assert state == {"COMPLETED"}, self.log.read_text()

    def command(self, *arguments):
        return subprocess.run(
            [*COMMAND, *map(str, arguments), "-w", self.workspace],
            env=environment(),
            capture_output=True,
            text=True,
        )

    def stop(self):
        """Returns the exit status."""
        self.process.terminate()
        self.process.communicate(timeout=DEADLINE_SECONDS)
        return self.process.returncode


@pytest.fixture(scope="session")
def serving():
    @contextmanager
    def serving(workspace, config, **settings):
        service = Service(workspace, config, **settings)
        try:
            service.connect()
            yield service
        finally:
            with suppress(ValueError):  # its output is closed, if the test has stopped it
                service.stop()

    return serving


@pytest.fixture
def webhook():
    """A receiver on loopback, which answers with its `status` and keeps what it accepts."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.received += [body] if server.status == 200 else []
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.status = [], 200
        server.url = f"http://127.0.0.1:{server.server_port}/secret"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
