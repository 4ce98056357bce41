"""Exact labels: a float32 screen, a float64 one for the ambiguous rows, then direct differences."""

import math
from functools import cached_property

import numpy as np

from ..._core.arrays import Array
from ..distances.expansion import Expansion, fine_expansion
from ..distances.table import is_tiny, quick_table
from ..rows.protocols import Rows
from ..runtime.threads import Selection, Workers
from .bounds import Bounds
from .ranking import MANY_CENTERS, sole_candidates
from .recheck import Recheck
from .scaled_rows import ScaledRows
from .screen import LARGEST_ERROR, Screen, relative_error

# Keeping bounds costs more than it saves below this many scores in all.
_SCORES_FOR_BOUNDS = 2**19
# In steps of the product: what screening costs for each score, and renewing bounds for each row.
_SCORE_COST, _RENEWAL_COST = 20, 1000
# The share of the rows that bounds cannot skip is about this times the root of the share that move.
_STALE_PER_MOVING = 2.5
_WATCHED_ROWS = 2048


class Labeller:
    def __init__(self, rows: Rows, workers: Workers, origin: Array | None, scale: float) -> None:
        self.rows, self.workers, self.origin, self.scale = rows, workers, origin, scale
        self._fine = fine_expansion(rows, origin)
        self._coarse = Expansion(np.float32, origin, scale)
        if rows.is_sparse or relative_error(self._coarse.dtype, rows.shape[1]) >= LARGEST_ERROR:
            self._coarse = self._fine
        self.scaled = ScaledRows(rows, workers, self._coarse)
        self._margins: Array | None = None
        self._watched: Array | None = None
        self._moving_share, self._has_screened = 1.0, False

    @cached_property
    def _bounds(self) -> Bounds:
        """They take 12 bytes a row or more, which a short fit of few clusters never needs."""
        return Bounds(self.scaled, self._fine)

    def nearest(self, centers: Array) -> Array:
        n_rows = self.rows.shape[0]
        if is_tiny(self.rows, n_rows * len(centers)):
            return self._nearest_directly(slice(0, n_rows), centers)
        labels = np.empty(n_rows, np.int32)
        screen = Screen(self._coarse, centers)
        if self._has_screened:
            self.scaled.expect_many_passes()
        self._has_screened = True
        if self._bounds_pay(len(centers)):
            ambiguous = self._bounds.label_clear_rows(screen, centers, labels, self._moving_share)
        else:
            ambiguous = self._label_clear_rows(screen, len(centers), labels)
        if len(ambiguous) and is_tiny(self.rows, len(ambiguous) * len(centers)):
            labels[ambiguous] = self._nearest_directly(ambiguous, centers)
        elif len(ambiguous):
            if self._coarse is not self._fine:
                screen = Screen(self._fine, centers)
            Recheck(self.rows, self.workers, self._fine, screen, centers).label(ambiguous, labels)
        if n_rows * len(centers) >= _SCORES_FOR_BOUNDS:
            self._watch(labels)
        return labels

    def _nearest_directly(self, rows: Selection, centers: Array) -> Array:
        """A centre is farther than another if its quick distance is, by both their errors."""
        block, error = self.rows.read(rows), 3 * (self.rows.width + 8)
        table = quick_table(block, centers)
        limits = np.minimum.reduce(table) * (1 + error * 2.0**-50) + error * 2.0**-1022
        found = sole_candidates(table <= limits)
        labels = found.astype(np.int32)
        if len(tied := (found >= len(centers)).nonzero()[0]):
            pairs, others = np.divmod(np.arange(len(tied) * len(centers)), len(centers))
            with np.errstate(all="ignore"):
                squared = self.rows.distances_to(centers).exact(block[tied[pairs]], others)
            labels[tied] = squared.reshape(len(tied), -1).argmin(axis=1)
        return labels

    def _watch(self, labels: Array) -> None:
        """Tell from a few rows what share changed label. About as many will next time."""
        earlier, self._watched = self._watched, labels[:: len(labels) // _WATCHED_ROWS + 1].copy()
        if earlier is not None:
            self._moving_share = np.count_nonzero(earlier != self._watched) / len(earlier)

    def _bounds_pay(self, n_clusters: int) -> bool:
        """They are wasted on a single call, except that with many centres they come cheapest."""
        if n_clusters >= MANY_CENTERS:
            return True
        if n_clusters * self.rows.shape[0] < _SCORES_FOR_BOUNDS:
            return False
        screening = n_clusters * (self.rows.width + _SCORE_COST)
        # Their many short calls hold the GIL, so they cost more among many threads.
        renewing = screening + _RENEWAL_COST * max(self.workers.n_threads // 2, 1)
        return _STALE_PER_MOVING * math.sqrt(self._moving_share) * renewing < screening

    def _label_clear_rows(self, screen: Screen, n_clusters: int, labels: Array) -> Array:
        """Label the rows that are left with one candidate, and return the numbers of the rest."""
        dtype, known = self._coarse.dtype, self._margins
        margins = np.empty(len(labels), dtype) if known is None else known

        def label(part: slice) -> None:
            scaled = self.scaled.read(part)
            if known is None:
                margins[part] = screen.margins(scaled)
            labels[part] = sole_candidates(screen.candidates(scaled, margins[part]))

        self.scaled.share_products(label, len(labels), n_clusters, dtype)
        self._margins = margins
        return (labels.view(np.uint32) >= n_clusters).nonzero()[0]
