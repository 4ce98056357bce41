"""Labels only the rows whose nearest centre may have changed, by `prune.cu` and the screen."""

import cupy
import numpy as np

from ...._core.arrays import DeviceArray
from ...rows.matrix import as_rows
from ...runtime.compiler import Kernel, template
from ...runtime.launch import Launch, Struct, as_labels, ceil_div, filled, part_of
from ..screen.labelling import Recheck, ScreenAssigner, mask_type
from ..screen.screen import PackedCenters, Screen
from ..screen.sources import PackedRows

_FILE, _THREADS, _RANKING_THREADS = "assign/pruning/prune.cu", 256, 1024
_BLOCK_CENTERS, _BLOCK_ROWS = 8, 8 * _THREADS


class PrunedAssigner:
    """Keeps each row's distance bounds from sweep to sweep, in the scratch space of `full`.

    An `index` names which of two buffers is current. The other must be that of the last sweep.
    """

    def __init__(self, full: ScreenAssigner, centers: list[DeviceArray], n_movers: int) -> None:
        assert isinstance(full.source, PackedRows)
        self._full, self._source, self._centers = full, full.source, centers
        rows, n_clusters, batch_rows = full.source.rows, len(centers[0]), full.batches[0].stop
        masks = mask_type(full.shape, n_clusters)
        outcome, shared_bytes = template("Labelling", masks[0], True), full.centers.shared_bytes
        self._screen = Screen("ListedRows", outcome, full.shape.with_bounds(), shared_bytes)
        self._recheck = Recheck(rows, self._screen, masks, batch_rows, full.recheck.room)

        self._bounds = cupy.empty((len(rows), 2), np.float32)
        self._list = cupy.empty((batch_rows, 2), np.int32)
        self._lengths = cupy.empty(len(full.batches), np.int32)
        self._moves, self._largest = cupy.empty(n_clusters, np.float32), filled(2, np.uint32)
        self._counts = cupy.empty(2, np.uint64)
        self._n_movers, self._movers = n_movers, None
        self._nearest_movers = (None, None)
        if n_movers:
            self._movers = cupy.empty(n_movers, np.int32)
            self._mover_copies = cupy.empty((n_movers, rows.shape[1]), rows.dtype)
            self._packed_movers = PackedCenters(full.source, full.shape, n_movers)
            self._nearest_movers = cupy.empty(batch_rows, np.int32), cupy.empty(batch_rows)

    def reset(self) -> None:
        """Forget the counts and the bounds, so that the next sweep screens every row."""
        for each in (self._counts, self._bounds):
            each.data.memset_async(0, each.nbytes)

    def counts(self) -> list[int]:
        """Return how many sweeps have been made, and how many rows those screened."""
        counts: list[int] = self._counts.get().tolist()
        return counts

    def launches(
        self, index: int, labels: DeviceArray, previous: DeviceArray, progress: DeviceArray
    ) -> list[Launch]:
        source, centers, screen = self._source, self._centers[index], self._screen
        moves = Struct("PPPi", self._moves, self._largest[index:], self._movers, self._n_movers)
        pack, packed = self._full.centers.pack(centers, progress)
        launches = [pack, self._measure_moves(index, moves, progress)]
        if self._n_movers:
            pack, packed_movers = self._packed_movers.pack(self._mover_copies, progress)
            launches += [*self._gather_movers(centers, moves, progress), pack]

        list_unsettled = Kernel.of(_FILE, "list_unsettled", labels.dtype)
        places, mover_bounds = self._nearest_movers
        for number, batch in enumerate(self._full.batches):
            rows, halves, lists = source.rows[batch], source.argument(batch), self._recheck.lists
            if self._n_movers:  # their bounds hold without a recheck
                every_row = Struct("SPP", halves, None, None)
                outcome = Struct("SSPi", as_labels(places, slice(0, 0)), lists, mover_bounds, True)
                launches += [screen.launch(every_row, rows.shape, packed_movers, outcome, progress)]

            bounds, listed = part_of(self._bounds, batch), (self._list, self._lengths[number:])
            both = (len(rows), part_of(previous, batch), part_of(labels, batch))
            known = (moves, Struct("PP", places, mover_bounds), bounds, source.norms[batch])
            arguments = (*both, *known, *listed, self._counts, progress)
            own = as_labels(labels, batch)
            outcome = Struct("SSPi", own, lists, bounds, False)
            launches += [
                Launch(list_unsettled, ceil_div(len(rows), _BLOCK_ROWS), _THREADS, *arguments),
                screen.launch(
                    Struct("SPP", halves, *listed), rows.shape, packed, outcome, progress
                ),
                *self._recheck.launches(rows, centers, self._full.centers, own, progress),
            ]
        return launches

    def _measure_moves(self, index: int, moves: Struct, progress: DeviceArray) -> Launch:
        centers, earlier = self._centers[index], self._centers[1 - index]
        kernel = Kernel.of(_FILE, "measure_moves", centers.dtype)
        inputs = (as_rows(centers), as_rows(earlier), self._source.scale, moves)
        cleared = (self._largest[1 - index :], self._lengths, len(self._lengths))
        blocks = ceil_div(len(centers), _BLOCK_CENTERS)
        return Launch(kernel, blocks, _THREADS, *inputs, *cleared, self._counts, progress)

    def _gather_movers(
        self, centers: DeviceArray, moves: Struct, progress: DeviceArray
    ) -> list[Launch]:
        choose = Kernel.of(_FILE, "choose_movers")
        copy = Kernel.of(_FILE, "copy_movers", centers.dtype)
        copied = (as_rows(centers), self._movers, self._mover_copies, progress)
        return [
            Launch(choose, 1, _RANKING_THREADS, moves, len(centers), progress),
            Launch(copy, self._n_movers, _THREADS, *copied),
        ]
