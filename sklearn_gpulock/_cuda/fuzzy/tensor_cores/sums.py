"""Launches the kernels for fuzzy sums on the tensor cores."""

from collections.abc import Iterator
from typing import cast

import cupy
import numpy as np

from ...._core.arrays import DeviceArray
from ...distances.split.points import TILE_POINTS, SplitPoints, product_kernel, tile_launch
from ...rows.matrix import DenseMatrix, is_narrow
from ...runtime.compiler import Kernel, current_card
from ...runtime.launch import WARP_SIZE, Launch, Struct, batches, ceil_div, even_size, round_up
from ..base import NORMALIZERS, FuzzySums
from ..precision import Precision
from .split import SplitRows, as_split_scaling, recheck_ratio, splits_exactly

TILE_ROWS = 32
# A shard sums at most this many tiles in float32 before they join a float64 mean.
_MOST_TILES = 256
# A split copy may be this much larger than narrow rows. Beyond that, each iteration splits them
# anew, a batch of as many bytes at a time.
_SPLIT_BYTES = 2**28
_ESTIMATES, _SUMS = "fuzzy/tensor_cores/estimates.cu", "fuzzy/tensor_cores/sums.cu"


class _SplitSums(FuzzySums):
    @staticmethod
    def reads_float32(precision: Precision) -> bool:
        return True

    @property
    def _n_steps(self) -> int:
        return ceil_div(self._rows.shape[1], 16)

    def _recheck_ratio(self) -> np.float32:
        return np.float32(recheck_ratio(self._m))

    def _split_into_batches(self, most_rows: int) -> list[slice]:
        rows = cast(DenseMatrix, self._rows)
        are_exact = splits_exactly(rows, self._precision)
        row_bytes = SplitPoints.point_bytes(rows.width, are_exact)
        self._keeps_copy = (
            not is_narrow(rows) or len(rows) * row_bytes <= rows.array.nbytes + _SPLIT_BYTES
        )
        if self._keeps_copy:
            copy = SplitRows.of(rows, self._precision)
            self._split_rows: SplitPoints = copy
            self._scaling = copy.scaling
            return list(batches(len(rows), most_rows, TILE_POINTS))
        parts = list(batches(len(rows), min(most_rows, _SPLIT_BYTES // row_bytes), TILE_POINTS))
        self._split_rows = SplitPoints(parts[0].stop, rows.shape[1], are_exact)
        self._scaling = as_split_scaling(self._precision)
        return parts

    def _split_start(self, batch: slice) -> int:
        """Return where a batch lies among the split rows."""
        return int(batch.start) if self._keeps_copy else 0

    def _prepare(self, batch: slice, centers: Struct, progress: DeviceArray) -> Iterator[Launch]:
        if not self._keeps_copy:
            rows = self._rows[batch]
            yield self._split_rows.split_launch(
                rows.element, rows.argument, self._scaling, False, progress
            )


class FusedSums(_SplitSums):
    """By `fuzzy_sums_fused` in `fuzzy/tensor_cores/sums.cu`."""

    _FEWEST_TILES = 4

    def _set_up(self) -> tuple[int, int, list[slice]]:
        n_rows, steps = len(self._rows), self._n_steps
        self._kernel = Kernel.of(
            _SUMS, "fuzzy_sums_fused", self._rows.element, self._fuzzifier, steps
        )
        self._threads = round_up(self._n_clusters, WARP_SIZE)
        n_shards = self._blocks = min(
            self._kernel.resident_blocks(self._threads),
            ceil_div(n_rows, TILE_ROWS * self._FEWEST_TILES),
        )
        most_rows = n_shards * TILE_ROWS * _MOST_TILES
        return n_shards, 1, self._split_into_batches(most_rows)

    def _arguments(self, batch: slice, centers: Struct) -> tuple[object, ...]:
        rows, split = (
            self._rows[batch].argument,
            self._split_rows.argument(self._split_start(batch)),
        )
        weights = self._row_weights(batch)
        return rows, split, weights, centers, self._scaling, self._fuzziness, self._recheck_ratio()


class StoredSums(_SplitSums):
    """By `estimates.cu`, `normalizers.cu` and `fuzzy_sums_stored`, a batch of rows at a time."""

    # The most whose sums fit in the registers.
    _WARP_STEPS, _WARPGROUP_STEPS = 4, 8
    _table_fuzzifier: str | None = None
    """What reads the stored table in the end, if that no longer holds squared distances."""
    _log2_units: DeviceArray | None = None

    def _set_up(self) -> tuple[int, int, list[slice]]:
        n_rows, n_features = self._rows.shape
        self._split_centers = SplitPoints(self._n_clusters, n_features)
        n_steps, fuzzifier = self._n_steps, self._fuzzifier
        stride = round_up(self._n_clusters, WARP_SIZE)
        self._threads = min(stride, 128)
        by_warpgroup = current_card().has_warpgroups
        self._estimate = product_kernel(_ESTIMATES, by_warpgroup, "estimate_distances", fuzzifier)

        # A warpgroup is four warps, and its product is four steps wide.
        by_warpgroup = by_warpgroup and self._threads == 128
        steps = even_size(n_steps, self._WARPGROUP_STEPS if by_warpgroup else self._WARP_STEPS)
        steps = round_up(steps, 4 if by_warpgroup else 1)
        n_slices = ceil_div(n_steps, steps)
        self._kernel = product_kernel(
            _SUMS, by_warpgroup, "fuzzy_sums_stored", self._table_fuzzifier or fuzzifier, steps
        )
        blocks_per_shard = n_slices * ceil_div(stride, self._threads)
        most_rows = min(n_rows, self._most_stored_rows(4 * stride + 32))
        resident = self._kernel.resident_blocks(self._threads)
        n_shards = self._stored_shards(most_rows, blocks_per_shard, resident)
        self._blocks = (blocks_per_shard, n_shards)
        most_rows = min(most_rows, n_shards * TILE_ROWS * _MOST_TILES)
        parts = self._split_into_batches(most_rows)
        self._squared = cupy.empty((round_up(parts[0].stop, TILE_POINTS), stride), np.float32)
        n_tiles = ceil_div(stride, TILE_POINTS)
        normalizers = cupy.empty((len(self._squared), n_tiles, 4), np.float32)
        self._estimates = Struct("PPi", self._squared, normalizers, stride)
        self._factors = cupy.empty((len(self._squared), 2), np.float32)
        return n_shards, n_slices, parts

    def _prepare(self, batch: slice, centers: Struct, progress: DeviceArray) -> Iterator[Launch]:
        yield from super()._prepare(batch, centers, progress)
        if batch.start == 0:
            yield self._split_centers.split_launch("float", centers, self._scaling, True, progress)
        n_rows, stride = batch.stop - batch.start, self._squared.shape[1]
        points = (
            self._split_rows.argument(self._split_start(batch)),
            self._split_centers.argument(),
        )
        arguments = (*points, self._fuzziness, self._estimates, progress)
        yield tile_launch(self._estimate, n_rows, stride, *arguments)

        kernel = Kernel.of(NORMALIZERS, "reduce_normalizers", self._rows.element, self._fuzzifier)
        estimated = (self._recheck_ratio(), self._estimates, self._factors, progress)
        size = (ceil_div(n_rows, TILE_ROWS), 8 * TILE_ROWS)
        yield Launch(kernel, *size, *self._recheck_inputs(batch, centers), *estimated)

    def _recheck_inputs(self, batch: slice, centers: Struct) -> tuple[object, ...]:
        exact = (self._rows[batch].argument, self._row_weights(batch), centers, self._scale)
        return *exact, self._fuzziness, self._split_rows.squared_norms[self._split_start(batch) :]

    def _arguments(self, batch: slice, centers: Struct) -> tuple[object, ...]:
        n_tiles, stride = ceil_div(batch.stop - batch.start, TILE_ROWS), self._squared.shape[1]
        rows = self._split_rows.argument(self._split_start(batch))
        weights = (self._squared, stride, self._factors, self._log2_units)
        return rows, n_tiles, *weights, self._scaling, self._fuzziness
