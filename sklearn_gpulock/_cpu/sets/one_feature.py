"""Sweeps sets of one feature, whose clusters are stretches of the sorted values.

A binary search finds the border between each two centres, and running sums give the totals.
"""

import numpy as np

from ..._core.arrays import Array
from ..._core.fixed_point import Grid
from ..._core.sets import of_sets
from ..runtime.threads import Workers, in_cache
from .screen import SetScreen
from .sweep import SetSweep

# With fewer rows, comparing them all with a centre is as quick as a search.
FEWEST_SORTED_ROWS = 128
# Centres this far apart, beside the largest magnitude, cannot tie for a row on one side of both:
# its squared distances differ by more than their rounding, and do not both underflow.
_LEAST_RELATIVE_GAP, _LEAST_GAP = 2.0**-46, 1e-150


class SortedSweep(SetSweep):
    """A set whose centres come closer than that, yet differ, is left to `SetSweep` from then on."""

    def __init__(
        self,
        rows: Array,
        weights: Array | None,
        screen: SetScreen,
        grid: Grid,
        n_clusters: int,
        workers: Workers,
    ) -> None:
        super().__init__(rows, weights, screen, grid, n_clusters)
        n_sets, n_rows, _ = rows.shape
        self._values = rows[:, :, 0].copy()
        # Of the values' digits, and of the weights' if there are any.
        n_columns = 1 if weights is None else 2
        self._running = np.zeros((n_columns, grid.n_words, n_sets, n_rows + 1), np.int64)
        workers.map(self._sort, in_cache(n_sets, 32 * n_rows))
        self._is_sorted, self._has_centers = np.ones(n_sets, bool), np.zeros(n_sets, bool)
        # Of the last sweep. A cluster has the values from its start up to its stop.
        self._centers = np.empty((n_sets, n_clusters, 1), rows.dtype)
        self._stretches = np.zeros((2, n_sets, n_clusters), np.intp)

    def sweep(self, sets: Array, centers: Array) -> Array:
        order = centers[:, :, 0].argsort(kind="stable")
        ranked = np.take_along_axis(centers[:, :, 0], order, axis=1).astype(np.float64)
        self._hand_over(sets[self._is_sorted[sets] & self._are_crowded(sets, ranked)])
        is_sorted, is_changed = self._is_sorted[sets], np.empty(order.shape, bool)
        if not is_sorted.all():
            is_changed[~is_sorted] = super().sweep(sets[~is_sorted], centers[~is_sorted])
            sets, centers = sets[is_sorted], centers[is_sorted]
            order, ranked = order[is_sorted], ranked[is_sorted]

        stretches = self._find_stretches(sets, order, ranked)
        is_changed[is_sorted] = (stretches != self._stretches[:, sets]).any(axis=0)
        starts, stops = stretches + (self._n_rows + 1) * sets[:, np.newaxis]
        running = self._running.reshape(*self._running.shape[:2], -1)
        sums = running.take(stops, axis=2) - running.take(starts, axis=2)
        self.totals[sets, :, :, : len(sums)] = sums.transpose(2, 3, 1, 0)
        if self._weights is None:
            self.totals[sets, :, 0, -1] = (stops - starts) << self._grid.digit_bits
        self._stretches[:, sets], self._centers[sets] = stretches, centers
        self._has_centers[sets] = True
        return is_changed

    def labels(self, sets: Array) -> Array:
        self._label(sets[self._is_sorted[sets]])
        return super().labels(sets)

    def _sort(self, part: slice) -> None:
        sets, values = np.arange(part.start, part.stop), self._values[part]
        grid, weights = self._grid.of_sets(sets), of_sets(self._weights, sets)
        if weights is None:
            values.sort()
        else:
            order = values.argsort()
            values[:], weights = (np.take_along_axis(a, order, axis=1) for a in (values, weights))
        for column, running in enumerate(self._running[:, :, part, 1:]):
            scales = grid.scales[:, column, np.newaxis]
            words = grid.digits(np.ones(1) if column else values, scales, weights)
            for digits, out in zip(words, running, strict=True):
                digits.cumsum(axis=1, out=out)

    def _are_crowded(self, sets: Array, ranked: Array) -> Array:
        extremes = np.hstack([ranked[:, [0, -1]], self._values[sets[:, np.newaxis], [0, -1]]])
        least_gaps = np.abs(extremes).max(axis=1, keepdims=True) * _LEAST_RELATIVE_GAP + _LEAST_GAP
        gaps = np.diff(ranked)
        return ((gaps > 0) & (gaps < least_gaps)).any(axis=1)

    def _hand_over(self, sets: Array) -> None:
        self._is_sorted[sets] = False
        swept = sets[self._has_centers[sets]]
        self._label(swept)
        self._has_labels[swept] = True

    def _label(self, sets: Array) -> None:
        if len(sets):
            self._labels[sets] = self._screen.nearest(sets, self._centers[sets])

    def _find_stretches(self, sets: Array, order: Array, ranked: Array) -> Array:
        """Return each cluster's start and stop, both 0 if it is empty, given the sorted centres."""
        n_rows, is_repeat = self._n_rows, np.diff(ranked, prepend=-np.inf) == 0
        # Of equal centres the first has the lowest number, and takes their rows.
        firsts = np.maximum.accumulate(np.where(is_repeat, 0, np.arange(order.shape[1])), axis=1)
        wins_ties = np.take_along_axis(order, firsts[:, :-1], axis=1) < order[:, 1:]
        lower, upper = ranked[:, :-1].copy(), ranked[:, 1:].copy()

        def is_lower(places: Array) -> Array:
            values = self._values.take(places).astype(np.float64, copy=False)
            below, above = np.square(lower - values), np.square(upper - values)
            return (below < above) | (wins_ties & (below == above))

        first_rows, length = n_rows * sets[:, np.newaxis], n_rows + 1
        found = first_rows + np.zeros(lower.shape, np.intp)
        while length > 1:
            half = length // 2
            found += half * is_lower(found + (half - 1))
            length -= half
        borders = np.full((len(sets), order.shape[1] + 1), n_rows)
        borders[:, 0], borders[:, 1:-1] = 0, np.where(is_repeat[:, 1:], n_rows, found - first_rows)
        borders = np.minimum.accumulate(borders[:, ::-1], axis=1)[:, ::-1]
        stretches = np.empty((2, *order.shape), np.intp)
        stretches[:, np.arange(len(sets))[:, np.newaxis], order] = borders[:, :-1], borders[:, 1:]
        return stretches * (stretches[0] < stretches[1])
