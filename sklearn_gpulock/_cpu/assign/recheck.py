"""Labels the ambiguous rows: by a float64 screen, and where that leaves a tie by exact distances.

Ties come in bulk where rows or centres repeat, so each distinct pair is measured once.
"""

import numpy as np

from ..._core.arrays import Array
from ..._core.duplicates import are_equal, duplicate_centers, first_with_key, keys_of
from ..distances.expansion import Expansion
from ..rows.protocols import Block, Rows
from ..runtime.threads import Workers, chunks
from .ranking import sole_candidates
from .screen import Screen

# With fewer rows x centres x features, rechecking all takes no longer than seeking duplicates.
_WORK_FOR_DUPLICATES = 2**17
# For a smaller share of the rows, even all their distances take less time than the screen did.
_SHARE_FOR_DUPLICATES = 2**-8
# Duplicates are sought among this much of the rows' numbers at a time.
_ROW_NUMBERS_BYTES = 2**21


class Recheck:
    """`screen` holds the centres in the float64 `expansion`."""

    def __init__(
        self, rows: Rows, workers: Workers, expansion: Expansion, screen: Screen, centers: Array
    ) -> None:
        self._rows, self._workers, self._expansion, self._screen = rows, workers, expansion, screen
        self._centers, self._own = centers, rows.distances_to(centers)

    def label(self, ambiguous: Array, labels: Array) -> None:
        """Write the labels of the rows of these numbers."""
        if len(ambiguous) * len(self._centers) * self._rows.width < _WORK_FOR_DUPLICATES:
            self._label_each(ambiguous, labels, np.empty(0, np.intp))
            return
        ruled_out = duplicate_centers(self._centers)
        if len(ambiguous) < _SHARE_FOR_DUPLICATES * len(labels):
            self._label_each(ambiguous, labels, ruled_out)
            return
        for span in chunks(len(ambiguous), ambiguous.itemsize, _ROW_NUMBERS_BYTES):
            numbers = ambiguous[span]
            originals = self._originals(numbers)
            self._label_each(numbers[originals == numbers], labels, ruled_out)
            labels[numbers] = labels[originals]

    def _originals(self, numbers: Array) -> Array:
        """Return for each of these rows the first of them that it is found to equal."""
        read, row_bytes = self._rows.read, 8 * self._rows.width
        keys = self._workers.map(
            lambda part: keys_of(read(numbers[part])), chunks(len(numbers), row_bytes)
        )
        originals = numbers[first_with_key(np.concatenate(keys))]
        later = np.flatnonzero(originals != numbers)

        def confirm(part: slice) -> None:
            places = later[part]
            others = places[~are_equal(read(numbers[places]), read(originals[places]))]
            originals[others] = numbers[others]

        self._workers.map(confirm, chunks(len(later), row_bytes))
        return originals

    def _label_each(self, numbers: Array, labels: Array, ruled_out: Array) -> None:
        rows, screen, n_centers = self._rows, self._screen, len(self._centers)

        def label(part: slice) -> None:
            block = rows.read(numbers[part])
            scaled = self._expansion.scale_rows(block)
            candidates = screen.candidates(scaled, screen.margins(scaled))
            candidates[ruled_out] = False
            found = sole_candidates(candidates)
            tied = (found >= n_centers).nonzero()[0]
            if len(tied):
                found[tied] = self._nearest_candidates(block[tied], candidates.T[tied])
            labels[numbers[part]] = found

        self._workers.map(label, chunks(len(numbers), 8 * max(rows.width, n_centers)))

    def _nearest_candidates(self, block: Block, candidates: Array) -> Array:
        """Decide by direct differences, given a (rows, centres) mask of candidates."""
        candidates[~candidates.any(axis=1)] = True
        rows, labels = candidates.nonzero()
        squared = np.full(candidates.shape, np.inf)
        for part in chunks(len(rows), 8 * self._rows.width):
            squared[rows[part], labels[part]] = self._own.exact(block[rows[part]], labels[part])
        return squared.argmin(axis=1)
