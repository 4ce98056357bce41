"""What all accumulators share, and the one that launches `accumulate/table.cu`."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ..._core.arrays import DeviceArray
from ..._core.fixed_point import Grid
from ..._core.protocols import Fit
from ..._core.strategies import LOCK_TYPES, STRATEGIES
from ..rows.matrix import Matrix, bytes_as_read
from ..rows.sparse import SparseMatrix
from ..runtime.compiler import Kernel, current_card
from ..runtime.launch import (
    WARP_SIZE,
    Launch,
    Struct,
    as_labels,
    batches,
    ceil_div,
    even_size,
    filled,
    most_per_launch,
    part_of,
    round_up,
)
from ..runtime.transfer import to_current_gpu

THREADS = 256
_LARGEST_CHUNK, _BATCHED_SHARDS = 1536, 32
# A shard gets at least this many rows or this many values, which outweigh its fixed costs.
_FEWEST_ROWS, _FEWEST_VALUES = 512, 8192
# The chunks of all blocks stay in the L2 cache up to this size, which column order needs.
_CACHED_BYTES = 2**24
# Every shard queues for each global lock. With few clusters, fewer shards end sooner.
_ROWS_PER_TURN = 2**15
# A turn at a global lock, in the unit of `Card.terms_per_launch`, and the rows of a long run.
_TERMS_PER_TURN, _LONG_RUN = 2**20, 128
_BUCKETS = 1024
_MOST_FOLD_WARPS = 16
# What the driver keeps of each block's shared memory, and the least worth giving a table.
RESERVED_SHARED, _LEAST_TABLE_ROOM = 1024, 32 * 1024
# Blocks merge under global locks one after another. Copies of the table shorten that queue.
_MOST_COPIES, _COPIES_BYTES = 64, 8 * 2**20


class Accumulator(ABC):
    """Keeps one run's totals. If `is_batched`, other runs share its launches and fill the GPU."""

    totals: DeviceArray
    """The sums of the rows under their latest labels, as `Grid` lays them out."""

    def __init__(
        self, rows: Matrix, weights: DeviceArray | None, fit: Fit, grid: Grid, is_batched: bool
    ) -> None:
        self._rows, self._weights, self._grid = rows, weights, grid
        self.grid_argument = grid_argument(grid)
        self._set_up(fit, (fit.n_clusters, grid.n_words, rows.shape[1] + 1), is_batched)

    @abstractmethod
    def _set_up(self, fit: Fit, shape: tuple[int, int, int], is_batched: bool) -> None:
        """Allocate `totals` in this shape, and size the launches."""

    @abstractmethod
    def launches(
        self, labels: DeviceArray, previous: DeviceArray, progress: DeviceArray
    ) -> list[Launch]:
        """Prepare the launches that take `totals` from the `previous` labels to `labels`."""

    def _moves(self, labels: DeviceArray, previous: DeviceArray, batch: slice) -> Struct:
        rows, weights = self._rows[batch].argument, part_of(self._weights, batch)
        return Struct("SPSS", rows, weights, as_labels(labels, batch), as_labels(previous, batch))


class Division(NamedTuple):
    """The struct of that name in `accumulate/table.cu`."""

    n_clusters: int
    slice_clusters: int
    slice_features: int
    n_shards: int
    chunk_rows: int
    n_copies: int


def share_rows(
    n_rows: int, n_features: int, most_shards: int, most_rows: int = _LARGEST_CHUNK
) -> tuple[int, int]:
    """Return a number of shards, and a size of chunk of which they get about equally many."""
    fewest = max(8, min(_FEWEST_ROWS, _FEWEST_VALUES // n_features))
    n_shards = max(1, min(most_shards, n_rows // fewest))
    chunk_rows = even_size(ceil_div(n_rows, n_shards), most_rows)
    return n_shards, round_up(chunk_rows, WARP_SIZE if chunk_rows > _FEWEST_ROWS else 1)


def fold_threads(n_spares: int) -> int:
    return WARP_SIZE * min(_MOST_FOLD_WARPS, ceil_div(n_spares, 4))


def grid_argument(grid: Grid) -> Struct:
    return Struct("Pdd", to_current_gpu(grid.scales), grid.weight_scale, 2.0**grid.digit_bits)


class TableAccumulator(Accumulator):
    """Serves every strategy in which blocks add straight to a table."""

    def _set_up(self, fit: Fit, shape: tuple[int, int, int], is_batched: bool) -> None:
        rows, n_clusters, n_features = self._rows, fit.n_clusters, self._rows.shape[1]
        self._strategy = strategy = STRATEGIES[str(fit.lock_strategy)]
        lock = f"<{LOCK_TYPES[fit.lock_type]}>" if strategy.lock_per else ""
        self._parameters = (rows.element, self._grid.n_words, strategy.guard + lock)

        room = self._table_room()
        in_shared = strategy.table in ("shared", "private") or (
            strategy.table == "shared_if_it_fits"
            and n_clusters * self._cluster_bytes(n_features) <= room
        )
        self._kernel = self._kernel_for("Block" if in_shared else "Device")
        slice_clusters, slice_features = (
            self._slice(n_clusters, room) if in_shared else (n_clusters, n_features)
        )
        self._n_slices = ceil_div(n_clusters, slice_clusters) * ceil_div(n_features, slice_features)
        self._shared_bytes = slice_clusters * self._cluster_bytes(slice_features) * in_shared

        self._launch_rows = self._rows_per_launch(n_clusters, in_shared)
        self._batches = list(batches(len(rows), self._launch_rows))
        n_rows = self._batches[0].stop
        resident = self._kernel.resident_blocks(THREADS, self._shared_bytes)
        most_shards, most_rows = resident // self._n_slices, _LARGEST_CHUNK
        if strategy.lock_per and not in_shared:
            most_shards = min(most_shards, n_rows // min(4096, _ROWS_PER_TURN // n_clusters + 1))
        if is_batched:  # shards can then be long, and their tables few
            most_shards = min(most_shards, max(_BATCHED_SHARDS, n_rows // _LARGEST_CHUNK))
        if rows.is_by_column:
            cached_rows = _CACHED_BYTES // (resident * bytes_as_read(rows) // len(rows))
            most_rows = min(most_rows, max(32, cached_rows))
        n_shards, chunk_rows = share_rows(n_rows, rows.width, most_shards, most_rows)

        n_copies = 1
        if strategy.table == "private":
            n_copies = n_shards
        elif in_shared and strategy.lock_per:
            affordable = _COPIES_BYTES // (n_clusters * self._cluster_bytes(n_features))
            n_copies = max(1, min(_MOST_COPIES, n_shards, affordable))
        self._division = Division(
            n_clusters, slice_clusters, slice_features, n_shards, chunk_rows, n_copies
        )
        self._copies = filled((n_copies, *shape), np.int64)
        self.totals = self._copies[0]

        n_locks = self._locks_per_cluster(n_features)
        if n_clusters <= _BUCKETS * WARP_SIZE and n_locks:
            n_locks = max(n_locks, WARP_SIZE)  # a cache line each, so that polling stays apart
        locks = filled((n_copies, n_clusters, n_locks), np.uint32) if n_locks else None
        self._table = Struct("PPii", self._copies, locks, n_features + 1, n_locks)

    def _kernel_for(self, scope: str) -> Kernel:
        return Kernel.of("accumulate/table.cu", "accumulate", *self._parameters, f"Scope::{scope}")

    def _locks_per_cluster(self, n_features: int) -> int:
        return {None: 0, "cluster": 1, "column": n_features + 1}[self._strategy.lock_per]

    def _cluster_bytes(self, n_features: int) -> int:
        return 8 * self._grid.n_words * (n_features + 1) + 4 * self._locks_per_cluster(n_features)

    def _table_room(self) -> int:
        """Return the shared memory left for a table, with two blocks resident where they fit."""
        if self._strategy.table == "global":
            return 0
        card, taken = current_card(), self._kernel_for("Block").load().shared_size_bytes
        beside_another: int = card.shared_per_multiprocessor // 2 - RESERVED_SHARED - taken
        alone: int = card.shared_per_block - taken
        return beside_another if beside_another >= _LEAST_TABLE_ROOM else alone

    def _slice(self, n_clusters: int, room: int) -> tuple[int, int]:
        """Return the clusters and features of the fewest even slices that fit in `room`."""
        n_features = self._rows.shape[1]
        slice_features, across = n_features, 1
        while self._cluster_bytes(slice_features) > room:
            across += 1
            slice_features = round_up(ceil_div(n_features, across), 4)
        fitting = room // self._cluster_bytes(slice_features)
        return even_size(n_clusters, fitting), slice_features

    def _rows_per_launch(self, n_clusters: int, in_shared: bool) -> int:
        """Bound the longest queue for one global lock, so that a launch ends soon."""
        if in_shared or not self._strategy.lock_per:
            return 2**30
        if isinstance(rows := self._rows, SparseMatrix):  # a turn per row and per warp of values
            turns = most_per_launch(_TERMS_PER_TURN)
            return max(1, min(turns, rows.most_holding(turns * WARP_SIZE)))
        # Clusters that share a bucket can make runs of one row, each taking the lock.
        terms_per_turn = _TERMS_PER_TURN * ceil_div(rows.width, 128)
        return most_per_launch(terms_per_turn // (_LONG_RUN if n_clusters <= _BUCKETS else 1))

    def launches(
        self, labels: DeviceArray, previous: DeviceArray, progress: DeviceArray
    ) -> list[Launch]:
        division, kernel, launches = self._division, self._kernel, []
        blocks, shared = division.n_shards * self._n_slices, self._shared_bytes
        tables = (self._table, Struct("i" * len(division), *division))
        shared_locks = self._locks_per_cluster(division.slice_features)
        for batch in self._batches:
            moves = self._moves(labels, previous, batch)
            arguments = (moves, self.grid_argument, *tables, shared_locks, progress)
            most = current_card().terms_per_launch * (batch.stop - batch.start) // self._launch_rows
            launches.append(
                Launch(kernel, blocks, THREADS, *arguments, shared_bytes=shared, most_terms=most)
            )
        if (n_copies := division.n_copies) > 1:
            fold, n_cells = Kernel.of("accumulate/fold.cu", "fold_copies"), self.totals.size
            size = (ceil_div(n_cells, WARP_SIZE), fold_threads(n_copies))
            launches.append(Launch(fold, *size, self._copies, n_cells, n_copies, progress))
        return launches
