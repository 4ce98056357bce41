"""Bounds from above what each k-means++ candidate would take off the potential.

`docs/exactness.md` proves the bound, in the terms of `assign/screen.py`.
"""

import numpy as np

from ..._core.arrays import Array
from ..assign.scaled_rows import ScaledRows
from ..assign.screen import Screen
from ..rows.protocols import Block
from ..runtime.threads import Selection

# BLAS multiplies by a multiple of this many centres sooner than by one or two fewer.
_PRODUCT_LINES = 4


class GainScreen:
    """Keeps each row's limit: the score below which a candidate may be nearer than its seed."""

    def __init__(
        self, scaled: ScaledRows, weights: Array | None, first: Array, n_trials: int
    ) -> None:
        """`weights` are at most 1, and `first` is any centre."""
        n_rows, dtype = scaled.rows.shape[0], scaled.expansion.dtype
        screen = Screen(scaled.expansion, first)
        self._scaled, self._norms = scaled, scaled.norms(screen)
        self._error, self._underflow = screen.error, screen.underflow
        self._limits = np.empty(n_rows, dtype)
        self._weights = None
        if weights is not None:
            self._weights = np.maximum(weights.astype(dtype), np.finfo(dtype).smallest_normal)
        n_lines = n_trials + (0 if scaled.rows.is_sparse else -n_trials % _PRODUCT_LINES)
        self._lines = np.arange(n_lines) % n_trials
        self.may_improve = np.empty((n_trials, n_rows), bool)
        """A (candidates, rows) mask, as of the latest `bound`."""

    def set_closest(self, rows: Selection, squared: Array) -> None:
        """Take note of some rows' squared distances to their nearest seeds."""
        e, scale = self._error, self._scaled.expansion.scale
        limits = squared * (scale * scale * (1 + 4 * e)) + 3 * self._underflow
        limits -= self._norms[rows] * (1 - 3 * e)
        self._limits[rows] = np.fmin(limits, np.inf)  # an unscreened row's NaN rules nothing out

    def bound(self, candidates: Block) -> Array:
        """Return the most that each candidate can gain, which may be infinite or NaN."""
        scaled, (n_trials, n_rows) = self._scaled, self.may_improve.shape
        is_padded = len(self._lines) > n_trials
        screen = Screen(scaled.expansion, candidates[self._lines] if is_padded else candidates)

        def bound_part(part: slice) -> Array:
            gains, limits = screen.scores(scaled.read(part))[:n_trials], self._limits[part]
            np.subtract(limits, np.minimum(gains, limits, out=gains), out=gains)
            np.not_equal(gains, 0, out=self.may_improve[:, part])
            weights = (
                np.ones(gains.shape[1], gains.dtype)
                if self._weights is None
                else self._weights[part]
            )
            rounding = 1 + (len(weights) + 8) * float(np.finfo(gains.dtype).eps)
            return (gains @ weights).astype(np.float64) * rounding

        n_lines, width = len(self._lines), scaled.rows.width
        row_bytes = self._limits.itemsize * (n_lines + width)
        total = np.sum(scaled.workers.share(bound_part, n_rows, row_bytes, n_lines * width), axis=0)
        return (total + n_rows * self._underflow) / scaled.expansion.scale**2
