"""Runs one step of the benchmark in a process of its own, and measures its whole process tree."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

_SAMPLE_SECONDS = 0.1
_STATEMENT_RESULT = "statement.json"
_FACTS = "facts.json"

# A statement's clock leaves out its set-up, and nothing after it counts towards the peak.
_TIMED_STATEMENT = """
import json, pathlib, resource, time
{setup}
_wall, _cpu = time.perf_counter(), time.process_time()
{statement}
_wall, _cpu = time.perf_counter() - _wall, time.process_time() - _cpu
_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
pathlib.Path({result!r}).write_text(json.dumps([_wall, _cpu, _peak]))
"""
_AFTERWARDS = """
import json, pathlib
facts = {{}}
{then}
pathlib.Path({facts!r}).write_text(json.dumps(facts))
"""


@dataclass(frozen=True)
class Step:
    """Either a `command`, timed as a whole process, or a Python `statement`, timed in process."""

    tool: str
    command: tuple[str, ...] = ()
    setup: str = ""
    statement: str = ""
    then: str = ""
    """Python that is run afterwards, off the clock. It may fill the dictionary `facts`."""
    after: tuple[Step, ...] = ()
    """It starts in a folder that holds what these steps left."""
    reads: tuple[Path, ...] = ()
    """Folders to bring into the page cache first, so that no side pays for the disk."""
    is_service: bool = False
    """It is timed until it first prints, and then stopped."""
    is_beside_server: bool = False


@dataclass(frozen=True)
class Measurement:
    wall: float
    cpu: float
    peak_mb: float
    facts: dict[str, Any] = field(default_factory=dict)


class StepError(Exception):
    pass


def measure(step: Step, folder: Path, environment: dict[str, str], limit: float) -> Measurement:
    for path in (path for inputs in step.reads for path in inputs.iterdir()):
        with path.open("rb") as file, Path(os.devnull).open("wb") as nowhere:
            while os.sendfile(nowhere.fileno(), file.fileno(), None, 1 << 30):
                pass
    for name in (_STATEMENT_RESULT, _FACTS):
        (folder / name).unlink(missing_ok=True)
    afterwards = _AFTERWARDS.format(then=step.then, facts=_FACTS)
    if step.command:
        wall, cpu, peak = _run(step.command, folder, environment, limit, step.is_service)
        _run(python(afterwards), folder, environment, limit, log="afterwards")
    else:
        timed = _TIMED_STATEMENT.format(**vars(step), result=_STATEMENT_RESULT)
        *_, sampled_peak = _run(python(timed + afterwards), folder, environment, limit)
        wall, cpu, peak = json.loads((folder / _STATEMENT_RESULT).read_text())
        peak = max(peak, sampled_peak)
    return Measurement(wall, cpu, peak / 1e6, json.loads((folder / _FACTS).read_text()))


def python(source: str) -> tuple[str, ...]:
    return (sys.executable, "-c", source)


def _run(
    command: tuple[str, ...],
    folder: Path,
    environment: dict[str, str],
    limit: float,
    is_service: bool = False,
    log: str = "output",
) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak bytes.

    A child inherits its parent's peak memory, so this process does no heavy work itself.
    """
    output, errors = folder / f"{log}.log", folder / "errors.log"
    with output.open("w") as out, errors.open("w") as err, ThreadPoolExecutor(1) as pool:
        start = time.perf_counter()
        process = psutil.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        )
        ended = pool.submit(lambda: (os.wait4(process.pid, 0), time.perf_counter()))
        peak, cpu_seconds, ready = 0, {}, None
        while not wait([ended], _SAMPLE_SECONDS).done:
            with suppress(psutil.NoSuchProcess):
                tree = [process, *process.children(recursive=True)]
                if time.perf_counter() - start > limit:
                    for member in reversed(tree):
                        member.kill()
                    raise StepError(f"stopped after {limit:.0f} s")
                if not (folder / _STATEMENT_RESULT).exists():
                    peak = max(peak, sum(member.memory_info().rss for member in tree))
                cpu_seconds |= {member.pid: sum(member.cpu_times()[:2]) for member in tree}
                if is_service and not ready and output.stat().st_size:
                    ready = time.perf_counter() - start, sum(cpu_seconds.values()), peak
                    process.terminate()
        (_, status, usage), end = ended.result()
    if status:
        last_words = errors.read_text().strip().splitlines()[-3:]
        raise StepError(" ".join(last_words) or f"exit status {os.waitstatus_to_exitcode(status)}")
    # The system's totals are exact, but miss a child that was not waited for.
    cpu = max(usage.ru_utime + usage.ru_stime, sum(cpu_seconds.values()))
    own_peak = 0 if (folder / _STATEMENT_RESULT).exists() else usage.ru_maxrss * 1024
    return ready or (end - start, cpu, max(peak, own_peak))
