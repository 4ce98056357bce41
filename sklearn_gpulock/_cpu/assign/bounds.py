"""Skips the rows whose label cannot have changed since the last centres.

A row has an upper bound on its distance from its own centre and a lower one for all others
(Hamerly, 2010). It keeps their difference, the gap, and their sum, the reach. Only centres within
that reach of its own wear the gap down. `docs/exactness.md` has the proof.
"""

import numpy as np

from ..._core.arrays import Array
from ..distances.expansion import Expansion
from ..runtime.threads import Selection, Work, count_of, select, spans
from .losses import LEVEL_BITS, GapLosses
from .ranker import RANKING_COST, Ranker, Ranks
from .ranking import MANY_CENTERS, two_lowest
from .scaled_rows import ScaledRows
from .screen import Screen

# In steps of the product: how much of the cost of ranking a score confirming saves.
_CONFIRMING_SAVES = 13
# The calls of one more pass over some rows take as long as so many steps.
_PASS_COST = 2**23
# What storing a row's key and gap passes over, and shrinking its gap.
_STORING_BYTES, _SHRINKING_BYTES = 48, 32
# Fewer rows than this share are not worth gaps from float64.
_FEWEST_REFINED = 2**-8
# Where the screen leaves more than this share, ranking all rows would throw those gaps away.
_MOST_LEFT = 2**-4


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
            losses = self._losses.table(screen, earlier, centers, self._keys)
            ambiguous = [
                self._follow(screen, centers, ranker, losses, moving_share)
                for ranker in self._rankers
            ]
        else:
            self._losses: GapLosses = GapLosses(self._scaled, centers)
            self._rankers: list[Ranker] = [
                Ranker(self._scaled, span, screen) for span in spans(len(labels))
            ]
            ambiguous = [self._renew(each.rank(screen, each.span)) for each in self._rankers]
        np.right_shift(self._keys, LEVEL_BITS, out=labels)
        self._centers = centers.copy()
        return np.concatenate(ambiguous)

    def _follow(
        self, screen: Screen, centers: Array, ranker: Ranker, losses: Array, moving_share: float
    ) -> Array:
        """Renew the rows that have used up their gaps, by ever dearer means. Return the rest."""
        n_centers, n_rows = len(centers), count_of(ranker.span)
        stale: Selection = self._stale_rows(ranker.span, losses)
        confirmed = ranker.by_movers(screen, count_of(stale))
        if confirmed is None:
            stale = ranker.widen(screen, stale)
            wasted = moving_share * n_rows * (self._scaled.rows.width + RANKING_COST)
            wasted += _PASS_COST / n_centers
            if n_centers < MANY_CENTERS and wasted < count_of(stale) * _CONFIRMING_SAVES:
                confirmed = ranker.rank(screen, stale, self._keys[stale] >> LEVEL_BITS)
        if confirmed is not None:
            stale = self._renew(ranker.keep(confirmed))
        stale = self._renew(ranker.keep(ranker.rank(screen, stale)))
        if len(stale) > n_rows * _MOST_LEFT:
            ranker.stop_keeping()
        if not self._refining_pays or len(stale) < n_rows * _FEWEST_REFINED:
            return stale
        tied = self._refine(screen, centers, stale)
        self._refining_pays = 2 * len(tied) < len(stale)
        return tied

    def _stale_rows(self, span: slice, losses: Array) -> Array:
        """Shrink the gaps. Return the rows left with none."""

        def shrink(part: slice) -> Array:
            rows = select(span, part)
            gaps = self._gaps[rows]
            gaps -= losses.take(self._keys[rows], mode="clip")
            gaps *= 1 - np.finfo(self._dtype).eps  # the subtraction may have rounded up
            return _without_gap(rows, gaps)

        return np.concatenate(self._scaled.workers.share(shrink, count_of(span), _SHRINKING_BYTES))

    def _renew(self, ranks: Ranks) -> Array:
        """Renew some rows' keys and gaps. Return the rows with no gap, as any wrong label has."""
        screen, rows, labels, lowest = ranks
        norms = self._scaled.norms(screen)

        def squares_of(part: slice) -> Array:
            squares = _row_terms(screen, norms[select(rows, part)])
            squares += lowest[:, part]
            return squares

        return self._store(screen, rows, labels, squares_of)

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

        self._scaled.share_products(rank, n_rows, len(centers), lowest.dtype)
        return self._store(screen, stale, labels, squares_of)

    def _store(
        self, screen: Screen, stale: Selection, labels: Array, squares: Work[Array]
    ) -> Array:
        """Given the squares of upper and lower bounds as two lines, return the rows with no gap.

        These calls are short and each queues for the GIL, so they stay out of the scores' pieces.
        """
        e = screen.error
        to_gap_and_reach = np.array([[-1 - 4 * e, 1 - e], [1 + 4 * e, 1 - e]], self._dtype)

        def store(part: slice) -> Array:
            rows = select(stale, part)
            gaps, reaches = to_gap_and_reach @ np.sqrt(squares(part))
            keys = self._losses.levels.of(reaches)
            keys += np.minimum(labels[part], len(screen) - 1) << LEVEL_BITS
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
