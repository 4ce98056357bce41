"""Each row's few nearest centres: a float32 screen, a float64 one, then direct differences."""

from functools import cached_property

import numpy as np

from ..._core.arrays import Array
from ..._core.duplicates import duplicate_centers
from ..._core.memory import empty_table
from ..distances.expansion import Expansion, fine_expansion
from ..rows.protocols import Block
from ..runtime.threads import chunks
from .labeller import Labeller
from .screen import LARGEST_ERROR, Screen, relative_error

# Measuring this many candidates too many takes about as long as screening a row again.
_FEW_SPARE = 4


class SeveralNearest:
    def __init__(
        self, labeller: Labeller, centers: Array, n_nearest: int, prices: Array | None
    ) -> None:
        self._rows, self._workers = rows, _ = labeller.rows, labeller.workers
        self._centers, self._n_nearest, self._own = centers, n_nearest, rows.distances_to(centers)
        self._fine = fine_expansion(rows, labeller.origin)
        self._coarse = Expansion(np.float32, labeller.origin, labeller.scale)
        if rows.is_sparse or relative_error(self._coarse.dtype, rows.shape[1]) >= LARGEST_ERROR:
            self._coarse = self._fine
        self._prices, self._screen = prices, Screen(self._coarse, centers, prices)

    def find(self, is_zero: Array | None) -> tuple[Array, Array]:
        """The rows that `is_zero` marks get the first centres."""
        shape = (self._rows.shape[0], self._n_nearest)
        squared, labels = empty_table(*shape, np.float64), np.empty(shape, np.int32)

        def rank(part: slice) -> None:
            zeros = None if is_zero is None else is_zero[part]
            labels[part], squared[part] = self._rank(self._rows.read(part), zeros)

        self._workers.map(rank, self._chunks())
        return labels, squared

    def find_labels(self, is_zero: Array | None) -> Array:
        """Find the same labels, but measure only the rows whose order the screen leaves open."""
        labels = empty_table(self._rows.shape[0], self._n_nearest, np.int32)

        def rank(part: slice) -> None:
            block = self._rows.read(part)
            scaled = self._coarse.scale_rows(block)
            found, is_clear = self._screen.several_in_order(scaled, self._n_nearest)
            if is_zero is not None:
                found[is_zero[part]], is_clear[is_zero[part]] = np.arange(self._n_nearest), True
            if len(ambiguous := np.flatnonzero(~is_clear)):
                found[ambiguous] = self._rank(block[ambiguous], None)[0]
            labels[part] = found

        self._workers.map(rank, self._chunks())
        return labels

    def _chunks(self) -> list[slice]:
        row_bytes = 4 * max(2 * self._rows.width, len(self._centers), 8 * self._n_nearest)
        return chunks(self._rows.shape[0], row_bytes)

    def _rank(self, block: Block, is_zero: Array | None) -> tuple[Array, Array]:
        n_nearest = self._n_nearest
        candidates = self._screen.several_candidates(self._coarse.scale_rows(block), n_nearest)
        if is_zero is not None:
            candidates[is_zero] = np.arange(len(self._centers)) < n_nearest
        if np.count_nonzero(candidates) > len(candidates) * (n_nearest + 1):
            self._screen_again(block, candidates)
        rows, labels = np.divmod(np.flatnonzero(candidates), len(self._centers))
        squared = np.empty(len(rows))
        for some in chunks(len(rows), 8 * self._rows.width):
            squared[some] = self._own.exact(block[rows[some]], labels[some])
        if self._prices is not None:
            squared += self._prices[labels]
        keys = squared if is_zero is None else np.where(is_zero[rows], 0, squared)
        places = lowest_of_each(rows, keys, n_nearest)
        return labels[places], squared[places]

    def _screen_again(self, block: Block, candidates: Array) -> None:
        crowded = np.flatnonzero(candidates.sum(axis=1) > self._n_nearest + _FEW_SPARE)
        if len(crowded):
            screen, scaled = self._fine_screen, self._fine.scale_rows(block[crowded])
            candidates[crowded] = screen.several_candidates(scaled, self._n_nearest) & self._may_win

    @cached_property
    def _fine_screen(self) -> Screen:
        return Screen(self._fine, self._centers, self._prices)

    @cached_property
    def _may_win(self) -> Array:
        """Mark the centres that equal fewer than `n_nearest` earlier ones."""
        later, centers = np.arange(len(self._centers)), self._centers
        if self._prices is not None:
            centers = np.column_stack([centers, self._prices])
        for _ in range(self._n_nearest):
            later = later[duplicate_centers(centers[later])]
        return ~np.isin(np.arange(len(self._centers)), later)


def lowest_of_each(rows: Array, keys: Array, count: int) -> Array:
    """Return the places of each row's lowest keys, the earliest on a tie. `rows` is sorted."""
    counts = np.bincount(rows)
    starts = counts.cumsum() - counts
    table = np.full((len(counts), counts.max()), np.inf)
    table[rows, np.arange(len(rows)) - starts[rows]] = keys
    return table.argsort(axis=1, kind="stable")[:, :count] + starts[:, np.newaxis]
