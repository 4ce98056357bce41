"""Rules centres out by a matrix product, under a bound on its error.

Let `a` and `b` be a row and a centre, shifted and scaled but not rounded, `A = |a|^2`, `B = |b|^2`,
and `R` their float64 distance that defines the labels, scaled alike. With `d` features, unit
roundoff `u` in the screen and `v = 2^-53`, the score

    S = (1 - e) B - 2 a.b,        e = 1.25 (d + 8) (u + 3 v)

is computed so that `R = S + A + e B` to within `e (A + B) + t`. To first order, and using
`2 |a| |b| <= A + B`, the errors are

    (d + 2) u (A + B) + 2 v (A + B)    the shift, and the product in any order, with or without FMA
    (d + 3) v B + u B                  the norm, in float64, and its rounding
    u (A + 2 B)                        the last addition
    (d + 2) v 2 (A + B)                R itself, as |a - b|^2 <= 2 (A + B)

The factor 1.25 covers higher orders while `e < 0.01`. An operation that underflows loses at most
the smallest normal number, in `R` too, so `t` is `8 (d + 8)` of those.

Thus `R >= S + A - e A - t` for every centre, whatever its `B`. The centre of the lowest score `M`
has `R <= M + A + e A + 2 e B + t`, in which `B <= 2 A + 2 |a - b|^2`. So a centre is strictly
farther than that one if its score exceeds `M + 4 e (M + A) + 6 e A + 2 t`. The limit used is

    M + 5 e (M + A) + 7 e A + 3 t

whose surplus pays for higher orders and its own rounding. It involves no other centre or row, so
an outlier widens nobody else's limit.

Nothing overflows while `A` and `B` are below 1/64 of the dtype's range. A row is screened only if
`A` is another 2^10 below that; otherwise its limit is NaN and rules nothing out. A centre beyond
the range scores half of the range: less than it should, but far more than any centre as near as
the screened rows. If no centre is that near, all scores are 0.
"""

import copy

import numpy as np

from ..._core.arrays import Array
from ..distances.expansion import Expansion, products, squared_norms
from ..rows.protocols import Block
from .ranking import MANY_CENTERS

LARGEST_ERROR = 0.01
# BLAS repacks the rows for a large product. For so few centres that takes longer than multiplying,
# and it spares a product of up to so many steps.
_FEW_CENTERS, _UNPACKED_STEPS = 16, 10**6


def relative_error(dtype: np.dtype[np.floating], n_features: int) -> float:
    return 1.25 * (n_features + 8) * (float(np.finfo(dtype).eps) / 2 + 3 * 2.0**-53)


def underflow_error(dtype: np.dtype[np.floating], n_features: int) -> float:
    return 8 * (n_features + 8) * float(np.finfo(dtype).smallest_normal)


class Screen:
    """One set of centres, ready to be compared with scaled rows."""

    def __init__(self, expansion: Expansion, centers: Array, prices: Array | None = None) -> None:
        n_features, limits = centers.shape[1], np.finfo(expansion.dtype)
        self.error = relative_error(expansion.dtype, n_features)
        self.underflow = underflow_error(expansion.dtype, n_features)
        largest_norm = float(limits.max) / 64
        self._near_norm = largest_norm / 2**10

        with np.errstate(all="ignore"):
            self._factors, norms = expansion.scale_centers(centers)
            if prices is not None:  # the square of a further feature, in which the rows are 0
                norms += prices * expansion.scale * expansion.scale
            if norms.max() > largest_norm:
                any_near = norms.min() <= self._near_norm
                unusable = norms > largest_norm if any_near else slice(None)
                self._factors[:, unusable] = 0
                norms[unusable] = largest_norm / 2 if any_near else 0
            self._offsets = (norms * (1 - self.error)).astype(expansion.dtype)[:, np.newaxis]

    def __len__(self) -> int:
        return len(self._offsets)

    def movers(self, earlier: "Screen") -> Array:
        """Return the numbers of the centres that score otherwise than they did earlier."""
        differs = (self._factors != earlier._factors).any(axis=0)
        return np.flatnonzero(differs | (self._offsets != earlier._offsets)[:, 0])

    def only(self, numbers: Array) -> "Screen":
        """Return a screen of these centres, and of a last one whose scores are infinite."""
        part, lines = copy.copy(self), np.append(numbers, 0)
        part._factors, part._offsets = self._factors.take(lines, axis=1), self._offsets[lines]
        part._offsets[-1] = np.inf
        return part

    def norms(self, scaled: Block) -> Array:
        """Return each row's `A`, or NaN if it is too large to be screened."""
        norms = squared_norms(scaled)
        norms[norms > self._near_norm] = np.nan
        return norms

    def margins(self, scaled: Block) -> Array:
        """Return the part of each row's limit that holds for any centres: `12 e A + 3 t`."""
        return self.norms(scaled) * (12 * self.error) + 3 * self.underflow

    def scores(self, scaled: Block) -> Array:
        """Return a (centres, rows) table, in the layout that is the faster to reduce."""
        n_features, n_centers = self._factors.shape
        if n_centers >= MANY_CENTERS:
            scores = (scaled @ self._factors).T
        elif n_centers <= min(_FEW_CENTERS, n_features // 8) and _is_row_major(scaled):
            return np.add(_products_by_tiles(scaled, self._factors).T, self._offsets, order="C")
        else:
            scores = products(scaled, self._factors)
        scores += self._offsets
        return scores

    def candidates(self, scaled: Block, margins: Array) -> Array:
        """Return a (centres, rows) mask of what may be nearest. An unscreened row has none."""
        scores = self.scores(scaled)
        limits = scores.min(axis=0)
        limits *= 1 + 5 * self.error
        limits += margins
        return scores <= limits

    def several_candidates(self, scaled: Block, n_nearest: int) -> Array:
        """Return a (rows, centres) mask of what may be among the nearest so many.

        The limit grows with `M`, so that of the last of their scores holds for them all.
        """
        scores = scaled @ self._factors
        scores += self._offsets.T
        last = np.partition(scores, n_nearest - 1, axis=1)[:, n_nearest - 1 : n_nearest]
        return ~(scores > self._limits(last, scaled))

    def several_in_order(self, scaled: Block, n_nearest: int) -> tuple[Array, Array]:
        """Return the centres of the lowest scores, and mark the rows for which that order is sure.

        It is if each score is beyond the limit of the one before, and so is the next after them.
        """
        scores = scaled @ self._factors
        scores += self._offsets.T
        last = min(n_nearest, scores.shape[1] - 1)
        order = scores.argpartition(last, axis=1)[:, : last + 1]
        order = np.take_along_axis(order, np.take_along_axis(scores, order, 1).argsort(axis=1), 1)
        lowest = np.take_along_axis(scores, order, axis=1)
        is_apart = lowest[:, 1:] > self._limits(lowest[:, :-1], scaled)
        return order[:, :n_nearest], np.logical_and.reduce(is_apart, axis=1)

    def _limits(self, scores: Array, scaled: Block) -> Array:
        """Return the limit that goes with each of a (rows, centres) table of scores."""
        limits = scores.copy()
        limits[limits > 2**7 * self._near_norm] = np.nan  # a centre beyond the range scores too low
        limits *= 1 + 5 * self.error
        limits += self.margins(scaled)[:, np.newaxis]
        return limits


def _is_row_major(scaled: Block) -> bool:
    return isinstance(scaled, np.ndarray) and scaled.flags.c_contiguous


def _products_by_tiles(scaled: Array, factors: Array) -> Array:
    """Return `scaled @ factors`, from a stack of small products."""
    tile = max(_UNPACKED_STEPS // factors.size, 16)
    n_tiles, rest = divmod(len(scaled), tile)
    if n_tiles <= 1:
        return scaled @ factors
    table = np.empty((len(scaled), factors.shape[1]), factors.dtype)
    tiles, out = (each[: n_tiles * tile].reshape(n_tiles, tile, -1) for each in (scaled, table))
    np.matmul(tiles, factors, out=out)
    np.matmul(scaled[len(scaled) - rest :], factors, out=table[len(scaled) - rest :])
    return table
