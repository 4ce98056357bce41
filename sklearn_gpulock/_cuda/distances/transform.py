"""Launches `distances/transform.cu`, and `memberships.cu` on dense or sparse rows' distances."""

import math
from collections.abc import Callable, Iterator
from typing import Any, cast

import cupy
import numpy as np

from ..._core.arrays import DeviceArray
from ..._core.fuzziness import Fuzziness
from ..._core.memory import empty_table
from ..rows.matrix import DenseMatrix, Matrix, describe_centers, features_in_registers
from ..rows.sparse import SparseMatrix
from ..runtime.compiler import Kernel, template
from ..runtime.launch import (
    WARP_SIZE,
    Launch,
    Struct,
    batches,
    ceil_div,
    filled,
    most_per_launch,
    power_of_two_from,
)
from ..runtime.transfer import download
from .sparse import sparse_launches

_TRANSFORM, _MEMBERSHIPS = "distances/transform.cu", "distances/memberships.cu"
_THREADS, _MOST_WAVES, _NARROW_WAVES = 256, 64, 16
# Rows x features x centres in one launch, and the most distances held beside a result.
_MOST_WORK, _STAGED_BYTES = 2**37, 2**27
# Up to this many features, a float32 total of their squares is good to 5e-6 at worst.
_SHORT_ROW = 1024
_EACH, _MOST_ACROSS = 4, 16
# A lane has registers for its centres if each is no larger.
_NARROW_BYTES = 64
PLAIN = Fuzziness(2.0)
"""Serves whatever reads distances alone."""

Fill = Callable[[slice, DeviceArray], None]


def _tile_shape(rows: Matrix, n_clusters: int, real: np.dtype[Any]) -> tuple[Any, ...]:
    """Return the template arguments of a `DistanceTile`."""
    across = min(max(power_of_two_from(ceil_div(n_clusters, _EACH)), 4), _MOST_ACROSS)
    return rows.element, real, real if rows.shape[1] <= _SHORT_ROW else "double", across


def rows_per_distance_launch(rows: Matrix, n_clusters: int) -> int:
    if isinstance(rows, SparseMatrix):
        return rows.most_expanded(n_clusters)
    terms = rows.width * n_clusters
    return min(most_per_launch(terms), _MOST_WORK // terms)


def row_batches(
    rows: Matrix, n_clusters: int, dtype: np.dtype[Any], is_staged: bool
) -> list[slice]:
    """Split the rows into launches. Staged distances, of `dtype`, are held beside the result."""
    most_rows = rows_per_distance_launch(rows, n_clusters)
    if is_staged:
        most_rows = min(most_rows, _STAGED_BYTES // (n_clusters * dtype.itemsize))
    return list(batches(len(rows), most_rows))


def distance_launches(
    rows: Matrix, centers: Struct, out: DeviceArray, m: float = 2.0, progress: DeviceArray = None
) -> Iterator[Launch]:
    """Prepare to fill `out` with distances, in the arithmetic of its dtype, to suit an exponent."""
    if isinstance(rows, SparseMatrix):
        yield from sparse_launches(rows, centers, out, m, progress)
        return
    n_rows, n_clusters = out.shape
    *_, across = shape = _tile_shape(rows, n_clusters, out.dtype)
    kernel, most = Kernel.of(_TRANSFORM, "all_distances", *shape), out.size * rows.width
    blocks = ceil_div(n_rows, _EACH * _THREADS // across) * ceil_div(n_clusters, _EACH * across)
    yield Launch(kernel, blocks, _THREADS, rows.argument, centers, out, progress, most_terms=most)


def fill_distances(rows: Matrix, centers: Struct, out: DeviceArray, m: float = 2.0) -> None:
    for launch in distance_launches(rows, centers, out, m):
        launch()


class DistanceBatches:
    """The distances from all rows to some centres, made and used a batch of rows at a time.

    They are computed in `dtype`, from the rows as read in that of the centres.
    """

    def __init__(self, rows: Matrix, centers: DeviceArray, dtype: Any) -> None:
        self._table_dtype = rows.dtype
        if centers.dtype != rows.dtype:
            rows = cast(DenseMatrix, rows).as_float32
        self._rows, self._n_clusters, self._dtype = rows, len(centers), np.dtype(dtype)
        self._centers = describe_centers(rows, centers)
        self._is_direct = len(centers) <= _EACH * _MOST_ACROSS and isinstance(rows, DenseMatrix)
        n_features, shape = rows.shape[1], _tile_shape(rows, len(centers), self._dtype)
        self._is_narrow = self._is_direct and n_features * self._dtype.itemsize <= _NARROW_BYTES
        if self._is_narrow:
            features = features_in_registers(n_features)
            self._batch_type = template("NarrowBatch", *shape[:2], features, shape[-1])
        elif self._is_direct:
            self._batch_type = template("DirectBatch", *shape)
        else:
            self._batch_type = template("StoredBatch", self._dtype)

    def distances(self, to_host: bool) -> DeviceArray:
        if self._is_narrow:
            return self._write(Kernel.of(_TRANSFORM, "write_distances", self._batch_type), to_host)

        def fill(batch: slice, part: DeviceArray) -> None:
            fill_distances(self._rows[batch], self._centers, part)

        return self._table(self._batches(is_staged=to_host), fill, to_host)

    def memberships(self, fuzziness: Fuzziness, to_host: bool) -> DeviceArray:
        kernel = Kernel.of(_MEMBERSHIPS, "write_memberships", self._table_dtype, self._batch_type)
        return self._write(kernel, to_host, fuzziness)

    def _write(self, kernel: Kernel, to_host: bool, *fuzziness: Fuzziness) -> DeviceArray:
        """Fill a table by a kernel that takes a batch, any rule and the part to fill."""
        parts = self._batches(is_staged=to_host or not self._is_direct)
        # Short-lived blocks hide each other's loads, and no sum needs their number to be small.
        waves = _NARROW_WAVES if self._is_narrow else _MOST_WAVES
        described, blocks = self._described(parts, *fuzziness), self._blocks(kernel, parts, waves)
        rule = [self._rule(each) for each in fuzziness]

        def fill(_: slice, part: DeviceArray) -> None:
            Launch(kernel, blocks, _THREADS, next(described), *rule, part)()

        return self._table(parts, fill, to_host)

    def total(
        self, measure: str, fuzziness: Fuzziness, weights: DeviceArray | None
    ) -> Callable[[], list[float]]:
        """Queue a measure of `memberships.cu`. The result fetches its two weighted sums."""
        kernel = Kernel.of(_MEMBERSHIPS, "sum_measure", measure, self._batch_type)
        parts = self._batches(is_staged=not self._is_direct)
        totals, rule = filled((self._blocks(kernel, parts), 2), np.float64), self._rule(fuzziness)
        for batch, described in zip(parts, self._described(parts, fuzziness), strict=True):
            batch_weights = None if weights is None else weights[batch]
            Launch(kernel, len(totals), _THREADS, described, rule, batch_weights, totals)()
        return lambda: totals.get().sum(axis=0).tolist()

    def _rule(self, fuzziness: Fuzziness) -> Struct:
        return Struct(
            "ddi", fuzziness.m, math.sqrt(fuzziness.squared_noise_distance), self._n_clusters
        )

    def _batches(self, is_staged: bool) -> list[slice]:
        return row_batches(self._rows, self._n_clusters, self._dtype, is_staged)

    def _blocks(self, kernel: Kernel, parts: list[slice], waves: int = 1) -> int:
        """Fill the GPU, as far as each thread then has a tile's worth of distances."""
        n_distances = int(parts[0].stop) * max(self._n_clusters, _EACH * _EACH)
        n_tiles = ceil_div(n_distances, _THREADS * _EACH**2)
        return min(waves * kernel.resident_blocks(_THREADS), n_tiles)

    def _described(self, parts: list[slice], fuzziness: Fuzziness = PLAIN) -> Iterator[Struct]:
        """Yield each batch as its struct. Stored distances last until the next is asked for."""
        if self._is_direct:
            yield from (Struct("SS", self._rows[each].argument, self._centers) for each in parts)
            return
        buffer = cupy.empty((parts[0].stop, self._n_clusters), self._dtype)
        team_size = min(WARP_SIZE, power_of_two_from(self._n_clusters // 16))
        for batch in parts:
            stored = buffer[: batch.stop - batch.start]
            fill_distances(self._rows[batch], self._centers, stored, fuzziness.m)
            yield Struct("Piii", stored, *stored.shape, team_size)

    def _table(self, parts: list[slice], fill: Fill, to_host: bool) -> DeviceArray:
        shape = (len(self._rows), self._n_clusters)
        return fill_table(shape, self._table_dtype, parts, fill, to_host)


def fill_table(
    shape: tuple[int, int], dtype: Any, parts: list[slice], fill: Fill, to_host: bool
) -> DeviceArray:
    """Build a rows-by-clusters result, in NumPy if `to_host`: that need not fit on the GPU."""
    result = empty_table(*shape, dtype) if to_host else cupy.empty(shape, dtype)
    for batch in parts:
        part = cupy.empty(result[batch].shape, dtype) if to_host else result[batch]
        fill(batch, part)
        if to_host:
            download(part, result[batch])
        del part  # so that the next batch can take its memory
    return result
