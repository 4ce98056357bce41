"""Brings rows to a GPU a block at a time, copying the next while one is worked on."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import cupy

from .._engine.footprint import Streaming
from .._engine.protocols import Feed
from .launch import batches
from .opening import gpu_job, upload_rows


class CudaFeed:
    """Implements `Feed`. The first blocks stay on the GPU."""

    def __init__(self, rows: Any, gpu: int, streaming: Streaming) -> None:
        self.parts = list(batches(rows.shape[0], streaming.block_rows))
        self._rows, self._gpu, self._n_kept = rows, gpu, streaming.kept_blocks
        self._kept: dict[int, Any] = {}
        self._copier = ThreadPoolExecutor(1, "sklearn_gpulock")
        # On a stream of its own, a copy waits for no kernel.
        self._stream = cupy.cuda.Stream(non_blocking=True)

    def blocks(self, indices: Sequence[int]) -> Iterator[Any]:
        if isinstance(self._rows, cupy.ndarray):
            yield from (self._rows[self.parts[index]] for index in indices)
            return
        absent = [index for index in reversed(indices) if index not in self._kept]
        arriving = self._send_for(absent)
        for index in indices:
            block = self._kept.get(index)
            if block is None:
                assert arriving is not None, "every absent block is sent for"
                block, arriving = arriving.result(), self._send_for(absent)
                if index < self._n_kept:
                    self._kept[index] = block
            try:
                yield block
            finally:
                # Its memory goes back to the copier, so no kernel may still be reading it.
                cupy.cuda.get_current_stream().synchronize()

    def close(self) -> None:
        self._copier.shutdown(cancel_futures=True)
        self._kept.clear()
        cupy.get_default_memory_pool().free_all_blocks(self._stream)

    def _send_for(self, absent: list[int]) -> Future[Any] | None:
        return self._copier.submit(self._copy, self.parts[absent.pop()]) if absent else None

    def _copy(self, part: slice) -> Any:
        with cupy.cuda.Device(self._gpu), self._stream:
            return upload_rows(self._rows[part], self._gpu)


@contextmanager
def open_feed(rows: Any, gpu: int, streaming: Streaming) -> Iterator[Feed]:
    with gpu_job(gpu):
        feed = CudaFeed(rows, gpu, streaming)
        try:
            yield feed
        finally:
            feed.close()
