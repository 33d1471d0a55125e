"""Work on the next items while the caller handles this one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_WORKERS = 2
"""Each holds a delivery's spells, so this bounds memory."""


def ahead(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, in order. NumPy and Polars let the threads run at once."""
    running: deque[Future[R]] = deque()
    with ThreadPoolExecutor(_WORKERS) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) >= _WORKERS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
