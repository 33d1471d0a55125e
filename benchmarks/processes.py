"""Runs and times a step of the current benchmark in a process of its own."""

import os
import subprocess
import sys
import time


def step(*arguments: object) -> list[str]:
    """A child inherits its parent's peak memory, so the parent does no work itself."""
    return [sys.executable, sys.argv[0], "--step", *map(str, arguments)]


def measure(*arguments: object) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes."""
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(step(*arguments)).pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed on {arguments[1]}")
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
