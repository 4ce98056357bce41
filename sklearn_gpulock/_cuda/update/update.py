"""Holds a run's centres and cluster weights, and launches `update/update.cu`."""

import mmap
from functools import cached_property

import cupy
import numpy as np

from ..._core.arrays import Array, DeviceArray
from ..._core.protocols import Fit
from ..rows.matrix import as_rows
from ..runtime.compiler import Kernel
from ..runtime.launch import WARP_SIZE, Launch, Struct, even_size, round_up
from ..runtime.set_axis import share_of
from ..runtime.transfer import download, upload

_THREADS, _MOST_BLOCKS = 256, 1024
_MOST_ITERATIONS = np.iinfo(np.int32).max


class CenterBuffers:
    """Iteration i reads the centres in buffer `i % n_buffers` and writes those in the next.

    The weights lie after the first buffer's centres and before the second's, so that one copy
    fetches them with either.
    """

    def __init__(self, centers: Array, n_buffers: int) -> None:
        self._weights_at = round_up(centers.nbytes, 16)  # as aligned rows need
        self._stride = self._weights_at + round_up(8 * len(centers), 16)
        self._bytes = cupy.empty(n_buffers * self._stride, np.uint8)
        self.centers: list[DeviceArray] = [
            cupy.ndarray(centers.shape, centers.dtype, self._bytes.data + index * self._stride)
            for index in range(n_buffers)
        ]
        upload(centers, self.centers[0])
        self._on_host: Array | None = None

    def prepare_fetch(self) -> None:
        """Touch the memory for the next `fetch`, as faulting it in takes longer than the copy."""
        if self._on_host is None:
            self._on_host = np.empty(self._stride, np.uint8)
            self._on_host[:: mmap.PAGESIZE] = 0

    def fetch(self, index: int) -> tuple[Array, Array]:
        """Return the centres in the first or second buffer, and the clusters' weights."""
        start, like = index * self._weights_at, self.centers[0]
        both = download(self._bytes[start : start + self._stride], self._on_host)
        self._on_host = None
        return (
            np.ndarray(like.shape, like.dtype, both, index * self._stride - start),
            np.ndarray(len(like), np.float64, both, self._weights_at - start),
        )

    @cached_property
    def weights(self) -> DeviceArray:
        return cupy.ndarray(len(self.centers[0]), np.float64, self._bytes.data + self._weights_at)

    @cached_property
    def _block_shifts(self) -> DeviceArray:
        return cupy.empty(min(len(self.centers[0]), share_of(_MOST_BLOCKS)))

    def update(
        self,
        index: int,
        fit: Fit,
        totals: DeviceArray,
        grid: Struct,
        log2_units: DeviceArray | None,
        progress: DeviceArray,
    ) -> Launch:
        current, weights, shifts = self.centers[index], self.weights, self._block_shifts
        most, statistics = min(fit.max_iter, _MOST_ITERATIONS), fit.statistics
        following = self.centers[(index + 1) % len(self.centers)]
        rules = Struct("diiP", fit.threshold, most, statistics.is_spherical, log2_units)
        kernel = Kernel.of("update/update.cu", "update_centers", current.dtype)
        threads = round_up(even_size(current.shape[1], _THREADS), WARP_SIZE)
        inputs = (totals, statistics.grid.n_words, grid, as_rows(current))
        outputs = (following, weights)
        return Launch(kernel, len(shifts), threads, *inputs, *outputs, rules, shifts, progress)
