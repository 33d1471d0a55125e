"""Imports pandera and Great Expectations, which takes seconds, beside the reading of files."""

import gc
import importlib
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

SWITCH_SECONDS = 1e-4
"""A reading thread waits this long for the interpreter after each call to Polars."""
_lock = threading.Lock()


@contextmanager
def importing_meanwhile() -> Iterator[Callable[[], None]]:
    """Gives a function that starts the imports. Files seen before need none."""
    with ThreadPoolExecutor(1) as background:

        def start() -> None:
            # Both import pandas, which two threads must not do at once.
            _import("loanscore.schemas.rows")
            background.submit(import_suites)

        yield start


def import_suites() -> None:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    _import("loanscore.schemas.suites")


@cache
def _import(module: str) -> None:
    # Left alone, the import would divert every later warning of the process to a log.
    with _lock, warnings.catch_warnings():
        was_collecting, interval = gc.isenabled(), sys.getswitchinterval()
        # The collector would go over the new objects again and again, and find nothing.
        gc.disable()
        sys.setswitchinterval(SWITCH_SECONDS)
        try:
            importlib.import_module(module)
        finally:
            sys.setswitchinterval(interval)
            gc.freeze()
            if was_collecting:
                gc.enable()
