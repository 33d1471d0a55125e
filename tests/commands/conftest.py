import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from loanscore.flows.runtime import temporary_server


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """One real server for every command, since each would otherwise spend seconds starting
    its own.
    """
    with temporary_server(tmp_path_factory.mktemp("prefect")) as settings:
        yield settings


@pytest.fixture(scope="session")
def run(prefect_server):
    """Runs a command as a user would, checks its exit status, and returns its JSON and its
    stderr.
    """

    def run(*arguments, status=0, own_server=False, as_json=True):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_API")}
        done = subprocess.run(
            [sys.executable, "-m", "loanscore.cli", *map(str, arguments), *["--json"] * as_json],
            env=environment | ({} if own_server else prefect_server),
            capture_output=True,
            text=True,
            stdin=subprocess.DEVNULL,
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        result = json.loads(done.stdout) if as_json else {}
        return SimpleNamespace(**result, stderr=done.stderr, stdout=done.stdout)

    return run
