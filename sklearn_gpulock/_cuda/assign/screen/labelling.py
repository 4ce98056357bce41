"""Labels rows of many features: the screen with `labelling.cuh`, and then `recheck.cu`."""

from collections.abc import Iterator
from itertools import product

import cupy
import numpy as np

from ...._core.arrays import DeviceArray
from ...rows.matrix import Matrix, as_rows, bytes_as_read, is_plain_bytes
from ...runtime.compiler import Kernel, template
from ...runtime.launch import (
    WARP_SIZE,
    Launch,
    Struct,
    as_labels,
    batches,
    candidate_batches,
    ceil_div,
    most_per_launch,
)
from .screen import SCREEN_WORK, PackedCenters, Screen
from .shape import ScreenShape
from .sources import Source

_FILE = "assign/screen/recheck.cu"
_RECHECK_WARPS, _RECHECK_THREADS = 4, 4 * WARP_SIZE
# Any row may be ambiguous, so the room for the lists bounds the rows in a launch.
_LISTS_BYTES = 160 * 2**20
# The centres that the 32 bits of a mask's `stripes` tell apart.
_UNFOLDED_CENTERS = 4096


def mask_type(shape: ScreenShape, n_clusters: int) -> tuple[str, int]:
    """Return the struct of `recheck_lists.cuh` that notes a row's candidates, and its size."""
    if shape.has_one_tile:
        return "ShortRowMasks", 32
    return "RowMasks" if n_clusters <= _UNFOLDED_CENTERS else "LongRowMasks", 64


class Recheck:
    """The lists in which a screen of up to `n_rows` leaves its ambiguous rows, and their kernel.

    They take the `room` of other lists if that is large enough.
    """

    def __init__(
        self, rows: Matrix, screen: Screen, masks: tuple[str, int], n_rows: int, room: DeviceArray
    ) -> None:
        shape, blocks, self._screen = screen.shape, screen.blocks(n_rows), screen
        n_lists = blocks * shape.warps
        capacity = self._longest_list(n_rows)
        if room is None or room.nbytes < n_lists * capacity * masks[1]:
            # A round to spare suits a screen of another shape as well.
            room = cupy.empty((n_lists * (capacity + shape.warp_rows), masks[1]), np.uint8)
        self.room, self.lists = room, Struct("PPi", room, cupy.empty(n_lists, np.int32), capacity)

        # A lane reads four features at a time, and a team at most a cache line.
        n_features, is_by_column = rows.shape[1], rows.is_by_column
        team = 2 if n_features <= 16 else 4 if n_features <= 64 or is_by_column else 8
        # A pass over a long row is worth sharing. In column order each goes all the way to memory.
        at_once = 4 if n_features > 64 or is_by_column else 1
        if n_features <= 8 and not is_by_column:
            team, at_once = 1, 2
        self._team, self._parameters = team, (rows.element, team, at_once, masks[0])
        # With more waves, each covers a narrower band of rows, whose columns then share pages.
        self._waves = 6 if is_by_column else 3

    def _longest_list(self, n_rows: int) -> int:
        shape = self._screen.shape
        return ceil_div(n_rows, self._screen.blocks(n_rows) * shape.block_rows) * shape.warp_rows

    def launches(
        self,
        rows: Matrix,
        centers: DeviceArray,
        packed: PackedCenters,
        labels: Struct,
        stop: DeviceArray,
    ) -> Iterator[Launch]:
        """Each takes as many entries as would be quick even if they held every centre."""
        n_lists = self._screen.blocks(len(rows)) * self._screen.shape.warps
        exact = as_rows(centers)
        rounded = exact if packed.rounded is None else as_rows(packed.rounded)  # or else not read
        inputs = (rows.argument, exact, rounded, packed.source.scale, self.lists)
        steps = rows.width + self._team  # to measure a candidate, and to pass those of other lanes
        candidates = candidate_batches(len(centers), steps, self._team)
        kernel = Kernel.of(_FILE, "recheck", *self._parameters, len(candidates) > 1)
        most_warps = self._waves * kernel.resident_blocks(_RECHECK_THREADS) * _RECHECK_WARPS
        terms, n_entries = candidates[0].stop * steps, n_lists * self._longest_list(len(rows))
        for part, taken in product(batches(n_entries, most_per_launch(terms)), candidates):
            count = part.stop - part.start
            warps = min(most_warps, ceil_div(count * self._team, WARP_SIZE))
            size = ((n_lists // _RECHECK_WARPS, ceil_div(warps, n_lists)), _RECHECK_THREADS)
            ranges = (part.start, part.stop, Struct("ii", taken.start, taken.stop))
            yield Launch(kernel, *size, *inputs, *ranges, labels, stop, most_terms=count * terms)


class ScreenAssigner:
    """Implements `Assigner`."""

    def __init__(self, source: Source, shape: ScreenShape, n_clusters: int) -> None:
        self.source, self.shape, rows = source, shape, source.rows
        masks, rounded = mask_type(shape, n_clusters), None
        if is_plain_bytes(rows) and rows.dtype == np.float64:  # for the recheck
            rounded = cupy.empty((n_clusters, rows.width), np.float32)
        self.centers = PackedCenters(source, shape, n_clusters, rounded)
        outcome = template("Labelling", masks[0], False)
        self._screen = Screen(source.struct, outcome, shape, self.centers.shared_bytes)
        # What the fp16 copy leaves of three quarters of the size of X may go to the lists too.
        spare = max(0, 3 * bytes_as_read(rows) // 4 - source.nbytes)
        by_work = SCREEN_WORK // (rows.shape[1] * n_clusters)
        most_rows = min((_LISTS_BYTES + spare) // masks[1], by_work, 2**30)
        self.batches = list(batches(len(rows), most_rows, shape.block_rows))
        self.recheck = Recheck(rows, self._screen, masks, self.batches[0].stop, None)

    def launches(
        self,
        centers: DeviceArray,
        labels: DeviceArray,
        progress: DeviceArray | None,
        center_scale: float = 1.0,
    ) -> list[Launch]:
        pack, packed = self.centers.pack(centers, progress, center_scale)
        source, launches = self.source, [pack]
        # With values that are not finite, the recheck would try every centre for every row.
        stop = progress if source.bad_input is None else source.bad_input
        for batch in self.batches:
            rows, own = source.rows[batch], as_labels(labels, batch)
            outcome = Struct("SSPi", own, self.recheck.lists, None, False)
            launches += [
                self._screen.launch(source.argument(batch), rows.shape, packed, outcome, progress),
                *self.recheck.launches(rows, centers, self.centers, own, stop),
            ]
        return launches
