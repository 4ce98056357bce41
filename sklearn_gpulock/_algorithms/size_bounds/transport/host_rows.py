"""Rows on the host, a few at a time, in an order that puts identical ones side by side."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from ...._core.arrays import Array
from ...seeding import dense_rows
from ..table import CountedRows

_BLOCK_VALUES = 2**16
# A copy of so many values spares thousands of scattered reads from a GPU or a file.
_MOST_KEPT_VALUES = 2**25
# The constants of SplitMix64.
_STEP, _MIXING = 0x9E3779B97F4A7C15, [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]


class HostRows:
    """A row is known by its place in that order, so one row in each stride is a fair sample."""

    def __init__(self, rows: CountedRows) -> None:
        self._data, (n_rows, self._n_features) = rows.data, rows.data.shape
        self._numbers = np.arange(n_rows) if rows.places is None else rows.places
        self._kept: Array | None = None
        places, keys = np.arange(len(self._numbers)), np.empty(len(self._numbers), np.uint64)
        can_keep = len(places) * self._n_features <= _MOST_KEPT_VALUES
        kept = np.empty((len(places), self._n_features), self._data.dtype) if can_keep else None
        for part in self.blocks(places):
            block = self._read(part)
            keys[part] = _hashes(block)
            if kept is not None:
                kept[part] = block
        self.order, self._kept = keys.argsort(kind="stable"), kept
        self.groups = np.cumsum(np.diff(keys[self.order], prepend=keys.min()) != 0)
        """Rises wherever a row differs from the one before."""

    def blocks(self, places: Array, n_centers: int = 0) -> Iterator[Array]:
        """Cut places into blocks whose rows, and distances to some centres, stay in the cache."""
        step = max(_BLOCK_VALUES // max(self._n_features, n_centers), 1)
        return (places[start : start + step] for start in range(0, len(places), step))

    def squared(self, places: Array, centers: Array) -> Array:
        """Return a (centres, rows) table of direct differences, whose bits no device affects."""
        if len(places) <= max(_BLOCK_VALUES // self._n_features, 1):
            return cdist(centers, self._read(self.order.take(places)), "sqeuclidean")
        return np.hstack([self.squared(part, centers) for part in self.blocks(places)])

    def _read(self, rows: Array) -> Array:
        if self._kept is not None:
            return self._kept.take(rows, axis=0).astype(np.float64, copy=False)
        return np.ascontiguousarray(dense_rows(self._data, self._numbers[rows]), np.float64)


def _hashes(block: Array) -> Array:
    """Should two rows collide, the check of the final labels would part them."""
    bits = (block + 0.0).view(np.uint64)  # a sparse matrix does not keep the sign of 0
    bits += np.arange(1, block.shape[1] + 1, dtype=np.uint64) * np.uint64(_STEP)
    for shift, factor in _MIXING:
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits.sum(axis=1)
