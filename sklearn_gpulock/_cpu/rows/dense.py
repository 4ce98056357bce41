"""Rows in a NumPy array of any layout, read a block at a time."""

import mmap
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from scipy import sparse

from ..._core.arrays import Array
from ..._core.fixed_point import Grid
from ..._core.statistics import FeatureSummary
from ..runtime.threads import Selection
from .protocols import Rows

# NumPy pays for each run of its innermost loop, so short rows are processed a feature at a time.
_SHORT_ROW_TO_REDUCE = 128
# A reduction along rows pays for each row, which takes this many features to be worth it.
_MANY_FEATURES = 32


class DenseRows(Rows):
    is_sparse = False

    def __init__(self, X: Array, dtype: np.dtype[Any], lengths: Array | None) -> None:
        self._X, self.dtype, self.lengths = np.asarray(X), dtype, lengths
        self.shape, self.width = (X.shape[0], X.shape[1]), X.shape[1]

    @property
    def is_mapped(self) -> bool:
        """Whether the rows are those of a file, which must stay free to leave RAM."""
        owner: Any = self._X
        while isinstance(owner, np.ndarray | memoryview):
            owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
        return isinstance(owner, mmap.mmap)

    def read_as_stored(self, selection: Selection) -> Array:
        X = self._X
        if isinstance(selection, slice):
            # BLAS needs aligned values, adjacent along one axis.
            in_place = X.flags.aligned and X.itemsize in X.strides and min(X.strides) > 0
            return X[selection] if in_place else X[selection].copy()
        # `take` is the faster, but would first copy the whole of any other array.
        can_take = X.flags.c_contiguous and X.flags.aligned
        return X.take(selection, axis=0) if can_take else X[selection]

    def summarize(self, selection: Selection, origin: Array) -> FeatureSummary:
        order: Literal["C", "F"] = "F" if self.width < _SHORT_ROW_TO_REDUCE else "C"
        block = np.asarray(self.read(selection), order=order)
        magnitudes = np.abs(block)
        largest, smallest = magnitudes.max(axis=0), magnitudes.min(axis=0)
        if not smallest.all():
            # As unsigned integers magnitudes keep their order, and 0 - 1 wraps round to the top.
            bits = magnitudes.view(f"u{block.itemsize}")
            bits -= 1
            smallest = (bits.min(axis=0) + 1).view(block.dtype)
            smallest[smallest == 0] = np.inf
        deviations = block.astype(np.float64)
        deviations -= origin.astype(np.float64)
        sums = np.einsum("ij->j", deviations), np.einsum("ij,ij->j", deviations, deviations)
        return FeatureSummary(largest.astype(np.float64), smallest.astype(np.float64), *sums)

    def distances_to(self, centers: Array) -> "DenseOwnDistances":
        return DenseOwnDistances(centers)

    def plan_move(
        self, block: Array, weights: Array | None, grid: Grid, old: Array | None, new: Array
    ) -> Callable[[Array], None]:
        touched, change = net_change(grid.row_digits(block, weights), old, new)

        def move_net_change(totals: Array) -> None:
            totals[touched] += change

        return move_net_change


class DenseOwnDistances:
    def __init__(self, centers: Array) -> None:
        self._centers = centers.astype(np.float64)

    def exact(self, block: Array, labels: Array) -> Array:
        squares = self._differences(block, labels)
        squares *= squares
        if squares.shape[1] < _MANY_FEATURES:
            squares = np.asfortranarray(squares)
        # NumPy may reorder additions, but not subtractions, and these round alike.
        return 0 - np.subtract.reduce(squares, axis=1, initial=0)

    def quick(self, block: Array, labels: Array) -> Array:
        differences = self._differences(block, labels)
        return np.einsum("ij,ij->i", differences, differences)

    def _differences(self, block: Array, labels: Array) -> Array:
        differences = self._centers.take(labels, axis=0)
        differences -= block
        return differences


def net_change(digits: Array, old: Array | None, new: Array) -> tuple[Selection, Array]:
    """Return clusters that include all that gain or lose a row, and the change in their totals."""
    ends = new[:, np.newaxis] if old is None else np.array([new, old]).T
    n_lines = int(ends.max()) + 1
    touched: Selection = slice(n_lines)
    if n_lines > ends.size:
        clusters, places = np.unique(ends.ravel(), return_inverse=True)
        touched, n_lines, ends = clusters, len(clusters), places.reshape(ends.shape)
    change = move_matrix(ends, n_lines) @ digits.reshape(len(new), -1)
    return touched, change.reshape(-1, *digits.shape[1:])


def move_matrix(ends: Array, n_lines: int) -> sparse.csc_array:
    """Return what adds rows to the lines in the first column of `ends`, and takes from any second.

    A sparse product is the one fast scatter of int64 rows that releases the GIL.
    """
    signs, starts = np.empty(ends.shape, np.int64), np.arange(0, ends.size + 1, ends.shape[1])
    signs[:, 0], signs[:, 1:] = 1, -1
    return sparse.csc_array((signs.ravel(), ends.ravel(), starts), (n_lines, len(ends)))
