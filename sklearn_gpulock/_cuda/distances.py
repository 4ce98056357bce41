"""Launches `kernels/transform.cu`, and `kernels/memberships.cu` on its distances."""

from collections.abc import Callable, Iterator
from typing import Any

import cupy
import numpy as np

from .._engine.protocols import DeviceArray
from .compiler import Kernel, current_card
from .launch import WARP_SIZE, Launch, Struct, as_rows, batches, ceil_div, filled, power_of_two_from
from .transfer import download

_THREADS = 256
# Rows x features x centres in one launch, and the most distances held beside a result.
_MOST_WORK, _STAGED_BYTES = 2**37, 2**27
# Up to this many features, a float32 total of their squares is good to 5e-6 at worst.
_SHORT_ROW = 1024
_BLOCKS_PER_MULTIPROCESSOR = 6


def distance_launch(
    rows: DeviceArray, centers: Struct, distances: DeviceArray, progress: DeviceArray | None = None
) -> Launch:
    """Prepare to fill `distances`, in the arithmetic of their own dtype."""
    n_rows, n_clusters = distances.shape
    across = 4 if n_clusters <= 48 else 16
    total = distances.dtype if rows.shape[1] <= _SHORT_ROW else "double"
    return Launch(
        Kernel.of("transform.cu", "all_distances", rows.dtype, distances.dtype, total, across),
        ceil_div(n_rows, 4 * _THREADS // across) * ceil_div(n_clusters, 4 * across),
        _THREADS,
        as_rows(rows),
        centers,
        distances,
        progress,
    )


class DistanceBatches:
    """The distances from all rows to some centres, made and used a batch of rows at a time."""

    def __init__(self, rows: DeviceArray, centers: DeviceArray, dtype: Any) -> None:
        self._rows, self._n_clusters, self._dtype = rows, len(centers), np.dtype(dtype)
        self._centers = as_rows(centers)
        most_rows = _STAGED_BYTES // (len(centers) * self._dtype.itemsize)
        self._batches = list(batches(len(rows), min(most_rows, _MOST_WORK // centers.size)))
        self._team_size = min(WARP_SIZE, power_of_two_from(ceil_div(len(centers), 8)))
        self._blocks = min(
            current_card().multiprocessors * _BLOCKS_PER_MULTIPROCESSOR,
            ceil_div(self._batches[0].stop * self._team_size, _THREADS),
        )

    def distances(self, to_host: bool) -> DeviceArray:
        def fill(batch: slice, part: DeviceArray) -> None:
            distance_launch(self._rows[batch], self._centers, part)()

        return self._table(fill, to_host)

    def memberships(self, m: float, to_host: bool) -> DeviceArray:
        kernel = Kernel.of("memberships.cu", "write_memberships", self._rows.dtype, self._dtype)
        staged = self._staged()

        def fill(_: slice, part: DeviceArray) -> None:
            Launch(kernel, self._blocks, _THREADS, next(staged), float(m), part)()

        return self._table(fill, to_host)

    def total(self, measure: str, m: float, weights: DeviceArray | None) -> list[float]:
        """Return the two weighted sums of one of the measures in `kernels/memberships.cu`."""
        kernel = Kernel.of("memberships.cu", "sum_measure", self._dtype, measure)
        totals = filled((self._blocks, 2), np.float64)
        for batch, staged in zip(self._batches, self._staged(), strict=True):
            batch_weights = None if weights is None else weights[batch]
            Launch(kernel, self._blocks, _THREADS, staged, float(m), batch_weights, totals)()
        sums: list[float] = totals.get().sum(axis=0).tolist()
        return sums

    def _staged(self) -> Iterator[Struct]:
        """Yield each batch's distances, in a buffer that the next batch overwrites."""
        buffer = cupy.empty((self._batches[0].stop, self._n_clusters), self._dtype)
        for batch in self._batches:
            part = buffer[: batch.stop - batch.start]
            distance_launch(self._rows[batch], self._centers, part)()
            yield Struct("Piii", part, *part.shape, self._team_size)

    def _table(self, fill: Callable[[slice, DeviceArray], None], to_host: bool) -> DeviceArray:
        """Build a rows-by-clusters result, in NumPy if `to_host`: that need not fit on the GPU."""
        shape, dtype = (len(self._rows), self._n_clusters), self._rows.dtype
        result = (np if to_host else cupy).empty(shape, dtype)
        for batch in self._batches:
            part = cupy.empty(result[batch].shape, dtype) if to_host else result[batch]
            fill(batch, part)
            if to_host:
                download(part, result[batch])
            del part  # so that the next batch can take its memory
        return result
