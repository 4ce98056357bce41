"""One descent on the GPU. The host only queues launches and now and then reads the progress."""

from collections.abc import Callable
from dataclasses import replace

import cupy
import numpy as np

from .._engine.protocols import Array, DeviceArray, Fit, Progress, Status
from .accumulation import Accumulator, AccumulatorMaker
from .assignment import Assigner
from .compiler import Kernel
from .launch import WARP_SIZE, Launch, as_rows, ceil_div, filled, round_up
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
_UNLABELLED = 0xFF


class CudaDescent:
    """Iteration i reads the centres of turn `i % n_turns` and writes those of the next turn.

    `prepare_sweep(turn, centers, progress)` gives the launches of one turn's sweeps.
    """

    def __init__(
        self,
        centers: Array,
        fit: Fit,
        accumulator: Accumulator,
        n_turns: int,
        prepare_sweep: Callable[[int, DeviceArray, DeviceArray], list[Launch]],
    ) -> None:
        n_clusters, n_features = centers.shape
        self._totals, self._n_turns = accumulator.totals, n_turns
        self._centers = [to_current_gpu(centers)]
        self._centers += [cupy.empty(centers.shape, centers.dtype) for _ in range(1, n_turns)]
        self._progress = filled(PROGRESS.itemsize, np.uint8)
        self._queued = self._latest_sweep = 0

        blocks = min(n_clusters, _UPDATE_BLOCKS)
        block_shifts = cupy.empty(blocks, np.float64)
        self._sweeps = [
            prepare_sweep(turn, current, self._progress)
            for turn, current in enumerate(self._centers)
        ]
        self._updates = [
            Launch(
                Kernel.of("update.cu", "update_centers", centers.dtype),
                blocks,
                min(_THREADS, round_up(n_features, WARP_SIZE)),
                self._totals,
                fit.grid.n_words,
                accumulator.grid_argument,
                as_rows(current),
                self._centers[(turn + 1) % n_turns],
                fit.threshold,
                min(fit.max_iter, _MOST_ITERATIONS),
                fit.m is not None,
                block_shifts,
                self._progress,
            )
            for turn, current in enumerate(self._centers)
        ]

    def sweep(self) -> None:
        self._latest_sweep = self._queued
        for launch in self._sweeps[self._queued % self._n_turns]:
            launch()

    def update(self) -> None:
        self._updates[self._queued % self._n_turns]()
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
        return download(self._centers[self._queued % self._n_turns])


def label_dtype(n_clusters: int) -> type[np.integer]:
    return np.uint8 if n_clusters <= _UNLABELLED else np.int32


class CudaRun(CudaDescent):
    """A descent of k-means.

    It takes two turns: a sweep compares its labels with the last ones, and the relocation of an
    empty cluster needs the centres from before the update.
    """

    def __init__(
        self, centers: Array, n_rows: int, fit: Fit, assigner: Assigner, accumulator: Accumulator
    ) -> None:
        kind = label_dtype(fit.n_clusters)
        self._labels = labels = (cupy.empty(n_rows, kind), filled(n_rows, kind, _UNLABELLED))

        def prepare_sweep(turn: int, current: DeviceArray, progress: DeviceArray) -> list[Launch]:
            return [
                *assigner.launches(current, labels[turn], progress),
                *accumulator.launches(labels[turn], labels[1 - turn], progress),
            ]

        super().__init__(centers, fit, accumulator, 2, prepare_sweep)

    def totals(self) -> Array:
        return download(self._totals)

    def labels(self) -> DeviceArray:
        labels = self._labels[self._latest_sweep % 2]
        if labels.dtype == np.int32:
            return labels
        wide, blocks = cupy.empty(len(labels), np.int32), ceil_div(len(labels), _THREADS)
        Launch(
            Kernel.of("relabel.cu", "widen_labels"), blocks, _THREADS, labels, len(labels), wide
        )()
        return wide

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
    unlabelled = filled(len(labels), np.int32, _UNLABELLED)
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
            accumulator.totals.size // fit.n_clusters,
            progress,
        )
        add = accumulator.launches(labels, unlabelled, progress)
        return [*pulls.launches(current, progress), weigh, *add]

    return CudaDescent(centers, fit, accumulator, 1, prepare_sweep)
