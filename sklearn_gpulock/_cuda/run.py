"""One descent on the GPU. The host only queues launches and now and then reads the progress."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import cupy
import numpy as np

from .._engine.fixed_point import Grid
from .._engine.protocols import Array, DeviceArray, Fit, Progress, Pull, Status
from .._engine.strategies import LOCK_TYPES, STRATEGIES
from .accumulation import Accumulator, TableAccumulator
from .assignment import Assigner
from .compiler import Kernel
from .launch import WARP_SIZE, Launch, Struct, as_rows, ceil_div, filled, round_up
from .matrix import DenseMatrix, Matrix
from .pulls import Pulls
from .segments import SegmentAccumulator
from .transfer import download, to_current_gpu, upload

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


class ProgressPlace(NamedTuple):
    """Runs keep their progress side by side on a board, so that one copy fetches them all."""

    board: DeviceArray
    line: int


def new_board(n_runs: int) -> list[ProgressPlace]:
    board = filled((n_runs, PROGRESS.itemsize), np.uint8)
    return [ProgressPlace(board, line) for line in range(n_runs)]


def choose_accumulator(
    rows: Matrix, weights: DeviceArray | None, fit: Fit, grid: Grid
) -> Accumulator:
    assert fit.lock_strategy is not None, "a fit on a GPU has a strategy"
    strategy, lock = STRATEGIES[fit.lock_strategy], LOCK_TYPES[fit.lock_type]
    if strategy.table == "segments":
        return SegmentAccumulator(rows, weights, fit.n_clusters, grid)
    return TableAccumulator(rows, weights, fit.n_clusters, grid, strategy, lock, fit.is_merged)


class CudaDescent:
    """Iteration i reads the centres of turn `i % n_turns` and writes those of the next turn.

    `prepare_sweep(turn, centers, progress)` gives the launches of one turn's sweeps.
    """

    def __init__(
        self,
        centers: Array,
        fit: Fit,
        place: ProgressPlace,
        accumulator: Accumulator,
        n_turns: int,
        prepare_sweep: Callable[[int, DeviceArray, DeviceArray], list[Launch]],
        log2_units: DeviceArray | None = None,
    ) -> None:
        self.fit, self.place, self._progress = fit, place, place.board[place.line]
        self._accumulator, self._prepare_sweep = accumulator, prepare_sweep
        self._n_turns, self._queued, self._latest_sweep = n_turns, 0, 0
        self._turns: dict[int, list[Launch]] = {}

        # The clusters' weights lie after the first turn's centres and before the second's, so
        # that one copy fetches them with either.
        self._weights_at = round_up(centers.nbytes, 16)  # as aligned rows need
        self._stride = self._weights_at + round_up(8 * len(centers), 16)
        self._state = cupy.empty(n_turns * self._stride, np.uint8)
        self._centers = [
            cupy.ndarray(centers.shape, centers.dtype, self._state.data + turn * self._stride)
            for turn in range(n_turns)
        ]
        upload(centers, self._centers[0])
        self._fetched: tuple[Array, Array] | None = None
        self._block_shifts = cupy.empty(min(len(centers), _UPDATE_BLOCKS))
        most = min(fit.max_iter, _MOST_ITERATIONS)
        self._rules = Struct("diiP", fit.threshold, most, fit.survey.is_spherical, log2_units)

    @property
    def turn(self) -> int:
        return self._queued % self._n_turns

    def launches(self, ahead: int = 0) -> list[Launch]:
        """Return those of a coming iteration, of which the last is the update."""
        turn = (self._queued + ahead) % self._n_turns
        if turn not in self._turns:
            current = self._centers[turn]
            sweep = self._prepare_sweep(turn, current, self._progress)
            update = Launch(
                Kernel.of("update.cu", "update_centers", current.dtype),
                len(self._block_shifts),
                min(_THREADS, round_up(current.shape[1], WARP_SIZE)),
                self._accumulator.totals,
                self.fit.survey.grid.n_words,
                self._accumulator.grid_argument,
                as_rows(current),
                self._centers[(turn + 1) % self._n_turns],
                self._state[self._weights_at :],
                self._rules,
                self._block_shifts,
                self._progress,
            )
            self._turns[turn] = [*sweep, update]
        return self._turns[turn]

    def sweep(self) -> None:
        self._latest_sweep = self._queued
        for launch in self.launches()[:-1]:
            launch()

    def count_queued(self, n_iterations: int) -> None:
        """Note that so many of `launches` have been queued."""
        self._queued += n_iterations
        self._latest_sweep, self._fetched = self._queued - 1, None

    def progress(self, board: Array | None = None) -> Progress:
        """Read the progress, from a copy of its board if one is given."""
        record = self._progress.get() if board is None else board[self.place.line]
        shift, code, n_iter, latest_move, _ = record.view(PROGRESS).item()
        status = Status(code)
        # Iterations queued after the run froze did nothing, and are taken back.
        self._queued = n_iter
        if status != Status.RUNNING:
            self._latest_sweep = n_iter if status == Status.EMPTY_CLUSTER else n_iter - 1
        return Progress(status, n_iter, latest_move == self._latest_sweep + 1, shift)

    def centers(self) -> Array:
        like = self._centers[0]
        return self._fetch()[0][: like.nbytes].view(like.dtype).reshape(like.shape).copy()

    def cluster_weights(self) -> Array:
        return self._fetch()[1][: 8 * self.fit.n_clusters].view(np.float64).copy()

    def _fetch(self) -> tuple[Array, Array]:
        """Return bytes that begin with the current centres, and bytes that do with the weights."""
        if self._fetched is None:
            start = self.turn * self._weights_at
            both = download(self._state[start : start + self._stride])
            self._fetched = (
                both[self.turn * self._stride - start :],
                both[self._weights_at - start :],
            )
        return self._fetched


def label_dtype(n_clusters: int) -> type[np.integer]:
    return np.uint8 if n_clusters <= _UNLABELLED else np.int32


class CudaRun(CudaDescent):
    """A descent of k-means.

    It takes two turns: a sweep compares its labels with the last ones, and the relocation of an
    empty cluster needs the centres from before the update.
    """

    def __init__(
        self,
        rows: Matrix,
        weights: DeviceArray | None,
        centers: Array,
        fit: Fit,
        place: ProgressPlace,
        assigner: Assigner,
    ) -> None:
        accumulator = choose_accumulator(rows, weights, fit, fit.survey.grid)
        n_rows, kind = len(rows), label_dtype(fit.n_clusters)
        self._labels = labels = (cupy.empty(n_rows, kind), filled(n_rows, kind, _UNLABELLED))

        def prepare_sweep(turn: int, current: DeviceArray, progress: DeviceArray) -> list[Launch]:
            return [
                *assigner.launches(current, labels[turn], progress),
                *accumulator.launches(labels[turn], labels[1 - turn], progress),
            ]

        super().__init__(centers, fit, place, accumulator, 2, prepare_sweep)

    def totals(self) -> Array:
        return download(self._accumulator.totals)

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
        self._queued, self._fetched = progress.n_iter, None
        upload(centers, self._centers[self.turn])
        latest_move = progress.n_iter if progress.moved else 0
        record = (progress.shift, progress.status, progress.n_iter, latest_move, 0)
        self._progress.set(np.array([record], PROGRESS).view(np.uint8))


class CudaFuzzyRun(CudaDescent):
    """Hands each sweep's tile totals to the accumulator, as weighted rows that all join anew."""

    def __init__(self, centers: Array, fit: Fit, place: ProgressPlace, pulls: Pulls) -> None:
        weights = cupy.empty(len(pulls.means))
        labels = to_current_gpu(np.arange(fit.n_clusters, dtype=np.int32).repeat(pulls.n_shards))
        unlabelled = filled(len(labels), np.int32, _UNLABELLED)
        self._grid = replace(fit.survey.grid, weight_scale=1.0)
        self._log2_units = log2_units = cupy.empty(fit.n_clusters)
        accumulator = choose_accumulator(DenseMatrix(pulls.means), weights, fit, self._grid)

        def prepare_sweep(_: int, current: DeviceArray, progress: DeviceArray) -> list[Launch]:
            weigh = Launch(
                Kernel.of("weigh_tiles.cu", "weigh_tiles"),
                fit.n_clusters,
                _THREADS,
                pulls.tiles(),
                math.log2(pulls.weight_scale),
                weights,
                log2_units,
                accumulator.totals,
                accumulator.totals.size // fit.n_clusters,
                progress,
            )
            add = accumulator.launches(labels, unlabelled, progress)
            return [*pulls.launches(current, progress), weigh, *add]

        super().__init__(centers, fit, place, accumulator, 1, prepare_sweep, log2_units)

    def pull(self) -> Pull:
        totals = download(self._accumulator.totals)
        weights = self._grid.cluster_weights(totals)
        totals[weights == 0, 0, -1] = 1
        with np.errstate(divide="ignore"):
            log2_weights = np.log2(weights) + download(self._log2_units)
        return Pull(replace(self._grid, dtype=np.dtype(np.float64)).means(totals), log2_weights)
