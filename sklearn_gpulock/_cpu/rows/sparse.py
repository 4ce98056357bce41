"""Rows in canonical CSR, at a cost that follows the stored values and not the features."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._core.arrays import Array
from ..._core.fixed_point import Grid
from ..._core.statistics import FeatureSummary
from ..runtime.threads import Selection, chunks, in_cache
from .protocols import Block, Rows
from .sparse_tiles import squared_by_tiles, tiles_pay

# With more stored values for each feature, a product outweighs setting up its factors.
_FEW_PER_FEATURE = 4


class UsedFeatures(NamedTuple):
    features: Array
    """Those that some row stores, in order."""
    places: Array
    """Each feature's place among them."""


class SparseRows(Rows):
    is_sparse = True

    def __init__(self, X: Any, dtype: np.dtype[Any], lengths: Array | None) -> None:
        self._X, self.dtype, self.lengths = sparse.csr_array(X), dtype, lengths
        self.shape = (int(X.shape[0]), int(X.shape[1]))
        self.width = int(X.nnz) // self.shape[0] + 1

    @cached_property
    def used_features(self) -> UsedFeatures | None:
        """None if leaving out the others would not pay."""
        X, n_features = self._X, self.shape[1]
        if self.shape[0] * self.width > _FEW_PER_FEATURE * n_features:
            return None
        is_used = np.zeros(n_features, bool)
        is_used[X.indices[: X.nnz]] = True
        if not 0 < len(features := np.flatnonzero(is_used)) < n_features // 2:
            return None
        places = np.zeros(n_features, X.indices.dtype)
        places[features] = np.arange(len(features))
        return UsedFeatures(features, places)

    def read_as_stored(self, selection: Selection) -> Block:
        return _rows_in(self._X, selection) if isinstance(selection, slice) else self._X[selection]

    def summarize(self, selection: Selection, origin: Array) -> FeatureSummary:
        block, n_features = self.read(selection), self.shape[1]
        features, values = block.indices.astype(np.intp), block.data.astype(np.float64)
        largest, smallest = np.zeros(n_features), np.full(n_features, np.inf)
        np.maximum.at(largest, features, np.abs(values))
        np.minimum.at(smallest, features, np.where(values == 0, np.inf, np.abs(values)))
        origin = origin.astype(np.float64)
        values -= origin[features]
        n_absent = block.shape[0] - np.bincount(features, minlength=n_features)
        deviation = np.bincount(features, values, n_features) - n_absent * origin
        squared_deviation = np.bincount(features, values**2, n_features) + n_absent * origin**2
        return FeatureSummary(largest, smallest, deviation, squared_deviation)

    def distances_to(self, centers: Array) -> "SparseOwnDistances":
        return SparseOwnDistances(centers)

    def plan_move(
        self, block: Block, weights: Array | None, grid: Grid, old: Array | None, new: Array
    ) -> Callable[[Array], None]:
        rows, columns, words = grid.stored_digits(block, weights)
        n_features = block.shape[1]
        cluster_size = np.int64(grid.n_words * (n_features + 1))
        places = [
            (change, (labels.astype(np.int64) * cluster_size)[rows] + columns)
            for change, labels in [(np.add, new), (np.subtract, old)]
            if labels is not None
        ]

        def move(totals: Array) -> None:
            for index, digits in enumerate(words):
                for change, place in places:
                    change.at(totals.reshape(-1)[index * (n_features + 1) :], place, digits)

        return move


class SparseOwnDistances:
    def __init__(self, centers: Array) -> None:
        self._centers = np.ascontiguousarray(centers)

    def exact(self, block: Block, labels: Array) -> Array:
        """Skip the features that are 0 on both sides, which leave a running sum as it is."""
        centers, squared = self._sparse_centers, np.empty(len(labels))
        is_tiled = tiles_pay(block, labels, centers)
        if not is_tiled.any():
            return self._one_by_one(block, labels)
        tiled, others = np.flatnonzero(is_tiled), np.flatnonzero(~is_tiled)
        tiled = tiled[labels[tiled].argsort(kind="stable")]
        squared[tiled] = squared_by_tiles(block[tiled], labels[tiled], self._centers, centers)
        if len(others):
            squared[others] = self._one_by_one(block[others], labels[others])
        return squared

    def _one_by_one(self, block: Block, labels: Array) -> Array:
        centers = self._sparse_centers
        width = block.nnz // len(labels) + int(np.diff(centers.indptr)[labels].max()) + 1
        squared = np.empty(len(labels))
        for part in chunks(len(labels), 8 * width):
            differences = _rows_in(block, part) - centers[labels[part]]
            differences.sort_indices()
            squared[part] = row_sums(differences, differences.data**2)
        return squared

    def quick(self, block: Block, labels: Array) -> Array:
        """Take the features that a row lacks as the centre's whole norm less those it has."""
        pivots, coarse_norms, fine_norms, floors, n_held = self._norms.take(labels, axis=1)
        n_rows, rows = len(labels), np.arange(len(labels)).repeat(np.diff(block.indptr))
        add_up = partial(np.bincount, rows, minlength=n_rows)
        places = (labels.astype(np.int64) * block.shape[1])[rows] + block.indices
        opposite = self._centers.take(places).astype(np.float64, copy=False)
        coarse, fine = _split(opposite**2, pivots[rows])
        present: Array = add_up((block.data - opposite) ** 2)
        squared: Array = present + ((coarse_norms - add_up(coarse)) + (fine_norms - add_up(fine)))
        (unsure,) = np.nonzero(~(squared >= floors))
        if len(unsure):
            squared[unsure] = present[unsure]  # which is exact for a row that lacks nothing
            unsure = unsure[(add_up(opposite != 0) < n_held)[unsure]]
        if len(unsure):
            squared[unsure] = self.exact(block[unsure], labels[unsure])
        return squared

    @cached_property
    def _sparse_centers(self) -> Any:
        """SciPy's own conversion takes many times as long."""
        centers = self._centers
        places = np.flatnonzero(centers != 0)
        starts = places.searchsorted(np.arange(len(centers) + 1) * centers.shape[1])
        parts = (centers.take(places).astype(np.float64), places % centers.shape[1], starts)
        return sparse.csr_array(parts, shape=centers.shape)

    @cached_property
    def _norms(self) -> Array:
        """Split the squared norms, so that their coarse parts cancel without any rounding.

        Only the fine parts round, which shows in no distance that is above their total size.
        That comes next, and last how many features are not 0.
        """
        norms = np.empty((5, len(self._centers)))
        for part in in_cache(len(self._centers), 8 * self._centers.shape[1]):
            centers = self._centers[part]
            held = centers.compress((centers != 0).any(axis=0), axis=1)
            squares = np.square(held, dtype=np.float64)
            pivots = 2 * squares.sum(axis=1)
            coarse, fine = _split(squares, pivots[:, np.newaxis])
            sums = [each.sum(axis=1) for each in (coarse, fine, np.abs(fine), held != 0)]
            norms[:, part] = pivots, *sums
        return norms


def _rows_in(X: Any, part: slice) -> Block:
    """Unlike SciPy's slice, this is no copy."""
    if part == slice(0, X.shape[0]):
        return X
    starts = X.indptr[part.start : part.stop + 1]
    stored = slice(starts[0], starts[-1])
    parts = (X.data[stored], X.indices[stored], starts - starts[0])
    return sparse.csr_array(parts, shape=(len(starts) - 1, X.shape[1]))


def row_sums(block: Block, values: Array) -> Array:
    """Add up, row by row and in their order, one value for each that `block` stores."""
    # All in one column, so that the cost does not grow with the number of features.
    parts = (values, np.zeros(len(values), block.indptr.dtype), block.indptr)
    return sparse.csr_array(parts, shape=(block.shape[0], 1)) @ np.ones(1, values.dtype)


def _split(values: Array, pivots: Array) -> tuple[Array, Array]:
    """Return the nearest multiples of the pivots' last place, and what is left."""
    coarse = (values + pivots) - pivots
    return coarse, values - coarse
