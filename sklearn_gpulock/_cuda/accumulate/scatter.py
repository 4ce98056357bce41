"""Keeps one run's totals by atomics in shared memory, through `accumulate/scatter.cu`."""

from functools import partial

import numpy as np

from ..._core.arrays import DeviceArray
from ..._core.fixed_point import Grid
from ..._core.protocols import Fit
from ..rows.matrix import DenseMatrix, Matrix
from ..runtime.compiler import Kernel, current_card
from ..runtime.launch import (
    WARP_SIZE,
    Launch,
    batches,
    ceil_div,
    even_size,
    filled,
    power_of_two_from,
)
from ..runtime.set_axis import current_axis, share_of
from .table import RESERVED_SHARED, Accumulator

_FILE = "accumulate/scatter.cu"
_WARPS, _LARGEST_CHUNK, _PER_LANE = 32, 512, 4
_SMALL_BLOCK_WARPS, _MOST_ROWS = 8, 2**30
_LISTS_BYTES = 2 * _WARPS * _LARGEST_CHUNK
# A block's one flag, padded to the alignment of its table.
_FLAG_BYTES = 128
# Beyond this, a row's digits do not fit in the registers.
_MOST_WORDS = 2
# A narrower table has so many slices, each reading all labels, that sorting the moves is quicker.
# Less so in column order, where only the few moves that share the cache can be sorted together.
_LEAST_WIDTH, _LEAST_WIDTH_BY_COLUMN = 4, 2
# A warp's rows must outweigh its block's table. Batched runs fill the GPU with fewer blocks each.
_FEWEST_ROWS, _FEWEST_BATCHED_ROWS = 16, 256


def _lane_bytes(n_clusters: int, grid: Grid) -> int:
    return 8 * n_clusters * grid.n_words * (_PER_LANE + 1)


def table_width(rows: Matrix, n_clusters: int, grid: Grid) -> int:
    """Return how many lanes get cells of their own, or 0 if these rows are better sorted."""
    if not isinstance(rows, DenseMatrix) or grid.n_words > _MOST_WORDS:
        return 0
    room = current_card().shared_per_block - _LISTS_BYTES - _FLAG_BYTES
    fitting = room // _lane_bytes(n_clusters, grid)
    width = min(WARP_SIZE, power_of_two_from(fitting + 1) // 2)
    return width if width >= (_LEAST_WIDTH_BY_COLUMN if rows.is_by_column else _LEAST_WIDTH) else 0


def _block_warps(n_slices: int, table_bytes: int) -> int:
    """Where sets alone fill the GPU, small blocks hide each other's waits, if their tables fit."""
    card, axis, resident = current_card(), current_axis(), _WARPS // _SMALL_BLOCK_WARPS
    are_many = axis is not None and axis.n_sets * n_slices >= resident * card.multiprocessors
    needed = resident * (table_bytes + _FLAG_BYTES + RESERVED_SHARED) + _LISTS_BYTES
    return _SMALL_BLOCK_WARPS if are_many and needed <= card.shared_per_multiprocessor else _WARPS


class ScatterAccumulator(Accumulator):
    """For a `table_width` above 0."""

    def _set_up(self, fit: Fit, shape: tuple[int, int, int], is_batched: bool) -> None:
        rows, grid, n_features = self._rows, self._grid, self._rows.shape[1]
        width = table_width(rows, fit.n_clusters, grid)
        self.totals = filled(shape, np.int64)
        self._shared_bytes = width * _lane_bytes(fit.n_clusters, grid)

        team_size = min(width, power_of_two_from(ceil_div(n_features, _PER_LANE)))
        n_slices = ceil_div(n_features, team_size * _PER_LANE)
        self._batches = list(batches(len(rows), _MOST_ROWS))
        most_shards = share_of(max(1, current_card().multiprocessors // n_slices))
        warps = _block_warps(n_slices, self._shared_bytes)
        self._threads = warps * WARP_SIZE
        self._parameters = (rows.element, grid.n_words, width, self._threads)
        warp_rows = ceil_div(self._batches[0].stop, warps)
        n_shards = min(
            most_shards,
            ceil_div(warp_rows, _FEWEST_BATCHED_ROWS if is_batched else _FEWEST_ROWS),
        )
        chunk_rows = even_size(ceil_div(warp_rows, n_shards), _LARGEST_CHUNK)
        self._blocks = (n_slices, n_shards)
        self._sizes = (fit.n_clusters, team_size, chunk_rows)

    def launches(
        self, labels: DeviceArray, previous: DeviceArray, progress: DeviceArray
    ) -> list[Launch]:
        kernel = Kernel.of(_FILE, "scatter_moves", *self._parameters, labels.dtype)
        scatter = partial(
            Launch, kernel, self._blocks, self._threads, shared_bytes=self._shared_bytes
        )
        rest = (self.grid_argument, self.totals, *self._sizes, progress)
        return [scatter(self._moves(labels, previous, batch), *rest) for batch in self._batches]
