"""Python discards an exception that is raised in a finalizer, even the one that means stop."""

import signal
import subprocess
import sys

import pytest

SCRIPT = """
import signal, time, typer
from loanscore.cli.failures import run

class Garbage:
    def __del__(self):
        signal.raise_signal({number})

def work():
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # as in a shell's background job
    signal.signal({number}, signal.default_int_handler)
    Garbage()
    for _ in range(200):
        time.sleep(0.1)

app = typer.Typer()
app.callback()(lambda: None)
app.command()(work)
run(app)
"""


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_lands_in_a_finalizer_still_stops_the_command(stop):
    script = SCRIPT.format(number=stop.value)
    done = subprocess.run([sys.executable, "-c", script, "work"], capture_output=True, text=True)
    assert done.returncode == 130
    assert done.stderr == "Error: Interrupted. Run the command again to finish it.\n"
