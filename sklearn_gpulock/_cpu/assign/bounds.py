"""Skips the rows whose label cannot have changed since the last centres.

A row has an upper bound on its distance from its own centre and a lower one for all others
(Hamerly, 2010). It keeps their difference, the gap, and their sum, the reach. Only centres within
that reach of its own wear the gap down. `docs/exactness.md` has the proof.
"""

from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..distances.expansion import Expansion
from ..runtime.threads import Selection, Work, count_of, select, spans
from .losses import LEVEL_BITS, Levels, gap_losses
from .ranking import MANY_CENTERS, own_and_lowest_other, two_lowest
from .scaled_rows import ScaledRows
from .screen import Screen

# Beyond this share of the rows, picking them out takes longer than doing the others too.
_MOST_PICKED = 0.75
# In steps of the product: what ranking a score costs, and how much of that confirming saves.
_RANKING_COST, _CONFIRMING_SAVES = 36, 13
# The calls of one more pass over some rows take as long as so many steps.
_PASS_COST = 2**23
# What storing a row's key and gap passes over.
_STORING_BYTES = 48
# Fewer rows than this share are not worth gaps from float64.
_FEWEST_REFINED = 2**-8


class Bounds:
    """Each row's gap and key, as of the latest centres. A key is a label and a reach's level."""

    def __init__(self, scaled: ScaledRows, fine: Expansion) -> None:
        self._scaled, self._fine, self._dtype = scaled, fine, scaled.expansion.dtype
        n_rows = scaled.rows.shape[0]
        self._keys, self._gaps = np.empty(n_rows, np.int32), np.empty(n_rows, self._dtype)
        self._centers: Array | None = None
        self._refining_pays = fine is not scaled.expansion

    def label_clear_rows(
        self, screen: Screen, centers: Array, labels: Array, moving_share: float
    ) -> Array:
        """Label the rows that have a gap, and return the numbers of the rest."""
        # The state changes in place, so an interruption must leave it marked as unusable.
        earlier, self._centers = self._centers, None
        self._scaled.norms(screen)
        if earlier is not None and earlier.shape == centers.shape:
            losses = gap_losses(self._scaled, screen, self._levels, earlier, centers)
            ambiguous = [
                self._follow(screen, centers, span, losses, moving_share)
                for span in spans(len(labels))
            ]
        else:
            self._levels: Levels = Levels(self._scaled.expansion, centers)
            ambiguous = [self._renew(screen, len(centers), span) for span in spans(len(labels))]
        np.right_shift(self._keys, LEVEL_BITS, out=labels)
        self._centers = centers.copy()
        return np.concatenate(ambiguous)

    def _follow(
        self, screen: Screen, centers: Array, span: slice, losses: Array, moving_share: float
    ) -> Array:
        """Renew the rows that have used up their gaps, by ever dearer means. Return the rest."""
        stale, n_centers, n_rows = self._stale_rows(span, losses), len(centers), count_of(span)
        wasted = moving_share * n_rows * (self._scaled.rows.width + _RANKING_COST)
        wasted += _PASS_COST / n_centers
        if n_centers < MANY_CENTERS and wasted < count_of(stale) * _CONFIRMING_SAVES:
            stale = self._renew(screen, n_centers, stale, self._keys[stale] >> LEVEL_BITS)
        stale = self._renew(screen, n_centers, stale)
        if not self._refining_pays or len(stale) < n_rows * _FEWEST_REFINED:
            return stale
        tied = self._refine(screen, centers, stale)
        self._refining_pays = 2 * len(tied) < len(stale)
        return tied

    def _stale_rows(self, span: slice, losses: Array) -> Selection:
        """Shrink the gaps. Return the rows left with none, or all if that is faster."""

        def shrink(part: slice) -> Array:
            rows = select(span, part)
            gaps = self._gaps[rows]
            gaps -= losses.take(self._keys[rows], mode="clip")
            gaps *= 1 - np.finfo(self._dtype).eps  # the subtraction may have rounded up
            return _without_gap(rows, gaps)

        stale = np.concatenate(self._scaled.workers.share(shrink, count_of(span), 12))
        return stale if len(stale) <= count_of(span) * _MOST_PICKED else span

    def _renew(
        self, screen: Screen, n_centers: int, stale: Selection, known: Array | None = None
    ) -> Array:
        """Renew the keys and gaps of some rows, and return the numbers of those with no gap.

        Confirming `known` labels takes fewer passes over the scores. A wrong one gets no gap.
        """
        scaled, n_rows, norms = self._scaled, count_of(stale), self._scaled.norms(screen)
        labels = np.empty(n_rows, np.int32) if known is None else known
        lowest = np.empty((2, n_rows), self._dtype)

        def rank(part: slice) -> None:
            scores = screen.scores(scaled.read(select(stale, part)))
            if known is None:
                labels[part] = two_lowest(scores, lowest[:, part])
            else:
                own_and_lowest_other(scores, labels[part], lowest[:, part])

        def squares_of(part: slice) -> Array:
            squares = _row_terms(screen, norms[select(stale, part)])
            squares += lowest[:, part]
            return squares

        self._share_products(rank, n_rows, n_centers, self._dtype)
        return self._store(screen, n_centers, stale, labels, squares_of)

    def _refine(self, screen: Screen, centers: Array, stale: Array) -> Array:
        """Renew in float64, for clusters that are too tight for float32 so far from the origin."""
        fine, n_rows = Screen(self._fine, centers), len(stale)
        labels, lowest, norms = np.empty(n_rows, np.int32), np.empty((2, n_rows)), np.empty(n_rows)

        def rank(part: slice) -> None:
            block = self._fine.scale_rows(self._scaled.rows.read(stale[part]))
            labels[part] = two_lowest(fine.scores(block), lowest[:, part])
            norms[part] = fine.norms(block)

        def squares_of(part: slice) -> Array:
            squares = _row_terms(fine, norms[part]) + lowest[:, part]
            squares *= self._scaled.expansion.scale**2
            squares += [[screen.underflow], [-screen.underflow]]
            np.minimum(squares[1], np.finfo(self._dtype).max, out=squares[1])
            return squares.astype(self._dtype)

        self._share_products(rank, n_rows, len(centers), lowest.dtype)
        return self._store(screen, len(centers), stale, labels, squares_of)

    def _share_products(self, work: Work[None], n_rows: int, n_centers: int, dtype: Any) -> None:
        width = self._scaled.rows.width
        row_bytes = dtype.itemsize * (width + n_centers)
        self._scaled.workers.share(work, n_rows, row_bytes, width * n_centers)

    def _store(
        self, screen: Screen, n_centers: int, stale: Selection, labels: Array, squares: Work[Array]
    ) -> Array:
        """Given the squares of upper and lower bounds as two lines, return the rows with no gap.

        These calls are short and each queues for the GIL, so they stay out of the scores' pieces.
        """
        e = screen.error
        to_gap_and_reach = np.array([[-1 - 4 * e, 1 - e], [1 + 4 * e, 1 - e]], self._dtype)

        def store(part: slice) -> Array:
            rows = select(stale, part)
            gaps, reaches = to_gap_and_reach @ np.sqrt(squares(part))
            keys = self._levels.of(reaches)
            keys += np.minimum(labels[part], n_centers - 1) << LEVEL_BITS
            self._keys[rows], self._gaps[rows] = keys, gaps
            return _without_gap(rows, gaps)

        left = self._scaled.workers.share(store, len(labels), _STORING_BYTES)
        return np.concatenate(left) if left else np.empty(0, np.intp)


def _row_terms(screen: Screen, norms: Array) -> Array:
    """Return what turns a score into the square of an upper bound, and of a lower one."""
    e, t = screen.error, screen.underflow
    terms = norms * np.array([[1 + 7 * e], [1 - 3 * e]], norms.dtype)
    terms += np.array([[5 * t], [-3 * t]], norms.dtype)
    return terms


def _without_gap(rows: Selection, gaps: Array) -> Array:
    """Return the numbers of those rows whose gap is not above 0, which includes NaN."""
    places = (~(gaps > 0)).nonzero()[0]
    if not isinstance(rows, slice):
        return rows[places]
    places += rows.start
    return places
