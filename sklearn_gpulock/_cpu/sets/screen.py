"""Exact nearest centres in many sets: a stack of float32 products, then direct differences.

The bound is that of `assign/screen.py`, with two changes. The products add the centres' norms
themselves, in any order, which twice the error `e` covers. And each set is scaled until no value
exceeds 1, so nothing overflows.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.scaling import SCALE_EXPONENT_LIMIT
from ..assign.ranking import sole_candidates
from ..assign.screen import relative_error, underflow_error
from ..assign.several import lowest_of_each
from ..rows.dense import DenseOwnDistances
from ..runtime.threads import Workers, chunks, count_of, in_cache

_FLOAT32: Any = np.dtype(np.float32)
_CACHE_LINE = 64
# Up to about so many steps, OpenBLAS has a quicker kernel on AVX-512.
_SMALL_PRODUCT = 10**6
# From here on, a call for each stretch of sets that still run costs less than gathering them.
_LARGE_SET_BYTES = 2**14
# From here on, confirming a row's earlier label costs less than finding its label.
_MANY_CENTERS = 32
# Of a table of scores. Confirming reads it only once, so fewer calls are worth more than the cache.
_RANKED_BYTES, _CONFIRMED_BYTES = 2**20, 2**21


class SetScreen:
    """`extents` bound the magnitudes in each set's rows, and in any centres that it will meet."""

    def __init__(self, rows: Array, origins: Array, extents: Array, workers: Workers) -> None:
        n_sets, n_rows, n_features = rows.shape
        self._scales = unit_scales(extents)[:, np.newaxis, np.newaxis]
        self._rows, self._origins = rows, origins.astype(np.float64)[:, np.newaxis]
        self._error = 2 * relative_error(_FLOAT32, n_features)
        # By feature, and then a line of ones for the centres' norms to meet.
        self._scaled = aligned((n_sets, n_features + 1, n_rows))
        self._margins = np.empty((n_sets, n_rows), np.float32)

        def prepare(part: slice) -> None:
            scaled, self._scaled[part, -1] = self._scaled[part, :-1], 1
            shifted = rows[part].swapaxes(1, 2).astype(np.float64, order="C")
            shifted -= self._origins[part].swapaxes(1, 2)
            np.multiply(shifted, self._scales[part], out=scaled)
            norms = np.einsum("sji,sji->si", scaled, scaled)
            self._margins[part] = 12 * self._error * norms + 3 * underflow_error(
                _FLOAT32, n_features
            )

        workers.map(prepare, in_cache(n_sets, 8 * rows[0].size))

    def nearest(self, sets: Array, centers: Array, earlier: Array | None = None) -> Array:
        """Label the rows of some sets, whose `centers` are given. `earlier` labels save time."""
        (n_sets, n_clusters, _), n_rows = centers.shape, self._rows.shape[1]
        found = []
        if earlier is None or n_clusters < _MANY_CENTERS:
            labels = np.empty(n_sets * n_rows, np.int32)
            for start, scores, margins in self._tables(sets, centers, _RANKED_BYTES):
                width = len(margins)
                labels[start : start + width], tied, masks = self._rank(scores[:, :width], margins)
                found.append((tied + start, masks))
        else:
            labels = earlier.flatten()
            for places, scores, margins in self._unconfirmed(sets, centers, earlier.ravel()):
                labels[places], tied, masks = self._rank(scores, margins)
                found.append((places[tied], masks))
        places, masks = map(np.concatenate, zip(*found, strict=True))
        if len(places):
            rows, chosen, squared = self._measure(sets, centers, places, masks)
            labels[places] = chosen[lowest_of_each(rows, squared, 1)[:, 0]]
        return labels.reshape(n_sets, n_rows)

    def several_nearest(
        self, sets: Array, centers: Array, n_nearest: int, is_zero: Array | None
    ) -> tuple[Array, Array]:
        """Return a line of labels and one of squared distances for each row of a few sets."""
        if n_nearest == 1:
            candidates = self.nearest(sets, centers).reshape(-1, 1) == np.arange(centers.shape[1])
        else:
            scores = aligned((centers.shape[1], len(sets) * self._rows.shape[1]))
            self._multiply(sets, self._factors(sets, centers), scores)
            scores, margins = scores.T.copy(), select_sets(self._margins, sets).ravel()
            last = np.partition(scores, n_nearest - 1)[:, n_nearest - 1].copy()
            candidates = scores <= self._limits(last, margins)[:, np.newaxis]
        if is_zero is not None:
            candidates[is_zero] = np.arange(centers.shape[1]) < n_nearest
        rows, labels, squared = self._measure(sets, centers, np.arange(len(candidates)), candidates)
        keys = squared if is_zero is None else np.where(is_zero[rows], 0, squared)
        places = lowest_of_each(rows, keys, n_nearest)
        return labels[places], squared[places]

    def _factors(self, sets: Array, centers: Array) -> Array:
        scaled = (centers - self._origins[sets]) * self._scales[sets]
        factors = np.empty((*centers.shape[:2], centers.shape[2] + 1), np.float32)
        np.multiply(scaled, -2, out=factors[:, :, :-1])
        factors[:, :, -1] = np.einsum("skj,skj->sk", scaled, scaled) * (1 - self._error)
        return factors

    def _tables(
        self, sets: Array, centers: Array, table_bytes: int
    ) -> Iterator[tuple[int, Array, Array]]:
        """Yield for a few sets at a time their first row's place, their scores and their margins.

        The (centres, rows) table is reused, and has columns to spare: lines whose length is a power
        of two would compete for the same places in the cache.
        """
        (n_sets, n_clusters, _), n_rows = centers.shape, self._rows.shape[1]
        factors = self._factors(sets, centers)
        parts = in_cache(n_sets, 4 * n_clusters * n_rows, table_bytes)
        n_cache_lines = -(-4 * n_rows * max(map(count_of, parts)) // _CACHE_LINE) | 1
        scores = aligned((n_clusters, n_cache_lines * _CACHE_LINE // 4))
        for part in parts:
            self._multiply(sets[part], factors[part], scores[:, : count_of(part) * n_rows])
            yield part.start * n_rows, scores, select_sets(self._margins, sets[part]).ravel()

    def _unconfirmed(
        self, sets: Array, centers: Array, labels: Array
    ) -> Iterator[tuple[Array, ...]]:
        """Yield the places, scores and margins of the rows whose labels may have changed."""
        columns, found = np.arange(len(labels)), []
        for start, scores, margins in self._tables(sets, centers, _CONFIRMED_BYTES):
            width, flat = len(margins), scores.ravel()
            own_places = np.multiply(labels[start : start + width], scores.shape[1], dtype=np.intp)
            own_places += columns[:width]
            own = flat.take(own_places)
            flat[own_places] = np.inf
            rows = (scores[:, :width].min(axis=0) <= self._limits(own, margins)).nonzero()[0]
            flat[own_places[rows]] = own[rows]
            found.append((rows + start, scores.take(rows, axis=1), margins[rows]))
            if start + width == len(labels) or sum(len(each[0]) for each in found) > width:
                yield tuple(np.hstack(each) for each in zip(*found, strict=True))
                found.clear()

    def _rank(self, scores: Array, margins: Array) -> tuple[Array, Array, Array]:
        """Return the rows' labels, then those with several candidates, and a mask for each."""
        candidates = scores <= self._limits(scores.min(axis=0), margins)
        labels = sole_candidates(candidates)
        tied = (labels >= len(scores)).nonzero()[0]
        return labels, tied, candidates.T[tied]

    def _multiply(self, sets: Array, factors: Array, scores: Array) -> None:
        """Fill a (centres, rows) table, in which one set's rows follow another's."""
        n_rows = self._rows.shape[1]
        by_set = scores.reshape(len(scores), len(sets), n_rows).swapaxes(0, 1)
        step = max(_SMALL_PRODUCT // factors[0].size // 256, 1) * 256
        starts = [0]
        if _has_gaps(sets) and self._scaled[0].nbytes >= _LARGE_SET_BYTES:
            starts += (np.flatnonzero(np.diff(sets) > 1) + 1).tolist()
        for first, last in pairwise([*starts, len(sets)]):
            own, out = factors[first:last], by_set[first:last]
            rows = select_sets(self._scaled, sets[first:last])
            for start in range(0, n_rows, step):
                np.matmul(own, rows[..., start : start + step], out=out[..., start : start + step])

    def _limits(self, scores: Array, margins: Array) -> Array:
        limits = scores * (1 + 5 * self._error)
        limits += margins
        return limits

    def _measure(
        self, sets: Array, centers: Array, places: Array, candidates: Array
    ) -> tuple[Array, Array, Array]:
        """List each candidate's line in the mask, its label and its exact squared distance.

        The mask has a line for each of the `places` among the rows of these sets.
        """
        _, n_clusters, n_features = centers.shape
        lines, labels = np.divmod(np.flatnonzero(candidates), n_clusters)
        owners, rows = np.divmod(places[lines], self._rows.shape[1])
        own, squared = DenseOwnDistances(centers.reshape(-1, n_features)), np.empty(len(lines))
        for some in chunks(len(lines), 8 * n_features):
            block = self._rows[sets[owners[some]], rows[some]]
            squared[some] = own.exact(block, owners[some] * n_clusters + labels[some])
        return lines, labels, squared


def unit_scales(extents: Array) -> Array:
    """Return powers of two that bring any difference of two values within `extents` below 1."""
    return np.ldexp(1.0, np.minimum(-1 - np.frexp(extents)[1], SCALE_EXPONENT_LIMIT[8]))


def aligned(shape: tuple[int, ...], dtype: Any = _FLOAT32) -> Array:
    """Allocate from the start of a cache line, so that no vector straddles two."""
    memory = np.empty(dtype.itemsize * math.prod(shape) + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)


def _has_gaps(sets: Array) -> bool:
    return bool(sets[-1] - sets[0] >= len(sets))


def select_sets(array: Array, sets: Array) -> Array:
    """Sets that follow each other need no copy."""
    return array[sets] if _has_gaps(sets) else array[sets[0] : sets[-1] + 1]
