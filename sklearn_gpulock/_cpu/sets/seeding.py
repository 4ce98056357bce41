"""Greedy k-means++ in a few sets at once: a product bounds each candidate's gain from above.

In the terms of `assign/screen.py`, and with `C` a row's squared distance to its nearest seed, the
product of `(-2 b, (1 - e) B, 1)` and `(a, 1, (1 - e) A - (1 + e) C - t)` is at most `R - C`. Here
`e` is twice as large as there, for the further terms.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._algorithms.seeding import POTENTIAL_TIE
from ..._core.arrays import Array
from ..assign.screen import relative_error, underflow_error
from ..rows.dense import DenseOwnDistances
from .screen import aligned, unit_scales

_FLOAT32: Any = np.dtype(np.float32)
_FLOAT64: Any = np.dtype(np.float64)
# Where float32 leaves more than this share of the choices open, float64 is the faster.
_MOST_OPEN_CHOICES = 1 / 16


class _Improvement(NamedTuple):
    """Some rows' squared distances to their nearest seeds, once a candidate is among those."""

    places: Array
    owners: Array
    squared: Array


class SetSeeding:
    """Keeps each row's squared distance to its nearest seed, from direct differences.

    A draw finds its segment of rows, then its row. Each set is padded to whole segments.
    """

    def __init__(self, rows: Array, origins: Array, max_abs: Array, weights: Array | None) -> None:
        n_sets, n_rows, _ = rows.shape
        self._rows, self._origins, self._scales = rows, origins, unit_scales(max_abs)
        self._sets, length = np.arange(n_sets), 2 ** (math.isqrt(n_rows).bit_length() - 1)
        self._segments = np.zeros((n_sets, -(-n_rows // length), length))
        self._closest, self._weights = self._segments.reshape(n_sets, -1), None
        if weights is not None:
            self._closest, self._weights = np.zeros((2, *self._closest.shape))
            exponents = np.frexp(weights.max(axis=1, keepdims=True))[1]
            self._weights[:, :n_rows] = np.ldexp(weights, -exponents)

    def pick(self, first_rows: Array, draws: Array) -> Array:
        (n_sets, n_rows, _), n_open = self._rows.shape, 0
        picked = np.empty((n_sets, len(draws) + 1), np.int64)
        picked[:, 0] = first_rows
        self._closest[:, :n_rows] = self._distances(slice(None), first_rows)
        if self._weights is not None:
            np.multiply(self._closest, self._weights, out=self._segments.reshape(n_sets, -1))
        self._prepare(_FLOAT32, draws.shape[1])
        for step, step_draws in enumerate(draws, 1):
            candidates, potentials = self._draw(step_draws)
            most_gains = self._bound(candidates)
            winners = most_gains.argmax(axis=1)
            improvement = self._measure(candidates, winners)
            is_rival = most_gains >= self._least_gains(improvement, potentials)[:, np.newaxis]
            is_rival &= candidates != candidates[self._sets, winners, np.newaxis]
            if is_rival.any():
                sets = np.flatnonzero(is_rival.any(axis=1))
                is_tied = self._tied_for_best(sets, candidates[sets])
                winners[sets] = is_tied.argmax(axis=1)
                improvement = self._measure(candidates, winners)
                n_open += int(np.count_nonzero(is_tied.sum(axis=1) == 1))
            picked[:, step] = candidates[self._sets, winners]
            self._adopt(improvement)
            if self._lines.dtype == _FLOAT32 and n_open > _MOST_OPEN_CHOICES * n_sets * (step + 16):
                self._prepare(_FLOAT64, draws.shape[1])
        return picked

    def _prepare(self, dtype: Any, n_trials: int) -> None:
        """Lay out the rows' side of the product, by feature."""
        (n_sets, n_rows, n_features), width = self._rows.shape, self._closest.shape[1]
        self._lines = aligned((n_sets, n_features + 2, width), dtype)
        self._products = aligned((n_sets, n_trials, width), dtype)
        self._zeros = np.zeros((n_trials, width), dtype)
        values = self._rows.swapaxes(1, 2).astype(np.float64, order="C")
        values -= self._origins[:, :, np.newaxis]
        values *= self._scales[:, np.newaxis, np.newaxis]
        self._lines[:, :-2, :n_rows], self._lines[:, :-2, n_rows:] = values, 0
        self._lines[:, -2] = 1

        error, squares = 2 * relative_error(dtype, n_features), np.square(self._scales)[:, None]
        underflow = (
            underflow_error(dtype, n_features) + underflow_error(_FLOAT64, n_features) * squares
        )
        self._norms = np.ones((n_sets, width))  # the padding can gain nothing
        self._norms[:, :n_rows] = np.einsum("sji,sji->si", values, values) * (1 - error) - underflow
        self._closest_scales = (1 + error) * squares[:, 0]
        self._lines[:, -1] = self._norms - self._closest * self._closest_scales[:, np.newaxis]

        limits, weights = np.finfo(dtype), self._weights
        weights = np.ones((1, width)) if weights is None else weights
        self._rounded_weights = weights.clip(min=math.sqrt(limits.tiny)).astype(dtype)[..., None]
        self._gain_scales = -(1 + (width + 2) * float(limits.eps)) / squares
        self._gain_underflow = width * float(limits.tiny) / squares

    def _draw(self, draws: Array) -> tuple[Array, Array]:
        """Return each set's candidates, and its potential."""
        (n_sets, n_segments, length), sets = self._segments.shape, self._sets[:, np.newaxis]
        running = np.zeros((n_sets, n_segments + 1))
        np.einsum("sij->si", self._segments).cumsum(axis=1, out=running[:, 1:])
        targets = draws * running[:, -1:]
        segments = (running[:, np.newaxis, 1:] >= targets[:, :, np.newaxis]).argmax(axis=2)
        within = self._segments[sets, segments].cumsum(axis=2)
        # Rounding may leave a target just past the segment's last row of positive sampling weight.
        rests = np.minimum(targets - running[sets, segments], within[:, :, -1])
        places = (within >= rests[:, :, np.newaxis]).argmax(axis=2)
        return segments * length + places, running[:, -1]

    def _bound(self, candidates: Array) -> Array:
        """Return the most that each candidate can take off the potential."""
        sets, products = self._sets[:, np.newaxis], self._products
        factors = self._lines[sets, :, candidates]
        factors *= -2
        factors[:, :, -2], factors[:, :, -1] = self._norms[sets, candidates], 1
        np.minimum(np.matmul(factors, self._lines, out=products), self._zeros, out=products)
        sums: Array = (products @ self._rounded_weights)[:, :, 0]
        return sums * self._gain_scales + self._gain_underflow

    def _measure(self, candidates: Array, winners: Array) -> _Improvement:
        """Recheck the rows that the product has left to each set's winner."""
        (_, n_rows, n_features), width = self._rows.shape, self._closest.shape[1]
        places = (self._products[self._sets, winners].ravel() < 0).nonzero()[0]
        owners = places // width
        block = self._rows.reshape(-1, n_features).take(places - owners * (width - n_rows), axis=0)
        own = DenseOwnDistances(self._rows[self._sets, candidates[self._sets, winners]])
        squared = own.quick(block, owners)
        return _Improvement(places, owners, np.minimum(squared, self._closest.take(places)))

    def _least_gains(self, improvement: _Improvement, potentials: Array) -> Array:
        """Return the least gain that could tie with an improvement, whatever the sums' rounding."""
        gains, width = self._closest.take(improvement.places), self._closest.shape[1]
        gains -= improvement.squared
        if self._weights is not None:
            gains *= self._weights.take(improvement.places)
        doubts = potentials * (4 * POTENTIAL_TIE + width * 2.0**-51) + width * 2.0**-1070
        return np.bincount(improvement.owners, gains, len(potentials)) - doubts

    def _adopt(self, improvement: _Improvement) -> None:
        (places, owners, squared), (_, n_lines, width) = improvement, self._lines.shape
        self._closest.ravel()[places] = squared
        if self._weights is not None:
            self._segments.ravel()[places] = squared * self._weights.take(places)
        rests = self._norms.take(places) - squared * self._closest_scales.take(owners)
        self._lines.ravel()[places + (owners + 1) * ((n_lines - 1) * width)] = rests

    def _tied_for_best(self, sets: Array, candidates: Array) -> Array:
        n_rows, potentials = self._rows.shape[1], np.empty(candidates.shape)
        for trial, numbers in enumerate(candidates.T):
            left = np.minimum(self._distances(sets, numbers), self._closest[sets, :n_rows])
            if self._weights is not None:
                left *= self._weights[sets, :n_rows]
            potentials[:, trial] = left.sum(axis=1)
        return potentials <= potentials.min(axis=1, keepdims=True) * (1 + POTENTIAL_TIE)

    def _distances(self, sets: Array | slice, numbers: Array) -> Array:
        """Return the squared distances from the rows of some sets to one row of each."""
        rows = self._rows[sets]
        own = DenseOwnDistances(rows[np.arange(len(rows)), numbers])
        owners = np.arange(len(rows)).repeat(rows.shape[1])
        return own.quick(rows.reshape(-1, rows.shape[2]), owners).reshape(rows.shape[:2])
