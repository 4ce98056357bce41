"""A run of k-means for each of many sets."""

from collections.abc import Callable

import numpy as np

from ..._core.arrays import Array
from ..._core.protocols import Fit
from ..._core.results import Status
from ..._core.sets import SetProgress
from ..rows.dense import DenseOwnDistances
from ..runtime.threads import Workers, chunks, in_cache, numpy_settings
from .sweep import SetSweep

# A thread's share of an iteration must outweigh the fixed cost of some hundred NumPy calls.
_LEAST_SHARE_BYTES, _MOST_SHARE_BYTES = 2**20, 2**23


class CpuSetRuns:
    """Implements `SetRuns`. `assess` completes the result from centres and labels."""

    def __init__(
        self,
        rows: Array,
        sweep: SetSweep,
        workers: Workers,
        assess: Callable[[Array, Array], tuple[Array, Array, Array]],
        fit: Fit,
        centers: Array,
    ) -> None:
        n_sets, self._grid, self._assess = len(rows), fit.statistics.grid, assess
        self._rows, self._sweep, self._workers, self._fit = rows, sweep, workers, fit
        self._centers = np.array(centers, order="C")
        self._status, self._n_iter = np.zeros((2, n_sets), np.int64)
        self._shift, self._moved = np.zeros(n_sets), np.ones(n_sets, bool)
        # Marks the clusters whose centres may not be the means of their totals.
        self._is_stale = np.ones((n_sets, fit.n_clusters), bool)

    def advance(self) -> SetProgress:
        self._share_out(self._iterate, np.flatnonzero(self._status == Status.RUNNING))
        return SetProgress(self._status, self._n_iter, self._shift)

    def paused(self, numbers: Array) -> tuple[Array, Array, Array]:
        _, n_rows, n_features = self._rows.shape
        labels, squared = (
            np.empty((len(numbers), n_rows), np.int32),
            np.empty((len(numbers), n_rows)),
        )

        def measure(part: slice) -> None:
            sets = numbers[part]
            labels[part] = self._sweep.labels(sets)
            own = DenseOwnDistances(self._centers[sets].reshape(-1, n_features))
            clusters = labels[part] + self._fit.n_clusters * np.arange(len(sets))[:, np.newaxis]
            block = self._rows[sets].reshape(-1, n_features)
            squared[part] = own.exact(block, clusters.ravel()).reshape(-1, n_rows)

        self._workers.map(measure, in_cache(len(numbers), 8 * n_rows * n_features))
        return self._sweep.totals[numbers], labels, squared

    def resume(self, numbers: Array, totals: Array) -> None:
        self._is_stale[numbers] = True
        self._update(numbers, totals)
        self._is_stale[numbers] = True

    def finish(self) -> tuple[Array, Array, Array, Array]:
        labels = np.empty(self._rows.shape[:2], np.int32)

        def keep(sets: Array) -> None:
            labels[sets] = self._sweep.labels(sets)

        def relabel(sets: Array) -> None:
            labels[sets] = self._sweep.relabel(sets, self._centers[sets])

        is_known = (self._status == Status.LABELS_SETTLED) & (self._shift == 0)
        self._share_out(keep, np.flatnonzero(is_known))
        self._share_out(relabel, np.flatnonzero(~is_known))
        return self._centers, *self._assess(self._centers, labels)

    def _share_out(self, work: Callable[[Array], None], sets: Array) -> None:
        set_bytes = self._sweep.set_bytes
        share_bytes = len(sets) * set_bytes // self._workers.n_threads + set_bytes
        share_bytes = min(max(share_bytes, _LEAST_SHARE_BYTES), _MOST_SHARE_BYTES)

        def work_on(part: slice) -> None:
            with numpy_settings():
                work(sets[part])

        self._workers.map(work_on, in_cache(len(sets), set_bytes, share_bytes))

    def _iterate(self, sets: Array) -> None:
        is_changed = self._sweep.sweep(sets, self._centers[sets])
        self._is_stale[sets] |= is_changed
        self._moved[sets], totals = is_changed.any(axis=1), self._sweep.totals[sets]
        is_full = np.all(totals[:, :, :, -1].any(axis=2), axis=1)
        if not is_full.all():
            self._status[sets[~is_full]] = Status.EMPTY_CLUSTER
            sets, totals = sets[is_full], totals[is_full]
        self._update(sets, totals)

    def _update(self, sets: Array, totals: Array) -> None:
        """Move the centres, and apply the rule of `count_iteration`."""
        fit, old, stale = self._fit, self._centers[sets], np.flatnonzero(self._is_stale[sets])
        new, table = old.copy(), totals.reshape(-1, *totals.shape[2:])
        flat = new.reshape(-1, new.shape[2])
        for part in chunks(len(stale), 64 * flat.shape[1]):
            clusters = stale[part]
            # NumPy's innermost loops then run along the clusters, which outnumber the features.
            by_feature = np.asfortranarray(table.take(clusters, axis=0))
            means = self._grid.of_sets(sets[clusters // fit.n_clusters]).means(by_feature).copy()
            flat[clusters] = fit.statistics.centers_from(means, flat[clusters])
        shift = np.square(np.subtract(new, old, dtype=np.float64)).sum(axis=(1, 2))
        self._centers[sets], self._shift[sets], self._is_stale[sets] = new, shift, False
        self._n_iter[sets] += 1
        status = np.where(
            self._n_iter[sets] < fit.max_iter, Status.RUNNING, Status.OUT_OF_ITERATIONS
        )
        status[shift <= np.take(fit.threshold, sets)] = Status.SHIFT_SETTLED
        status[~self._moved[sets]] = Status.LABELS_SETTLED
        self._status[sets] = status
