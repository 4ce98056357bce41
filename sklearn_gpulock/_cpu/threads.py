"""Cuts rows into chunks, and runs them on as many threads as the user's limits allow."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from itertools import chain
from typing import Any, TypeVar

import joblib
import numpy as np

from .thread_limits import allowed_threads, blas_on_one_thread

Result = TypeVar("Result")

# Enough for a NumPy call to outlast a hand-over of the GIL, and little enough to stay in cache.
_CHUNK_BYTES = 2**20
# A matrix product needs this many rows to run at full speed, which is worth more than the cache.
_FEWEST_ROWS = 256
_LARGEST_CHUNK_BYTES = 2**24
# Results that are folded wait for their turn, and should not add up to much more than this.
_WAITING_BYTES = 2**25
# NumPy copies broadcast operands whose lines are shorter than its buffer, at twice the cost.
_UFUNC_BUFFER_SIZE = 512


def chunks(n_rows: int, row_bytes: int, result_bytes: int = 0) -> list[slice]:
    """Cut rows into equal chunks. The thread count has no say, so it cannot change a sum.

    `result_bytes` is what a chunk costs however few rows it has. Chunks grow to outweigh it.
    """
    for_products = min(_FEWEST_ROWS * row_bytes, _LARGEST_CHUNK_BYTES)
    most = max(_CHUNK_BYTES, for_products, result_bytes, row_bytes) // row_bytes
    count = -(-n_rows // most)
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


class Workers:
    """The calling thread and its helpers, which start only when there is work to share."""

    def __init__(self, n_threads: int) -> None:
        self._n_threads = n_threads
        self._pool: ThreadPoolExecutor | None = None

    def map(self, work: Callable[[slice], Result], parts: list[slice]) -> list[Result]:
        """Return `work(part)` for each part, in order. Floating-point errors pass silently."""
        if len(parts) <= 1:
            with np.errstate(all="ignore"):
                return [work(part) for part in parts]

        results: list[Any] = [None] * len(parts)
        waiting = deque(enumerate(parts))

        def drain() -> None:
            try:
                with _worker_settings():
                    while task := _next_task(waiting):
                        results[task[0]] = work(task[1])
            finally:
                waiting.clear()  # after an error or Ctrl-C, the others stop at their next chunk

        try:
            helpers = self._call_helpers(drain, len(parts) - 1)
            drain()
        finally:
            waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return results

    def fold(
        self,
        work: Callable[[slice], Result],
        parts: list[slice],
        merge: Callable[[Result, Result], Result],
        result_bytes: int,
    ) -> Result:
        """Merge the results of `map` from first to last, without holding all of them."""
        at_once = _WAITING_BYTES // result_bytes + 2
        batches = (parts[start : start + at_once] for start in range(0, len(parts), at_once))
        with np.errstate(all="ignore"):
            return reduce(merge, chain.from_iterable(self.map(work, batch) for batch in batches))

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    def _call_helpers(self, drain: Callable[[], None], most: int) -> list[Future[None]]:
        if self._pool is None:
            if self._n_threads > 1:  # counting the usable cores reads files, so it comes last
                self._n_threads = min(self._n_threads, joblib.cpu_count())
            if self._n_threads == 1:
                return []
            self._pool = ThreadPoolExecutor(self._n_threads - 1, "sklearn_gpulock")
        return [self._pool.submit(drain) for _ in range(min(most, self._n_threads - 1))]


@contextmanager
def open_workers() -> Iterator[Workers]:
    """Take over from BLAS's own threads for the length of a job."""
    workers = Workers(allowed_threads())
    with blas_on_one_thread():
        try:
            yield workers
        finally:
            workers.close()


@contextmanager
def _worker_settings() -> Iterator[None]:
    """Apply what may be set per thread, or may have been reset by another job that ended."""
    with blas_on_one_thread(), np.errstate(all="ignore"):
        buffer_size = np.setbufsize(_UFUNC_BUFFER_SIZE)
        try:
            yield
        finally:
            np.setbufsize(buffer_size)


def _next_task(waiting: deque[tuple[int, slice]]) -> tuple[int, slice] | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
