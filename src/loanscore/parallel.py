"""Independent pieces of work, on this machine's threads or on a cluster that a flow lends."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Cluster = Callable[[str, Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Takes a name for the work, the work and its items, and yields the results in order."""

_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def ahead[T, R](
    work: Callable[[T], R], items: Iterable[T], *, workers: int, lead: int
) -> Iterator[R]:
    """`map`, in order, on threads. It takes at most `lead` items more, which bounds memory."""
    running: deque[Future[R]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > lead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def spread[T, R](
    name: str, work: Callable[[T], R], items: Iterable[T], *, threads: int = 0
) -> Iterator[R]:
    """`map`, in order: on the cluster if there is one, or else here, on that many extra threads.

    On a cluster, the work, items and results are pickled, and an item is done again when its
    worker dies. So pass absolute paths in place of large data, and make each attempt write to a
    place of its own.
    """
    if cluster := _cluster.get():
        return cluster(name, work, items)
    return ahead(work, items, workers=threads, lead=threads) if threads else map(work, items)


def is_on_cluster() -> bool:
    return _cluster.get() is not None


@contextmanager
def spreading_over(cluster: Cluster) -> Iterator[None]:
    token = _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(token)
