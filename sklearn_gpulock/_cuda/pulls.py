"""Sums each shard's pull on each fuzzy centre, by kernels that suit the shape and the values."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import cupy
import numpy as np

from .._engine.protocols import DeviceArray
from .arithmetic import Arithmetic
from .compiler import Kernel, current_card
from .distances import distance_launch
from .launch import (
    WARP_SIZE,
    Launch,
    Struct,
    as_frame,
    as_rows,
    batches,
    ceil_div,
    power_of_two_from,
    round_up,
)

# A shard is summed in float32 for at most this many steps before it joins a float64 mean.
_MOST_NARROW_STEPS, _MOST_TILES = 1024, 256
_TILE_ROWS = 32
# Split rows and stored distances are padded and batched in multiples of this.
_LINE_MULTIPLE = 128
# Stored distances and tile totals may each take so many bytes and a share of the size of X.
_STORED_BYTES, _STORED_SHARE = 2**27, 0.2
_TILE_TOTALS_BYTES, _TILE_TOTALS_SHARE = 2**26, 0.1
# Rows x features x centres in one launch. It keeps a launch short enough for Ctrl-C.
_FLOAT64_WORK = 2**36
# A split product's error in a squared distance, over the error that a membership can bear.
_DOUBT = 0.01
_MULTIPLIERS = {False: "Multiplier::Warp", True: "Multiplier::Warpgroup"}


class Pulls(ABC):
    """Fills the tile totals of `kernels/tile_totals.cuh`."""

    def __init__(
        self,
        rows: DeviceArray,
        weights: DeviceArray | None,
        n_clusters: int,
        m: float,
        arithmetic: Arithmetic,
    ) -> None:
        self._rows, self._weights, self._n_clusters = rows, weights, n_clusters
        self._arithmetic = arithmetic
        self._m, self._scale = m, arithmetic.frame.scale
        self._fuzzifier = "Square" if m == 2 else "Power"
        self.n_shards, n_slices, self._batches = self._set_up()
        self.means = cupy.empty((n_clusters * self.n_shards, rows.shape[1]))
        self._log2_weights = cupy.empty((n_slices, len(self.means)))

    @abstractmethod
    def _set_up(self) -> tuple[int, int, list[slice]]:
        """Return the number of shards, the number of slices of features, and the batches."""

    @abstractmethod
    def _batch_launches(
        self, batch: slice, centers: Struct, progress: DeviceArray
    ) -> Iterator[Launch]: ...

    def launches(self, centers: DeviceArray, progress: DeviceArray) -> list[Launch]:
        described = as_rows(centers)
        return [
            launch
            for batch in self._batches
            for launch in self._batch_launches(batch, described, progress)
        ]

    def tiles(self, is_first: bool = False) -> Struct:
        sizes = (self._n_clusters, self.n_shards, self._rows.shape[1])
        return Struct("PPiiii", self.means, self._log2_weights, *sizes, is_first)

    def _row_weights(self, batch: slice) -> Struct:
        weights = None if self._weights is None else self._weights[batch]
        return Struct("Pd", weights, self._arithmetic.weight_scale)

    def _most_stored_rows(self, row_bytes: int) -> int:
        return int(_STORED_BYTES + _STORED_SHARE * self._rows.nbytes) // row_bytes

    def _stored_shards(self, batch_rows: int, blocks_per_shard: int, resident: int) -> int:
        """Return the fewest shards whose blocks fill their last wave on the GPU about as well."""
        room = int(_TILE_TOTALS_BYTES + _TILE_TOTALS_SHARE * self._rows.nbytes)
        affordable = room // (8 * self._n_clusters * self._rows.shape[1])
        most = max(1, min(affordable, batch_rows // (4 * _TILE_ROWS), resident))
        counts = np.arange(1, most + 1)
        durations = -(-counts * blocks_per_shard // resident) / counts
        return int(counts[np.argmax(durations <= 1.05 * durations.min())])


class NarrowPulls(Pulls):
    """By `kernels/pull_narrow.cu`."""

    _THREADS = 128
    # So many steps for a shard outweigh the cost of its tile totals.
    _FEWEST_STEPS = 16

    @staticmethod
    def shape(n_features: int, in_float32: bool) -> tuple[int, int]:
        """Return the padded features and the clusters that a lane has registers for."""
        features = n_features if n_features <= 4 else round_up(n_features, 4)
        return features, (32 if in_float32 else 16) // max(features, 4)

    def _set_up(self) -> tuple[int, int, list[slice]]:
        n_rows, n_features = self._rows.shape
        in_float32 = self._arithmetic.allows_float32
        features, own = self.shape(n_features, in_float32)
        real = np.dtype(np.float32 if in_float32 else np.float64)
        self._real_scale = np.float32(self._scale) if in_float32 else self._scale
        team_size = power_of_two_from(ceil_div(self._n_clusters, own))
        shape = (features, own, team_size, self._weights is not None)
        self._kernel = Kernel.of(
            "pull_narrow.cu", "pull_narrow", self._rows.dtype, real, self._fuzzifier, *shape
        )
        teams, warps = WARP_SIZE // team_size, self._THREADS // WARP_SIZE
        self._blocks = min(
            self._kernel.resident_blocks(self._THREADS),
            ceil_div(n_rows, warps * teams * self._FEWEST_STEPS),
        )
        n_shards = self._blocks * warps
        return n_shards, 1, list(batches(n_rows, n_shards * teams * _MOST_NARROW_STEPS))

    def _batch_launches(
        self, batch: slice, centers: Struct, progress: DeviceArray
    ) -> Iterator[Launch]:
        yield Launch(
            self._kernel,
            self._blocks,
            self._THREADS,
            as_rows(self._rows[batch]),
            self._row_weights(batch),
            centers,
            self._real_scale,
            self._m,
            self.tiles(batch.start == 0),
            progress,
        )


class SplitLines:
    """Rows or centres as the fp16 pairs of `kernels/split.cuh`."""

    def __init__(self, n_lines: int, n_features: int) -> None:
        self.n_steps = ceil_div(n_features, 16)
        padded = round_up(n_lines, _LINE_MULTIPLE)
        self._halves = cupy.empty((padded, 32 * self.n_steps), np.float16)
        self.squared_norms = cupy.empty(padded, np.float32)

    def argument(self, first: int = 0) -> Struct:
        return Struct("PPi", self._halves[first:], self.squared_norms[first:], self.n_steps)

    def filling(
        self, lines: Struct, frame: Struct, are_centers: bool, progress: DeviceArray | None
    ) -> Launch:
        kernel, blocks = Kernel.of("split.cu", "split_lines"), len(self._halves) // 64
        return Launch(kernel, blocks, 128, lines, frame, are_centers, self.argument(), progress)


class _SplitPulls(Pulls):
    def _split_the_rows(self) -> None:
        self._frame = as_frame(self._arithmetic.frame)
        self._doubt = np.float32(_DOUBT * max(1, 1 / (self._m - 1)))
        self._split_rows = SplitLines(*self._rows.shape)
        self._split_rows.filling(as_rows(self._rows), self._frame, False, None)()


class FusedPulls(_SplitPulls):
    """By `pull_fused` in `kernels/pull_split.cu`."""

    MOST_FEATURES, MOST_CLUSTERS = 64, 256
    _FEWEST_TILES = 4

    def _set_up(self) -> tuple[int, int, list[slice]]:
        self._split_the_rows()
        n_rows, steps = len(self._rows), self._split_rows.n_steps
        self._kernel = Kernel.of("pull_split.cu", "pull_fused", self._fuzzifier, steps)
        self._threads = round_up(self._n_clusters, WARP_SIZE)
        n_shards = min(
            self._kernel.resident_blocks(self._threads),
            ceil_div(n_rows, _TILE_ROWS * self._FEWEST_TILES),
        )
        most_rows = n_shards * _TILE_ROWS * _MOST_TILES
        return n_shards, 1, list(batches(n_rows, most_rows, _LINE_MULTIPLE))

    def _batch_launches(
        self, batch: slice, centers: Struct, progress: DeviceArray
    ) -> Iterator[Launch]:
        yield Launch(
            self._kernel,
            self.n_shards,
            self._threads,
            as_rows(self._rows[batch]),
            self._split_rows.argument(batch.start),
            self._row_weights(batch),
            centers,
            self._frame,
            self._m,
            self._doubt,
            self.tiles(batch.start == 0),
            progress,
        )


class StoredPulls(_SplitPulls):
    """By `kernels/split.cu`, `kernels/tally.cu` and `pull_stored`, a batch of rows at a time."""

    _MOST_STEPS = 8
    _ESTIMATE_SHARED = 2**16

    def _set_up(self) -> tuple[int, int, list[slice]]:
        self._split_the_rows()
        n_rows, n_features = self._rows.shape
        self._split_centers = SplitLines(self._n_clusters, n_features)
        n_steps = self._split_rows.n_steps
        stride = round_up(self._n_clusters, WARP_SIZE)
        self._threads = min(stride, 128)
        by_warpgroup = current_card().has_warpgroups
        self._estimate = Kernel.of(
            "split.cu", "estimate_distances", self._fuzzifier, _MULTIPLIERS[by_warpgroup]
        )

        # A warpgroup is four warps, and its product is four steps wide.
        by_warpgroup = by_warpgroup and self._threads == 128
        steps = ceil_div(n_steps, ceil_div(n_steps, self._MOST_STEPS))
        steps = round_up(steps, 4 if by_warpgroup else 1)
        n_slices = ceil_div(n_steps, steps)
        self._kernel = Kernel.of(
            "pull_split.cu", "pull_stored", self._fuzzifier, steps, _MULTIPLIERS[by_warpgroup]
        )
        self._blocks_per_shard = n_slices * ceil_div(stride, self._threads)
        most_rows = min(n_rows, self._most_stored_rows(4 * stride + 32))
        resident = self._kernel.resident_blocks(self._threads)
        n_shards = self._stored_shards(most_rows, self._blocks_per_shard, resident)
        most_rows = min(most_rows, n_shards * _TILE_ROWS * _MOST_TILES)
        parts = list(batches(n_rows, most_rows, _LINE_MULTIPLE))
        self._squared = cupy.empty((round_up(parts[0].stop, _LINE_MULTIPLE), stride), np.float32)
        tallies = cupy.empty((len(self._squared), ceil_div(stride, _LINE_MULTIPLE), 4), np.float32)
        self._estimates = Struct("PPi", self._squared, tallies, stride)
        self._factors = cupy.empty((len(self._squared), 2), np.float32)
        return n_shards, n_slices, parts

    def _batch_launches(
        self, batch: slice, centers: Struct, progress: DeviceArray
    ) -> Iterator[Launch]:
        if batch.start == 0:
            yield self._split_centers.filling(centers, self._frame, True, progress)
        n_rows, stride = batch.stop - batch.start, self._squared.shape[1]
        rows, n_tiles = self._split_rows.argument(batch.start), ceil_div(n_rows, _TILE_ROWS)
        yield Launch(
            self._estimate,
            ceil_div(n_rows, _LINE_MULTIPLE) * ceil_div(stride, _LINE_MULTIPLE),
            128,
            rows,
            self._split_centers.argument(),
            self._m,
            self._estimates,
            progress,
            shared_bytes=self._ESTIMATE_SHARED,
        )
        yield Launch(
            Kernel.of("tally.cu", "tally_estimates", self._fuzzifier),
            n_tiles,
            8 * _TILE_ROWS,
            as_rows(self._rows[batch]),
            self._row_weights(batch),
            centers,
            self._scale,
            self._m,
            self._split_rows.squared_norms[batch],
            self._doubt,
            self._estimates,
            self._factors,
            progress,
        )
        yield Launch(
            self._kernel,
            (self._blocks_per_shard, self.n_shards),
            self._threads,
            rows,
            n_tiles,
            self._squared,
            stride,
            self._factors,
            self._frame,
            self._m,
            self.tiles(batch.start == 0),
            progress,
        )


class Float64Pulls(Pulls):
    """By direct differences and `kernels/pull_float64.cu`, a batch of rows at a time."""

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
            _FLOAT64_WORK // (n_features * self._n_clusters),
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


def choose_pulls(n_features: int, n_clusters: int, arithmetic: Arithmetic) -> type[Pulls]:
    # Below 7 features, rows padded to a tensor-core step would take several times the size of X.
    can_split = arithmetic.allows_fp16_pairs and n_features >= 7
    _, own = NarrowPulls.shape(n_features, arithmetic.allows_float32)
    fits_narrow = arithmetic.starts_near and n_clusters <= own * WARP_SIZE
    if fits_narrow and not (can_split and n_features > 8):
        return NarrowPulls
    if not can_split:
        return Float64Pulls
    fits_fused = n_features <= FusedPulls.MOST_FEATURES and n_clusters <= FusedPulls.MOST_CLUSTERS
    return FusedPulls if fits_fused else StoredPulls
