"""One descent on the GPU. The host only queues launches and now and then reads the progress."""

from collections.abc import Callable
from dataclasses import replace

import cupy
import numpy as np

from .._engine.protocols import Array, DeviceArray, Fit, Progress, Status
from .accumulation import Accumulator, AccumulatorMaker
from .assignment import Assigner
from .compiler import Kernel
from .launch import WARP_SIZE, Launch, as_rows, filled, round_up
from .pulls import Pulls
from .transfer import download, to_current_gpu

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

_THREADS, _UPDATE_BLOCKS = 256, 1024
_MOST_ITERATIONS = np.iinfo(np.int32).max


class CudaDescent:
    """Iteration i reads centres `i % 2` and writes the others.

    `prepare_sweep(turn, centers, progress)` gives the launches of the even or the odd sweeps.
    """

    def __init__(
        self,
        centers: Array,
        fit: Fit,
        accumulator: Accumulator,
        prepare_sweep: Callable[[int, DeviceArray, DeviceArray], list[Launch]],
    ) -> None:
        n_clusters, n_features = centers.shape
        self._totals = accumulator.totals
        self._centers = (to_current_gpu(centers), cupy.empty(centers.shape, centers.dtype))
        self._progress = filled(PROGRESS.itemsize, np.uint8)
        self._queued = self._latest_sweep = 0

        blocks = min(n_clusters, _UPDATE_BLOCKS)
        block_shifts = cupy.empty(blocks, np.float64)
        self._sweeps = [prepare_sweep(turn, self._centers[turn], self._progress) for turn in (0, 1)]
        self._updates = [
            Launch(
                Kernel.of("update.cu", "update_centers", centers.dtype),
                blocks,
                min(_THREADS, round_up(n_features, WARP_SIZE)),
                self._totals,
                np.int32(fit.grid.n_words),
                accumulator.grid_argument,
                as_rows(self._centers[turn]),
                self._centers[1 - turn],
                np.float64(fit.threshold),
                np.int32(min(fit.max_iter, _MOST_ITERATIONS)),
                np.int32(fit.m is not None),
                block_shifts,
                self._progress,
            )
            for turn in (0, 1)
        ]

    def sweep(self) -> None:
        self._latest_sweep = self._queued
        for launch in self._sweeps[self._queued % 2]:
            launch()

    def update(self) -> None:
        self._updates[self._queued % 2]()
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
        return download(self._centers[self._queued % 2])


class CudaRun(CudaDescent):
    """A descent of k-means. Iteration i writes labels `i % 2`, and compares with the others."""

    def __init__(
        self, centers: Array, n_rows: int, fit: Fit, assigner: Assigner, accumulator: Accumulator
    ) -> None:
        self._labels = labels = (cupy.empty(n_rows, np.int32), filled(n_rows, np.int32, 0xFF))

        def prepare_sweep(turn: int, current: DeviceArray, progress: DeviceArray) -> list[Launch]:
            return [
                *assigner.launches(current, labels[turn], progress),
                *accumulator.launches(labels[turn], labels[1 - turn], progress),
            ]

        super().__init__(centers, fit, accumulator, prepare_sweep)

    def totals(self) -> Array:
        return download(self._totals)

    def labels(self) -> DeviceArray:
        return self._labels[self._latest_sweep % 2]

    def resume(self, centers: Array, progress: Progress) -> None:
        self._queued = progress.n_iter
        self._centers[self._queued % 2].set(centers)
        latest_move = progress.n_iter if progress.moved else 0
        record = (progress.shift, progress.status, progress.n_iter, latest_move, 0)
        self._progress.set(np.array([record], PROGRESS).view(np.uint8))


def fuzzy_descent(
    centers: Array, fit: Fit, pulls: Pulls, make_accumulator: AccumulatorMaker
) -> CudaDescent:
    """Hand each sweep's tile totals to the accumulator, as weighted rows that all join anew."""
    weights = cupy.empty(len(pulls.means))
    labels = to_current_gpu(np.arange(fit.n_clusters, dtype=np.int32).repeat(pulls.n_shards))
    unlabelled = filled(len(labels), np.int32, 0xFF)
    grid = replace(fit.grid, weight_scale=1.0)
    accumulator = make_accumulator(pulls.means, weights, fit.n_clusters, grid)

    def prepare_sweep(_: int, current: DeviceArray, progress: DeviceArray) -> list[Launch]:
        weigh = Launch(
            Kernel.of("weigh_tiles.cu", "weigh_tiles"),
            fit.n_clusters,
            _THREADS,
            pulls.tiles(),
            weights,
            accumulator.totals,
            np.int32(accumulator.totals.size // fit.n_clusters),
            progress,
        )
        add = accumulator.launches(labels, unlabelled, progress)
        return [*pulls.launches(current, progress), weigh, *add]

    return CudaDescent(centers, fit, accumulator, prepare_sweep)
