"""Launches direct differences and `kernels/pull_float64.cu`, a batch of rows at a time."""

from collections.abc import Iterator

import cupy

from ..._engine.protocols import DeviceArray
from ..compiler import Kernel, current_card
from ..distances import distance_launch
from ..launch import (
    WARP_SIZE,
    Launch,
    Struct,
    as_frame,
    as_rows,
    batches,
    ceil_div,
)
from .base import Pulls

# Rows x features x centres in one launch. It keeps a launch short enough for Ctrl-C.
_MOST_WORK = 2**36


class Float64Pulls(Pulls):
    _THREADS, _TILE = 256, 64

    def _set_up(self) -> tuple[int, int, list[slice]]:
        n_rows, n_features = self._rows.shape
        self._frame = as_frame(self._arithmetic.frame)
        self._kernel = Kernel.of(
            "pull_float64.cu", "pull_float64", self._rows.dtype, self._fuzzifier
        )
        n_slices = ceil_div(n_features, self._TILE)
        self._blocks_per_shard = n_slices * ceil_div(self._n_clusters, self._TILE)
        most_rows = min(
            self._most_stored_rows(8 * self._n_clusters),
            _MOST_WORK // (n_features * self._n_clusters),
        )
        parts = list(batches(n_rows, most_rows))
        self._levels = cupy.empty((parts[0].stop, self._n_clusters))
        resident = 2 * current_card().multiprocessors
        return self._stored_shards(parts[0].stop, self._blocks_per_shard, resident), n_slices, parts

    def _batch_launches(
        self, batch: slice, centers: Struct, progress: DeviceArray
    ) -> Iterator[Launch]:
        rows = self._rows[batch]
        levels = self._levels[: len(rows)]
        yield distance_launch(rows, centers, levels, progress)
        yield Launch(
            Kernel.of("tally.cu", "distances_to_levels", self._fuzzifier),
            ceil_div(len(rows), self._THREADS // WARP_SIZE),
            self._THREADS,
            levels,
            *levels.shape,
            self._row_weights(batch),
            self._scale,
            self._m,
            progress,
        )
        yield Launch(
            self._kernel,
            (self._blocks_per_shard, self.n_shards),
            self._THREADS,
            as_rows(rows),
            levels,
            self._frame,
            self._m,
            self.tiles(batch.start == 0),
            progress,
        )
