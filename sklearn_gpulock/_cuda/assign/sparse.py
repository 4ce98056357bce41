"""Labels CSR rows, by `assign/sparse.cu`."""

from collections.abc import Iterator

import cupy
import numpy as np

from ..._core.arrays import DeviceArray
from ..rows.sparse import ROWS_PER_BLOCK, THREADS, SparseMatrix
from ..runtime.compiler import Kernel
from ..runtime.launch import (
    WARP_SIZE,
    Launch,
    Struct,
    as_labels,
    batches,
    ceil_div,
    most_per_launch,
    round_up,
)

_FILE = "assign/sparse.cu"
# Any row may be ambiguous, so the room for the list bounds the rows in a launch.
_MOST_LISTED = 2**23
# Rows differ in their ties, so several waves of blocks share them out better than one.
_WAVES = 3


class SparseAssigner:
    """Implements `Assigner`."""

    def __init__(self, rows: SparseMatrix) -> None:
        self._rows, capacity = rows, min(len(rows), _MOST_LISTED)
        listed = (cupy.empty(1, np.int32), cupy.empty(capacity, np.int32), cupy.empty(capacity))
        self._ambiguous = Struct("PPP", *listed)

    def launches(
        self, centers: DeviceArray, labels: DeviceArray, progress: DeviceArray | None
    ) -> list[Launch]:
        indexed, launches = self._rows.centers_argument(centers, progress)
        clear = Launch(Kernel.of(_FILE, "clear_ambiguous_rows"), 1, WARP_SIZE, self._ambiguous)
        kernel = Kernel.of(_FILE, "assign_sparse", self._rows.dtype)
        most_rows = min(self._rows.most_expanded(len(centers)), _MOST_LISTED)
        for batch in batches(len(self._rows), most_rows):
            rows, own = self._rows[batch], as_labels(labels, batch)
            inputs = (rows.argument, indexed, self._ambiguous)
            size = (ceil_div(len(rows), ROWS_PER_BLOCK), THREADS)
            most = rows.expansion_terms(len(centers))
            screen = Launch(kernel, *size, *inputs, own, progress, most_terms=most)
            launches += [clear, screen, *_rechecks(rows, len(centers), inputs, own)]
        return launches


def _rechecks(
    rows: SparseMatrix, n_clusters: int, inputs: tuple[Struct, ...], labels: Struct
) -> Iterator[Launch]:
    """Each takes as many listed rows as would be quick even if every centre tied."""
    each = 1 if n_clusters <= 2 * WARP_SIZE else 4  # which share their loads
    kernel = Kernel.of(_FILE, "recheck_sparse", rows.dtype, each)
    padded = round_up(n_clusters, each * WARP_SIZE)
    threads, terms = min(padded // each, THREADS), padded * (rows.shape[1] + rows.width)
    most_blocks = _WAVES * kernel.resident_blocks(threads)
    for part in batches(len(rows), most_per_launch(terms)):
        count, arguments = part.stop - part.start, (*inputs, part.start, part.stop, labels)
        yield Launch(kernel, min(count, most_blocks), threads, *arguments, most_terms=count * terms)
