"""Many small data sets in host memory, as `Sets`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._algorithms.sets.sample import describe_by_sorting, padded_sample
from ..._core.arrays import Array
from ..._core.normalization import lengths, unit_rows
from ..._core.protocols import Fit
from ..._core.scaling import Scaling
from ..._core.sets import SampleDescriptions, of_sets
from ..._core.statistics import FeatureSummary
from ..rows.dense import DenseOwnDistances
from ..runtime.threads import Workers, chunks, in_cache, open_workers
from .one_feature import FEWEST_SORTED_ROWS, SortedSweep
from .runs import CpuSetRuns
from .screen import SetScreen, select_sets
from .seeding import SetSeeding
from .sweep import SetSweep


@contextmanager
def open_sets(
    X: Array, weights: Array | None, dtype: Any, is_spherical: bool
) -> Iterator["CpuSets"]:
    """Open a real NumPy array of any layout, to be read as `dtype`. That may copy it."""
    with open_workers() as workers:
        yield CpuSets(np.ascontiguousarray(X, dtype), weights, is_spherical, workers)


class CpuSets:
    """Implements `Sets`, which documents the methods."""

    def __init__(
        self, rows: Array, weights: Array | None, is_spherical: bool, workers: Workers
    ) -> None:
        self.shape, self.dtype, self.is_spherical = rows.shape, rows.dtype, is_spherical
        self._rows, self._workers, self._is_zero = rows, workers, None
        if is_spherical and (is_zero := self._normalize()).any():
            self._is_zero = is_zero
            weights = np.where(is_zero, 0.0, 1.0 if weights is None else weights)
        self.weights = weights

    def _normalize(self) -> Array:
        flat = self._rows.reshape(-1, self.shape[2])
        units, is_zero = np.empty_like(flat), np.empty(len(flat), bool)

        def normalize(part: slice) -> None:
            found = lengths(flat[part])
            units[part], is_zero[part] = unit_rows(flat[part], self.dtype, found), found == 0

        self._workers.map(normalize, chunks(len(flat), 32 * flat.shape[1]))
        self._rows = units.reshape(self.shape)
        return is_zero.reshape(self.shape[:2])

    def _in_chunks(self, work: Callable[[Array], Any], row_bytes: int) -> list[Array]:
        """Call `work` with the numbers of a few sets at a time, and join each of its results."""
        sets, parts = np.arange(self.shape[0]), in_cache(self.shape[0], self.shape[1] * row_bytes)
        results = self._workers.map(lambda part: work(sets[part]), parts)
        return list(map(np.concatenate, zip(*results, strict=True)))

    def take(self, rows: Array) -> Array:
        n_sets, n_rows, n_features = self.shape
        starts = n_rows * np.arange(n_sets)[:, np.newaxis]
        return self._rows.reshape(-1, n_features).take(starts + rows, axis=0)

    def describe_sample(self, rows: Array, sizes: Array) -> SampleDescriptions:
        return describe_by_sorting(padded_sample(self, rows, sizes), sizes)

    def summarize(self, origins: Array) -> Callable[[], FeatureSummary]:
        def summarize(sets: Array) -> FeatureSummary:
            values = select_sets(self._rows, sets).swapaxes(1, 2).copy()
            magnitudes = np.abs(values)
            largest, smallest = magnitudes.max(axis=2), magnitudes.min(axis=2)
            if not smallest.all():
                magnitudes[magnitudes == 0] = np.inf
                smallest = magnitudes.min(axis=2)
            values = values.astype(np.float64, copy=False)
            values -= origins[sets, :, np.newaxis]
            sums = values.sum(axis=2), np.einsum("sji,sji->sj", values, values)
            return FeatureSummary(largest.astype(np.float64), smallest.astype(np.float64), *sums)

        return lambda: FeatureSummary(*self._in_chunks(summarize, 16 * self.shape[2]))

    def set_scaling(self, scaling: Scaling, max_abs: Array) -> None:
        self._origins, self._max_abs = scaling.origin, max_abs

    def kmeans_plusplus(self, first_rows: Array, draws: Array) -> Array:
        def pick(sets: Array) -> tuple[Array]:
            rows, weights = select_sets(self._rows, sets), of_sets(self.weights, sets)
            seeding = SetSeeding(rows, self._origins[sets], self._max_abs[sets], weights)
            return (seeding.pick(first_rows[sets], draws),)

        return self._in_chunks(pick, self.shape[2] + draws.shape[1] + 8)[0]

    def start(self, fit: Fit, centers: Array) -> CpuSetRuns:
        tools = (
            self._rows,
            self.weights,
            self._screen(centers),
            fit.statistics.grid,
            fit.n_clusters,
        )
        can_sort = self.shape[2] == 1 and self.shape[1] >= FEWEST_SORTED_ROWS
        sweep = SortedSweep(*tools, self._workers) if can_sort else SetSweep(*tools)
        return CpuSetRuns(self._rows, sweep, self._workers, self.assess, fit, centers)

    def several_nearest(self, centers: Array, n_nearest: int) -> tuple[Array, Array]:
        screen = self._screen(centers)

        def search(sets: Array) -> tuple[Array, Array]:
            is_zero = None if self._is_zero is None else self._is_zero[sets].ravel()
            labels, squared = screen.several_nearest(sets, centers[sets], n_nearest, is_zero)
            return labels.astype(np.int32), squared

        found = self._in_chunks(search, 4 * max(centers.shape[1], 8 * n_nearest))
        labels, squared = (each.reshape(*self.shape[:2], n_nearest) for each in found)
        return labels, squared

    def _screen(self, centers: Array) -> SetScreen:
        """Later centres are means of rows, or on the sphere unit vectors."""
        extents = np.maximum(self._max_abs, np.abs(centers).max(axis=(1, 2)))
        return SetScreen(self._rows, self._origins, extents + self.is_spherical, self._workers)

    def assess(self, centers: Array, labels: Array) -> tuple[Array, Array, Array]:
        """Return the labels and the fields of a `Quality`, to the bits of `CpuSearch.assess`."""
        _, n_rows, n_features = self.shape
        if self._is_zero is not None:
            labels = np.where(self._is_zero, np.int32(0), labels)

        def assess(sets: Array) -> tuple[Array, Array]:
            own = DenseOwnDistances(centers[sets].reshape(-1, n_features))
            clusters = (labels[sets] + centers.shape[1] * np.arange(len(sets))[:, None]).ravel()
            squared = own.quick(select_sets(self._rows, sets).reshape(-1, n_features), clusters)
            squared = squared.reshape(-1, n_rows)
            if self.weights is not None:
                squared *= of_sets(self.weights, sets)
            is_used = np.zeros((len(sets), centers.shape[1]), bool)
            is_used.ravel()[clusters] = True
            sums = [squared[:, part].sum(axis=1) for part in chunks(n_rows, 8 * n_features)]
            # Python's `sum` of floats may be compensated.
            parts = np.transpose(sums).tolist()
            return sums[0] if len(sums) == 1 else np.array(list(map(sum, parts))), is_used

        inertia, is_used = self._in_chunks(assess, 8 * (n_features + 2))
        return labels, inertia, is_used

    def to_host(self, array: Array) -> Array:
        return array
