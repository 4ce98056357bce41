"""Exact costs of sparse rows, measured only when they are fetched, and then only once.

Each takes a step for every feature that its centre holds. Size bounds mostly fetch those of a
sample of the rows, and much the same ones under one set of prices after another.
"""

from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..rows.protocols import Rows
from ..runtime.threads import Workers, chunks

# So many distances are remembered for each row, which is no table of rows by clusters.
_MOST_KEPT_EACH = 16


class PairDistances:
    """Exact squared distances between any rows and any of one set of centres."""

    def __init__(self, rows: Rows, workers: Workers, centers: Array) -> None:
        self._rows, self._workers, self.centers = rows, workers, centers.copy()
        self._own = rows.distances_to(self.centers)
        # Sorted keys, which end with one above all others, and their distances.
        self._known = np.array([np.iinfo(np.int64).max]), np.zeros(1)

    def squared(self, rows: Array, labels: Array) -> Array:
        """Fits in several threads may share the rows, so what is known is replaced as a whole."""
        n_rows, (known_keys, known) = self._rows.shape[0], self._known
        keys, inverse = np.unique(labels.astype(np.int64) * n_rows + rows, return_inverse=True)
        places = known_keys.searchsorted(keys)
        squared, new = known[places], np.flatnonzero(known_keys[places] != keys)
        squared[new] = self._measure(*np.divmod(keys[new], n_rows))
        if len(known) + len(new) <= _MOST_KEPT_EACH * n_rows:
            self._known = (
                np.insert(known_keys, places[new], keys[new]),
                np.insert(known, places[new], squared[new]),
            )
        return squared[inverse].reshape(labels.shape)

    def _measure(self, labels: Array, rows: Array) -> Array:
        """The labels are sorted, as rows of one centre are the quicker to measure together."""
        squared = np.empty(len(rows))

        def measure(part: slice) -> None:
            squared[part] = self._own.exact(self._rows.read(rows[part]), labels[part])

        self._workers.map(measure, chunks(len(rows), 8 * self._rows.width))
        return squared


class LazyCosts:
    """Stands for an array of distances plus prices. As on a GPU, `to_host` gives its values."""

    def __init__(self, pairs: PairDistances, prices: Array, rows: Array, labels: Array) -> None:
        self._pairs, self._prices, self._labels = pairs, prices, labels
        self._rows = np.broadcast_to(rows, labels.shape)

    def __getitem__(self, index: Any) -> "LazyCosts":
        return LazyCosts(self._pairs, self._prices, self._rows[index], self._labels[index])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self._pairs.squared(self._rows, self._labels) + self._prices[self._labels]

    def __sub__(self, other: "LazyCosts") -> Array:
        return np.subtract(self, other)

    def copy(self) -> "LazyCosts":
        return self
