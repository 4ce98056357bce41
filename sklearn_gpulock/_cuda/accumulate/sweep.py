"""The sweep of k-means: labels the rows, and carries those that moved between the totals."""

from functools import cached_property

import cupy
import numpy as np

from ..._core.arrays import Array, DeviceArray
from ..._core.fixed_point import Grid
from ..._core.protocols import Fit, Start
from ..._core.strategies import STRATEGIES
from ..assign.pruning.assigner import PrunedAssigner
from ..assign.pruning.policy import Pruning
from ..assign.search import CudaSearch
from ..rows.matrix import Matrix
from ..runtime.compiler import Kernel
from ..runtime.launch import Launch, ceil_div, filled
from ..runtime.progress import new_records
from ..runtime.transfer import download, to_current_gpu
from ..update.update import CenterBuffers
from .scatter import ScatterAccumulator, table_width
from .segments import SegmentAccumulator
from .table import Accumulator, TableAccumulator

_THREADS = 256
UNLABELLED = 0xFF


def choose_accumulator(
    rows: Matrix, weights: DeviceArray | None, fit: Fit, grid: Grid, is_batched: bool
) -> Accumulator:
    assert fit.lock_strategy is not None, "a fit on a GPU has a strategy"
    table = STRATEGIES[fit.lock_strategy].table
    if table == "segments":
        return SegmentAccumulator(rows, weights, fit, grid, is_batched)
    if table == "shared_if_it_fits" and table_width(rows, fit.n_clusters, grid):
        return ScatterAccumulator(rows, weights, fit, grid, is_batched)
    return TableAccumulator(rows, weights, fit, grid, is_batched)


def label_dtype(n_clusters: int) -> type[np.integer]:
    return np.uint8 if n_clusters <= UNLABELLED else np.int32


def totals_under(search: CudaSearch, fit: Fit, labels: Array) -> Array:
    """Implement `Dataset.totals`."""
    kind, weights, grid = label_dtype(fit.n_clusters), search.weights.on_gpu, fit.statistics.grid
    accumulator = choose_accumulator(search.rows, weights, fit, grid, is_batched=False)
    on_gpu, previous = to_current_gpu(labels, kind), filled(len(labels), kind, UNLABELLED)
    progress = new_records()
    for launch in accumulator.launches(on_gpu, previous, progress):
        launch()
    return download(accumulator.totals)


class HardSweep:
    """Implements `CudaSweep`.

    It has two buffers: a sweep compares its labels with the last ones, and the relocation of an
    empty cluster needs the centres from before the update.
    """

    log2_units = None

    def __init__(
        self, search: CudaSearch, start: Start, progress: DeviceArray, is_batched: bool
    ) -> None:
        rows, fit, kind = search.rows, start.fit, label_dtype(start.fit.n_clusters)
        self._assigner = search.new_assigner(fit.n_clusters)  # the GPU packs during the set-up
        self.buffers, self._progress = CenterBuffers(start.centers, 2), progress
        first_labels = cupy.empty(len(rows), kind)
        self._first = self._assigner.launches(self.buffers.centers[0], first_labels, progress)
        self.n_queued = 0 if is_batched else len(self._first)
        for launch in self._first[: self.n_queued]:  # and then labels the rows
            launch()
        weights, grid = search.weights.on_gpu, fit.statistics.grid
        self.accumulator = choose_accumulator(rows, weights, fit, grid, is_batched)
        self._labels = (first_labels, filled(len(rows), kind, UNLABELLED))
        self._final_launches: dict[int, list[Launch]] = {}
        self.pruning = None if is_batched else Pruning.of(self._assigner, self.buffers.centers)

    def launches(self, index: int, pruned: PrunedAssigner | None) -> list[Launch]:
        labels, previous, progress = self._labels[index], self._labels[1 - index], self._progress
        if pruned:
            assign = pruned.launches(index, labels, previous, progress)
        elif index:
            assign = self._assigner.launches(self.buffers.centers[index], labels, progress)
        else:
            assign = self._first
        return [*assign, *self.accumulator.launches(labels, previous, progress)]

    def sums(self) -> Array:
        return download(self.accumulator.totals)

    def labels(self, index: int) -> DeviceArray:
        labels = self._labels[index]
        if labels.dtype == np.int32:
            return labels
        wide, blocks = cupy.empty(len(labels), np.int32), ceil_div(len(labels), _THREADS)
        kernel = Kernel.of("assign/relabel.cu", "widen_labels")
        Launch(kernel, blocks, _THREADS, labels, len(labels), wide)()
        return wide

    @cached_property
    def _final_labels(self) -> DeviceArray:
        return cupy.empty(len(self._labels[0]), np.int32)

    def final_launches(self, index: int) -> tuple[list[Launch], DeviceArray]:
        if index not in self._final_launches:
            centers = self.buffers.centers[index]
            self._final_launches[index] = self._assigner.launches(centers, self._final_labels, None)
        return self._final_launches[index], self._final_labels
