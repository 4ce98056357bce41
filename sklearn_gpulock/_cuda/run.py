"""One descent on the GPU. The host only queues launches and now and then reads the progress."""

import cupy
import numpy as np

from .._engine.protocols import Array, DeviceArray, Fit, Progress, Status
from .accumulation import Accumulator
from .assignment import Assigner
from .compiler import Kernel
from .launch import WARP_SIZE, Launch, as_rows, filled, round_up
from .transfer import to_current_gpu

PROGRESS = np.dtype(
    [
        ("shift", np.float64),
        ("status", np.int32),
        ("n_iter", np.int32),
        ("latest_move", np.int32),
        ("kernel_scratch", np.int32, 3),
    ]
)
"""The struct of `kernels/progress.cuh`."""

_UPDATE_THREADS, _UPDATE_BLOCKS = 256, 1024
_MOST_ITERATIONS = np.iinfo(np.int32).max


class CudaRun:
    """Iteration i reads centres `i % 2` and writes labels `i % 2` and the other centres."""

    def __init__(
        self, centers: Array, n_rows: int, fit: Fit, assigner: Assigner, accumulator: Accumulator
    ) -> None:
        n_clusters, n_features = centers.shape
        self._totals = accumulator.totals
        self._centers = (to_current_gpu(centers), cupy.empty(centers.shape, centers.dtype))
        self._labels = (cupy.empty(n_rows, np.int32), filled(n_rows, np.int32, 0xFF))
        self._progress = filled(PROGRESS.itemsize, np.uint8)
        self._queued = self._latest_sweep = 0

        blocks = min(n_clusters, _UPDATE_BLOCKS)
        block_shifts = cupy.empty(blocks, np.float64)
        self.sweeps: list[list[Launch]] = []
        self.updates: list[Launch] = []
        for this, other in ((0, 1), (1, 0)):
            labels = self._labels[this]
            self.sweeps.append(
                assigner.launches(self._centers[this], labels, self._progress)
                + accumulator.launches(labels, self._labels[other], self._progress)
            )
            update = Launch(
                Kernel.of("update.cu", "update_centers", centers.dtype),
                blocks,
                min(_UPDATE_THREADS, round_up(n_features, WARP_SIZE)),
                self._totals,
                np.int32(fit.grid.n_words),
                accumulator.grid_argument,
                as_rows(self._centers[this]),
                self._centers[other],
                np.float64(fit.threshold),
                np.int32(min(fit.max_iter, _MOST_ITERATIONS)),
                block_shifts,
                self._progress,
            )
            self.updates.append(update)

    def sweep(self) -> None:
        self._latest_sweep = self._queued
        for launch in self.sweeps[self._queued % 2]:
            launch()

    def update(self) -> None:
        self.updates[self._queued % 2]()
        self._queued += 1

    def progress(self) -> Progress:
        shift, code, n_iter, latest_move, _ = self._progress.get().view(PROGRESS).item()
        status = Status(code)
        # Iterations queued after the run froze did nothing, and are taken back.
        self._queued = n_iter
        if status != Status.RUNNING:
            self._latest_sweep = n_iter if status == Status.EMPTY_CLUSTER else n_iter - 1
        return Progress(status, n_iter, latest_move == self._latest_sweep + 1, shift)

    def centers(self) -> Array:
        centers: Array = self._centers[self._queued % 2].get()
        return centers

    def totals(self) -> Array:
        totals: Array = self._totals.get()
        return totals

    def labels(self) -> DeviceArray:
        return self._labels[self._latest_sweep % 2]

    def resume(self, centers: Array, progress: Progress) -> None:
        self._queued = progress.n_iter
        self._centers[self._queued % 2].set(centers)
        latest_move = progress.n_iter if progress.moved else 0
        record = (progress.shift, progress.status, progress.n_iter, latest_move, 0)
        self._progress.set(np.array([record], PROGRESS).view(np.uint8))
