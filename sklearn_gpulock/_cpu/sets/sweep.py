"""Labels the rows of many sets and keeps their totals. A few sets' clusters form one table."""

import numpy as np

from ..._core.arrays import Array
from ..._core.fixed_point import Grid
from ..._core.sets import of_sets
from ..rows.dense import DenseRows, move_matrix
from ..runtime.threads import chunks
from .screen import SetScreen, select_sets


class SetSweep:
    """Threads may work on different sets at once. A set's first sweep is that of all the others."""

    def __init__(
        self, rows: Array, weights: Array | None, screen: SetScreen, grid: Grid, n_clusters: int
    ) -> None:
        n_sets, self._n_rows, n_features = rows.shape
        self._weights, self._screen, self._grid = weights, screen, grid
        self._flat = DenseRows(rows.reshape(-1, n_features), rows.dtype, None)
        self._scales = grid.scales[:, :-1].copy()
        self._labels = np.empty((n_sets, self._n_rows), np.int32)
        self._has_labels = np.zeros(n_sets, bool)
        self.totals = np.zeros((n_sets, n_clusters, grid.n_words, n_features + 1), np.int64)
        self.set_bytes = self._n_rows * max(n_clusters, n_features) + 4 * self.totals[0].size

    def sweep(self, sets: Array, centers: Array) -> Array:
        """Bring the totals of some sets up to date. Mark the clusters that gain or lose a row."""
        earlier = select_sets(self._labels, sets) if self._has_labels[sets[0]] else None
        labels = self._screen.nearest(sets, centers, earlier)
        moved = np.arange(labels.size) if earlier is None else np.flatnonzero(labels != earlier)
        sides = [labels] if earlier is None else [labels, earlier]
        totals, is_changed = self.totals[sets], np.zeros(centers.shape[:2], bool)
        table = totals.reshape(-1, *totals.shape[2:])
        for part in chunks(len(moved), table[0].nbytes + 32):
            places = moved[part] // self._n_rows
            ends, first_clusters = (
                np.empty((len(places), len(sides)), np.intp),
                places * centers.shape[1],
            )
            for end, side in zip(ends.T, sides, strict=True):
                np.add(first_clusters, side.take(moved[part]), out=end)
            is_changed.ravel()[ends.ravel()] = True
            self._move(table, sets[places], moved[part] - places * self._n_rows, ends)
        self._labels[sets], self.totals[sets], self._has_labels[sets] = labels, totals, True
        return is_changed

    def labels(self, sets: Array) -> Array:
        """Return the labels of the last sweep."""
        return self._labels[sets]

    def relabel(self, sets: Array, centers: Array) -> Array:
        """Return the labels for other centres."""
        earlier = self._labels[sets] if self._has_labels[sets].all() else None
        return self._screen.nearest(sets, centers, earlier)

    def _move(self, table: Array, owners: Array, rows: Array, ends: Array) -> None:
        """Add rows to the clusters in the first column of `ends`, and take them from any second."""
        block, (n_moves, n_ends) = self._flat.read(owners * self._n_rows + rows), ends.shape
        if self._weights is not None:
            weights = self._weights[of_sets(np.arange(len(self._weights)), owners), rows]
            old = ends[:, 1] if n_ends == 2 else None
            self._flat.plan_move(block, weights, self._grid.of_sets(owners), old, ends[:, 0])(table)
            return
        # Without weights the last column is a count, and the others' digits can be contiguous.
        first = ends.min()
        table = table[first : ends.max() + 1]
        moves = move_matrix(ends - first, len(table))
        for word, digits in enumerate(self._grid.digits(block, self._scales.take(owners, 0), None)):
            table[:, word, :-1] += moves @ digits
        table[:, 0, -1] += moves @ np.full(n_moves, 2**self._grid.digit_bits)
