"""Keep BLAS on one thread while fitting.

Its threads wait for each other by spinning, so thousands of small products take thirty times as
long when another process wants a core. Large products are split into blocks for our own threads.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")

_MOST_THREADS = 8


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def on_one_blas_thread(function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def limited(*args: P.args, **kwargs: P.kwargs) -> R:
        with _controller().limit(limits=1, user_api="blas"):
            return function(*args, **kwargs)

    return limited


def in_parallel(function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
    """The results in order, so that a sum of them has the same digits on any number of cores."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS, len(items) // 4)
    if threads < 2:
        yield from map(function, items)
    else:
        with ThreadPoolExecutor(threads) as pool:
            yield from pool.map(function, items)
