"""The thread pool that runs serial kernels over blocks of rows. BLAS is held to one thread."""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import joblib
import numpy as np
import scipy.linalg  # noqa: F401  numba calls SciPy's BLAS, which must be loaded before it can be limited.
from threadpoolctl import threadpool_limits

from recserve.kernels.progress import SILENT, Progress

Result = TypeVar("Result")

CACHED_ROWS = 1 << 16
"""A few arrays this long fit in a core's cache."""

_threads: int
_executor: ThreadPoolExecutor


def use_threads(threads: int | None = None) -> None:
    """Set how many threads share a loop; by default one per core that the process may use."""
    global _threads, _executor
    _threads = threads or joblib.cpu_count()
    _executor = ThreadPoolExecutor(max(_threads - 1, 1), thread_name_prefix="kernel")
    threadpool_limits(1)


def thread_count() -> int:
    return _threads


def map_blocks(work: Callable[[int, int], Result], rows: int, block: int, progress: Progress = SILENT) -> list[Result]:
    """Run `work(start, stop)` on each block of `rows`, and return the results in block order.

    Choose `block` from the data, never from the thread count, so that results are the same on any machine.
    The caller works too, so calls may nest.
    """
    blocks = -(-rows // block)
    results: list[Any] = [None] * blocks
    block_numbers = itertools.count()
    failures: list[BaseException] = []

    def drain() -> None:
        try:
            while not failures and (index := next(block_numbers)) < blocks:
                progress.advance(index / blocks)
                results[index] = work(index * block, min((index + 1) * block, rows))
        except BaseException as failure:
            failures.append(failure)

    futures = [_executor.submit(drain) for _ in range(min(_threads, blocks) - 1)]
    drain()
    for future in futures:
        if not future.cancel():
            future.result()
    if failures:
        raise failures[0]
    return results


def fill_blocks(out: np.ndarray, work: Callable[[slice], np.ndarray], progress: Progress = SILENT) -> np.ndarray:
    """`out[rows] = work(rows)` for each block of rows, so that the temporaries of `work` stay small."""

    def fill(start: int, stop: int) -> None:
        out[start:stop] = work(slice(start, stop))

    map_blocks(fill, len(out), CACHED_ROWS, progress)
    return out


use_threads()
