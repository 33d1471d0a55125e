"""Work on the next items while the caller handles this one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def ahead(work: Callable[[T], R], items: Iterable[T], *, workers: int, lead: int) -> Iterator[R]:
    """`map`, in order, on threads. It takes at most `lead` items more, which bounds memory."""
    running: deque[Future[R]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > lead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
