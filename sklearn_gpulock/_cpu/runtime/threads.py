"""Cuts rows into chunks, and runs them on as many threads as the user's limits allow."""

import itertools
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cached_property, partial, reduce
from queue import SimpleQueue
from typing import Any, TypeAlias, TypeVar

import joblib
import numpy as np

from ..._core.arrays import Array
from .helpers import Helpers
from .thread_limits import allowed_threads, blas_on_one_thread

Result = TypeVar("Result")
Work: TypeAlias = Callable[[slice], Result]
Merge: TypeAlias = Callable[[Result, Result], Result]
Selection: TypeAlias = slice | Array
"""A range of rows, or their numbers."""

# Enough for a NumPy call to outlast a hand-over of the GIL, and little enough to stay in cache.
_CHUNK_BYTES = 2**20
# Each NumPy call takes the GIL. With chunks of that size, more threads only queue for it.
_MOST_THREADS_FOR_CHUNKS = 8
# Work is counted in bytes that NumPy passes over, and a product makes this many steps in that time.
_PRODUCTS_PER_BYTE = 12
# A task holds the GIL for about as long as this much work takes.
_TASK_BYTES = 2**20
# Less work than this is done before a helper could take its share.
_SERIAL_BYTES = 2**21
# The more threads queue for the GIL, the longer their calls must be, though the cache is slower.
_SMALLEST_PIECE_BYTES, _LARGEST_PIECE_BYTES = 2**22, 2**23
# A matrix product needs this many rows to run at full speed, which is worth more than the cache.
_FEWEST_ROWS = 256
_LARGEST_CHUNK_BYTES = 2**24
_SPAN_ROWS = 2**20
# Results that are folded wait for their turn, and should not add up to much more than this.
_WAITING_BYTES = 2**25
# NumPy copies broadcast operands whose lines are shorter than its buffer, at twice the cost.
_UFUNC_BUFFER_SIZE = 512

_stop_signal: ContextVar[threading.Event | None] = ContextVar("stop_signal", default=None)


def select(rows: Selection, part: slice) -> Selection:
    """Return a part of a selection."""
    if isinstance(rows, slice):
        return slice(rows.start + part.start, rows.start + part.stop)
    return rows[part]


def count_of(rows: Selection) -> int:
    return int(rows.stop - rows.start) if isinstance(rows, slice) else len(rows)


def spans(n_rows: int) -> list[slice]:
    """Cut rows into stretches whose numbers can be listed in little memory."""
    return _cut(n_rows, -(-n_rows // _SPAN_ROWS))


def chunks(n_rows: int, row_bytes: int, result_bytes: int = 0) -> list[slice]:
    """Cut rows into equal chunks. The thread count has no say, so it cannot change a sum.

    `result_bytes` is what a chunk costs however few rows it has. Chunks grow to outweigh it.
    """
    for_products = min(_FEWEST_ROWS * row_bytes, _LARGEST_CHUNK_BYTES)
    most = max(_CHUNK_BYTES, for_products, result_bytes, row_bytes) // row_bytes
    return _cut(n_rows, -(-n_rows // most))


def in_cache(count: int, item_bytes: int, part_bytes: int = _CHUNK_BYTES) -> list[slice]:
    """Cut centres or data sets into parts whose temporary copies stay in the cache."""
    return _cut(count, -(-count // max(part_bytes // item_bytes, 1)))


class Workers:
    """The calling thread and its helpers, which start only when there is work to share."""

    def __init__(self, n_threads: int) -> None:
        self._allowed_threads = n_threads
        self._helpers, self._helper = Helpers(), threading.local()
        self._stop_signal = _stop_signal.get()

    def share(
        self, work: Work[Result], n_rows: int, row_bytes: int, row_products: int = 0
    ) -> list[Result]:
        """Cut rows to suit the threads and `map` them, for work whose result no cut can change.

        A row takes `row_bytes` of temporary arrays, and `row_products` steps of a matrix product.
        """
        row_work = row_bytes + row_products // _PRODUCTS_PER_BYTE
        if n_rows * row_work <= _SERIAL_BYTES:
            return self.map(work, [slice(0, n_rows)] if n_rows else [])
        # Each thread shortens the others' work and lengthens their queue. This many balance that.
        n_threads = math.isqrt(n_rows * row_work // _TASK_BYTES)
        most = _LARGEST_PIECE_BYTES * row_work // (_TASK_BYTES * row_bytes)
        n_threads = min(max(min(n_threads, most), 2), self.n_threads)
        piece_bytes = n_threads * _TASK_BYTES * row_bytes // row_work
        count = len(chunks(n_rows, row_bytes, max(piece_bytes, _SMALLEST_PIECE_BYTES)))
        count = n_threads * max(round(count / n_threads), 1)
        return self.map(work, _cut(n_rows, min(count, n_rows)), n_threads)

    def map(
        self, work: Work[Result], parts: list[slice], most_threads: int = _MOST_THREADS_FOR_CHUNKS
    ) -> list[Result]:
        """Return `work(part)` for each part, in order. Floating-point errors pass silently."""
        if len(parts) <= 1:
            self._heed_stop_signal()
            with np.errstate(all="ignore"):
                return [work(part) for part in parts]

        results: list[Any] = [None] * len(parts)
        errors: list[BaseException] = []
        waiting, n_finished = deque(enumerate(parts)), itertools.count(1)
        finished: SimpleQueue[None] = SimpleQueue()

        def drain() -> None:
            with numpy_settings():
                while task := _next_task(waiting):
                    try:
                        if not errors:  # after an error or Ctrl-C, all stop at their next chunk
                            self._heed_stop_signal()
                            results[task[0]] = work(task[1])
                    except BaseException as error:
                        errors.append(error)
                    if next(n_finished) == len(parts):
                        finished.put(None)

        with blas_on_one_thread():  # another job that ended may have set the limit back
            try:
                n_threads = min(len(parts), most_threads, self.n_threads)
                self._helpers.call(partial(self._help, drain), n_threads - 1)
                drain()
                finished.get()
            finally:
                waiting.clear()
        if errors:
            raise errors[0]
        return results

    def fold(
        self, work: Work[Result], parts: list[slice], merge: Merge[Result], result_bytes: int
    ) -> Result:
        """Merge the results of `map` from first to last, without holding all of them."""
        at_once = _WAITING_BYTES // result_bytes + 2
        batches = (parts[start : start + at_once] for start in range(0, len(parts), at_once))
        with np.errstate(all="ignore"):
            return reduce(
                merge, itertools.chain.from_iterable(self.map(work, batch) for batch in batches)
            )

    def close(self) -> None:
        self._helpers.close()

    @cached_property
    def n_threads(self) -> int:
        """Counting the usable cores reads files, so it waits until there is work to share."""
        return 1 if self._allowed_threads == 1 else min(self._allowed_threads, joblib.cpu_count())

    def _heed_stop_signal(self) -> None:
        if self._stop_signal is not None and self._stop_signal.is_set():
            raise CancelledError

    def _help(self, drain: Callable[[], None]) -> None:
        """Asking BLAS takes a lock and gives up the GIL, so it is repeated only where needed."""
        has_own_limit = getattr(self._helper, "has_own_limit", True)
        with blas_on_one_thread() if has_own_limit else nullcontext(False) as lowered:
            self._helper.has_own_limit = lowered
            drain()


@contextmanager
def open_workers() -> Iterator[Workers]:
    """Take over from BLAS's own threads for the length of a job."""
    workers = Workers(allowed_threads())
    with blas_on_one_thread(), closing(workers):
        yield workers


@contextmanager
def stopped_by(signal: threading.Event) -> Iterator[None]:
    """Let another thread end the jobs that are opened inside. Ctrl-C reaches only the main one."""
    token = _stop_signal.set(signal)
    try:
        yield
    finally:
        _stop_signal.reset(token)


@contextmanager
def numpy_settings() -> Iterator[None]:
    """Apply what NumPy keeps for each thread."""
    with np.errstate(all="ignore"):
        buffer_size = np.setbufsize(_UFUNC_BUFFER_SIZE)
        try:
            yield
        finally:
            np.setbufsize(buffer_size)


def _cut(n_rows: int, count: int) -> list[slice]:
    if count == 1:
        return [slice(0, n_rows)]
    return [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]


def _next_task(waiting: deque[tuple[int, slice]]) -> tuple[int, slice] | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
