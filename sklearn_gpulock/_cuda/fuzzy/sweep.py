"""The sweep of fuzzy c-means. It launches `fuzzy/weigh_tiles.cu` between the other stages."""

import math
from dataclasses import replace
from typing import cast

import cupy
import numpy as np

from ..._algorithms.online import log2_of
from ..._core.arrays import Array, DeviceArray
from ..._core.fuzziness import Fuzziness
from ..._core.normalization import unit_rows
from ..._core.protocols import Start
from ..._core.results import WeightedMeans
from ..accumulate.sweep import UNLABELLED, choose_accumulator
from ..assign.pruning.policy import Pruning
from ..assign.search import CudaSearch
from ..rows.matrix import DenseMatrix
from ..runtime.compiler import Kernel
from ..runtime.launch import Launch, filled
from ..runtime.transfer import download, to_current_gpu
from ..update.update import CenterBuffers
from . import choose_sums
from .precision import choose_precision

_THREADS = 256


class _RoundedCenters(CenterBuffers):
    """The float64 centres of narrow rows, which are float32 while they are on the GPU."""

    def __init__(self, centers: Array, is_spherical: bool) -> None:
        super().__init__(centers.astype(np.float32), 1)
        self._is_spherical = is_spherical

    def fetch(self, index: int) -> tuple[Array, Array]:
        rounded, weights = super().fetch(index)
        centers = rounded.astype(np.float64)
        return unit_rows(centers, centers.dtype) if self._is_spherical else centers, weights


class FuzzySweep:
    """Implements `CudaSweep`. The accumulator takes the partial means as rows that join anew."""

    n_queued = 0
    pruning: Pruning | None = None

    def __init__(
        self,
        search: CudaSearch,
        start: Start,
        progress: DeviceArray,
        is_batched: bool,
        fuzziness: Fuzziness,
    ) -> None:
        fit, rows, n_clusters = start.fit, search.rows, start.fit.n_clusters
        search.forget_assigners()  # their fp16 copy makes room for the split one
        precision = choose_precision(
            rows, fuzziness, fit.statistics, search.weights.span, start.centers
        )
        kind = choose_sums(rows, n_clusters, fuzziness.m, precision)
        self.buffers: CenterBuffers
        if rows.dtype != np.float32 and kind.reads_float32(precision):
            rows = cast(DenseMatrix, rows).as_float32
            self.buffers = _RoundedCenters(start.centers, fit.statistics.is_spherical)
        else:
            self.buffers = CenterBuffers(start.centers, 1)
        self._sums = sums = kind(rows, search.weights.on_gpu, n_clusters, fuzziness, precision)
        self._weights, self.log2_units = cupy.empty(len(sums.means)), cupy.empty(n_clusters)
        labels = to_current_gpu(np.arange(n_clusters, dtype=np.int32).repeat(sums.n_shards))
        self._labels = (labels, filled(len(labels), np.int32, UNLABELLED))
        self._grid = grid = replace(fit.statistics.grid, weight_scale=1.0)
        means = DenseMatrix(sums.means)
        self.accumulator = choose_accumulator(means, self._weights, fit, grid, is_batched)
        self._progress = progress

    def launches(self, index: int, pruned: object) -> list[Launch]:
        totals, progress = self.accumulator.totals, self._progress
        inputs = (self._sums.partial_means(), math.log2(self._sums.weight_scale))
        outputs = (self._weights, self.log2_units, totals, totals.size // len(totals))
        kernel = Kernel.of("fuzzy/weigh_tiles.cu", "weigh_tiles")
        weigh = Launch(kernel, len(totals), _THREADS, *inputs, *outputs, progress)
        add = self.accumulator.launches(*self._labels, progress)
        return [*self._sums.launches(self.buffers.centers[0], progress), weigh, *add]

    def sums(self) -> WeightedMeans:
        totals = download(self.accumulator.totals)
        weights = self._grid.cluster_weights(totals)
        totals[weights == 0, 0, -1] = 1
        means = replace(self._grid, dtype=np.dtype(np.float64)).means(totals)
        return WeightedMeans(means, log2_of(weights) + download(self.log2_units))

    def labels(self, index: int) -> None:
        return None

    def final_launches(self, index: int) -> tuple[list[Launch], None]:
        return [], None
