"""Launches the kernels for fuzzy sums in float64, a batch of rows at a time."""

from collections.abc import Iterator
from typing import cast

import cupy
import numpy as np

from ..._core.arrays import DeviceArray
from ..accumulate.table import grid_argument
from ..distances.transform import distance_launches, rows_per_distance_launch
from ..rows.matrix import as_scaling
from ..rows.sparse import SparseMatrix
from ..runtime.compiler import Kernel, current_card
from ..runtime.launch import WARP_SIZE, Launch, Struct, batches, ceil_div, filled
from .base import NORMALIZERS, FuzzySums

_THREADS, _WARPS = 256, 256 // WARP_SIZE


class _StoredWeightSums(FuzzySums):
    """Stores the encoded fuzzy weight of each of a batch's rows in each cluster."""

    def _set_up_weights(self) -> list[slice]:
        most_rows = min(
            self._most_stored_rows(8 * self._n_clusters),
            rows_per_distance_launch(self._rows, self._n_clusters),
        )
        parts = list(batches(len(self._rows), most_rows))
        self._encoded = cupy.empty((parts[0].stop, self._n_clusters))
        return parts

    def _prepare(self, batch: slice, centers: Struct, progress: DeviceArray) -> Iterator[Launch]:
        encoded = self._encoded[: batch.stop - batch.start]
        yield from distance_launches(self._rows[batch], centers, encoded, self._m, progress)
        kernel = Kernel.of(NORMALIZERS, "distances_to_weights", self._fuzzifier)
        arguments = (
            encoded,
            *encoded.shape,
            self._row_weights(batch),
            self._scale,
            self._fuzziness,
        )
        yield Launch(kernel, ceil_div(len(encoded), _WARPS), _THREADS, *arguments, progress)


class Float64Sums(_StoredWeightSums):
    """By `fuzzy/float64.cu`."""

    _TILE, _threads = 64, 256

    def _set_up(self) -> tuple[int, int, list[slice]]:
        n_features = self._rows.shape[1]
        self._scaling = as_scaling(self._precision.scaling)
        parameters = (self._rows.element, self._fuzzifier)
        self._kernel = Kernel.of("fuzzy/float64.cu", "fuzzy_sums_float64", *parameters)
        n_slices = ceil_div(n_features, self._TILE)
        blocks_per_shard = n_slices * ceil_div(self._n_clusters, self._TILE)
        parts = self._set_up_weights()
        resident = 2 * current_card().multiprocessors
        n_shards = self._stored_shards(parts[0].stop, blocks_per_shard, resident)
        self._blocks = (blocks_per_shard, n_shards)
        return n_shards, n_slices, parts

    def _arguments(self, batch: slice, centers: Struct) -> tuple[object, ...]:
        return self._rows[batch].argument, self._encoded, self._scaling, self._fuzziness


class SparseSums(_StoredWeightSums):
    """By `fuzzy/sparse.cu`."""

    _SLICE_FEATURES = 256

    def _set_up(self) -> tuple[int, int, list[slice]]:
        n_features, n_words = self._rows.shape[1], self._precision.grid.n_words
        self._grid = grid_argument(self._precision.grid)
        cells = filled((n_features + 1, n_words, self._n_clusters), np.int64)
        self._sums = Struct("PPii", cells, cupy.empty(self._n_clusters), n_words, self._n_clusters)
        n_slices = ceil_div(n_features, self._SLICE_FEATURES)
        self._kernel = Kernel.of("fuzzy/sparse.cu", "merge_sparse_sums", self._fuzzifier)
        self._blocks, self._threads = n_slices * self._n_clusters, WARP_SIZE
        return 1, n_slices, self._set_up_weights()

    def _prepare(self, batch: slice, centers: Struct, progress: DeviceArray) -> Iterator[Launch]:
        rows, encoded, sums = self._rows[batch], self._encoded, self._sums
        yield from super()._prepare(batch, centers, progress)
        find = Kernel.of("fuzzy/sparse.cu", "find_cluster_scales", self._fuzzifier)
        weights = (encoded, *rows.shape, self._fuzziness)
        yield Launch(find, self._n_clusters, _THREADS, *weights, sums, progress)
        add = Kernel.of("fuzzy/sparse.cu", "fuzzy_sums_sparse", rows.dtype, self._fuzzifier)
        blocks = ceil_div(len(rows), _WARPS)
        arguments = (rows.argument, encoded, self._fuzziness, self._grid, sums, progress)
        most = cast(SparseMatrix, rows).expansion_terms(self._n_clusters)
        yield Launch(add, blocks, _THREADS, *arguments, most_terms=most)

    def _arguments(self, batch: slice, centers: Struct) -> tuple[object, ...]:
        return self._sums, self._fuzziness, self._grid
