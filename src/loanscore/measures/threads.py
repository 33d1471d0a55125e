"""Keep BLAS on one thread while fitting.

Its threads wait for each other by spinning, so thousands of small products take thirty times as
long when another process wants a core. Large products are split into blocks for our own threads.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ContextDecorator, ExitStack
from contextvars import ContextVar
from functools import cache, partial
from threading import Lock
from typing import Any

from loanscore.parallel import ahead, spread

THREADS = min(os.cpu_count() or 1, 8)
_BLOCK_ROWS = 32_768
_FEWEST_ROWS = 50_000
_is_worker = ContextVar("is_worker", default=False)


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _OneBlasThread(ContextDecorator):
    """The limit is the whole process's, so it is lifted only when the last thread is done."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_controller().limit(limits=1, user_api="blas"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


on_one_blas_thread = _OneBlasThread()


def blocks_of(rows: int, size: int = _BLOCK_ROWS) -> list[slice]:
    """By default, few enough loans at a time to stay in the processor's cache."""
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def in_parallel[T, R](
    function: Callable[[T], R], items: Sequence[T], rows: int = _FEWEST_ROWS
) -> Iterator[R]:
    """The results in order, so that a sum of them has the same digits on any number of cores.

    Work on few `rows`, or that is itself a part of parallel work, stays on this thread.
    """
    if not (threads := _threads(len(items), rows)):
        return map(function, items)
    return ahead(partial(_as_worker, function), items, workers=threads, lead=2 * threads)


def refits[T, R](name: str, work: Callable[[T], R], items: Sequence[T], rows: int) -> Iterator[R]:
    """`in_parallel` for whole fits, which a cluster may take. They must be picklable."""
    return spread(name, partial(_refit, work), items, threads=_threads(len(items), rows))


def _refit[T, R](work: Callable[[T], R], item: T) -> R:
    with on_one_blas_thread:
        return _as_worker(work, item)


def _threads(items: int, rows: int) -> int:
    is_worthwhile = min(THREADS, items) > 1 and rows >= _FEWEST_ROWS and not _is_worker.get()
    return min(THREADS, items) * is_worthwhile


def _as_worker[T, R](function: Callable[[T], R], item: T) -> R:
    token = _is_worker.set(True)
    try:
        return function(item)
    finally:
        _is_worker.reset(token)
