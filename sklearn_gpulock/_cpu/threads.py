"""Runs chunks of work on as many threads as the user's limits allow."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

# Enough for a NumPy call to outlast a hand-over of the GIL, and little enough to stay in cache.
_CHUNK_BYTES = 2**20
# A matrix product needs this many rows to run at full speed, which is worth more than the cache.
_FEWEST_ROWS = 256
_LARGEST_CHUNK_BYTES = 2**24


def chunks(n_rows: int, row_bytes: int) -> list[slice]:
    """Cut rows into equal chunks. The thread count has no say, so it cannot change a sum."""
    most = max(_CHUNK_BYTES // row_bytes, min(_FEWEST_ROWS, _LARGEST_CHUNK_BYTES // row_bytes), 1)
    count = -(-n_rows // most)
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


class Workers:
    """The calling thread and its helpers, which start only when there is work to share."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pool: ThreadPoolExecutor | None = None

    def map(self, work: Callable[[slice], Result], parts: list[slice]) -> list[Result]:
        """Return `work(part)` for each part, in order. Floating-point errors pass silently."""
        results: list[Any] = [None] * len(parts)
        waiting = list(enumerate(parts))[::-1]

        def drain() -> None:
            try:
                with np.errstate(all="ignore"):
                    while True:
                        try:
                            index, part = waiting.pop()
                        except IndexError:
                            return
                        results[index] = work(part)
            finally:
                waiting.clear()  # after an error or Ctrl-C, the others stop at their next chunk

        n_helpers = min(self._limit, len(parts)) - 1
        if n_helpers > 0 and self._pool is None:
            n_helpers = self._start_pool(n_helpers)
        try:
            helpers = [self._pool.submit(drain) for _ in range(n_helpers)] if self._pool else []
            drain()
        finally:
            waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return results

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    def _start_pool(self, n_helpers: int) -> int:
        self._limit = min(self._limit, joblib.cpu_count())
        if self._limit > 1:
            self._pool = ThreadPoolExecutor(self._limit - 1, "sklearn_gpulock")
        return min(n_helpers, self._limit - 1)


@contextmanager
def open_workers() -> Iterator[Workers]:
    """Take over from BLAS's own threads, within the limits set on BLAS and on OpenMP.

    `threadpool_limits`, `OMP_NUM_THREADS` and joblib's workers all act through those limits.
    """
    with _BLAS.held_to_one_thread() as blas_limits:
        workers = Workers(min(blas_limits + _limits("openmp"), default=2**31))
        try:
            yield workers
        finally:
            workers.close()


class _SharedBlas:
    """BLAS has one limit per process, so the first job in lowers it and the last out resets it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_jobs = 0
        self._user_limits: list[int] = []
        self._reset = ExitStack()

    @contextmanager
    def held_to_one_thread(self) -> Iterator[list[int]]:
        """Yield the limits that were in force before."""
        with self._lock:
            if self._n_jobs == 0:
                self._user_limits = _limits("blas")
                self._reset.enter_context(_libraries("blas").limit(limits=1))
            self._n_jobs += 1
        try:
            yield self._user_limits
        finally:
            with self._lock:
                self._n_jobs -= 1
                if self._n_jobs == 0:
                    self._reset.close()


_BLAS = _SharedBlas()


@cache
def _libraries(user_api: str) -> Any:
    """Finding the loaded libraries takes longer than a small fit, so it is done once."""
    return ThreadpoolController().select(user_api=user_api)


def _limits(user_api: str) -> list[int]:
    counts = [library.num_threads for library in _libraries(user_api).lib_controllers]
    return [count for count in counts if count is not None and count > 0]
