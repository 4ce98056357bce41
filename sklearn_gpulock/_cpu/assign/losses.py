"""How much the centres' moves can take from a row's gap, by its label and its reach."""

import math

import numpy as np

from ..._core.arrays import Array
from ..distances.expansion import Expansion, squared_norms
from ..runtime.threads import in_cache
from .scaled_rows import ScaledRows
from .screen import Screen

# There are 64 levels, of which 8 make a doubling.
LEVEL_BITS, _MANTISSA_BITS = 6, 3
_N_LEVELS = 2**LEVEL_BITS
# With fewer rows for each centre, telling which centres are near each other does not pay.
_ROWS_PER_CENTER = 64
# Nor does it where nearly all are near, as in many dimensions. A few rows show whether it saves
# this share of the largest shift, and if not it pauses for so many iterations.
_SAMPLED_ROWS, _LEAST_GAIN, _PAUSE = 256, 0.02, 7


class Levels:
    """Rounds lengths, so that of two on different levels the one on the higher is the longer."""

    def __init__(self, expansion: Expansion, centers: Array) -> None:
        """The last level is at twice the usual distance between centres, where few are far."""
        self._dropped_bits = np.finfo(expansion.dtype).nmant - _MANTISSA_BITS
        with np.errstate(all="ignore"):
            apart = np.sort(_distances(expansion, centers, np.roll(centers, 1, axis=0)))
            last = self._leading_bits((2 * apart).astype(expansion.dtype))[len(apart) // 2]
        self._limits = last - last.dtype.type(_N_LEVELS - 1), last

    def of(self, lengths: Array) -> Array:
        levels = self._leading_bits(lengths).clip(*self._limits)
        levels -= self._limits[0]
        return levels

    def _leading_bits(self, lengths: Array) -> Array:
        """Non-negative floats are in the same order as the integers that their bits spell."""
        return lengths.view(f"i{lengths.itemsize}") >> self._dropped_bits


class GapLosses:
    def __init__(self, scaled: ScaledRows, first_centers: Array) -> None:
        self._scaled, self.levels = scaled, Levels(scaled.expansion, first_centers)
        n_values = scaled.rows.shape[0] * scaled.rows.width
        self._pause = 0 if first_centers.size * _ROWS_PER_CENTER <= n_values else math.inf

    def table(self, screen: Screen, earlier: Array, centers: Array, keys: Array) -> Array:
        """Return by label and level a centre's shift, plus the largest within a reach of it."""
        expansion, e, t = self._scaled.expansion, screen.error, screen.underflow
        with np.errstate(all="ignore"):
            shifts = (_distances(expansion, centers, earlier) + t**0.5) * (1 + 2 * e)
            shifts = shifts.astype(expansion.dtype)
            if self._pause:
                self._pause -= 1
                return (shifts + shifts.max()).repeat(_N_LEVELS)
            largest = self._largest_near(screen, centers, shifts)
            sample = largest.take(keys[:: len(keys) // _SAMPLED_ROWS + 1], mode="clip")
            if sample.mean() > (1 - _LEAST_GAIN) * shifts.max():
                self._pause = _PAUSE
            return largest + shifts[:, np.newaxis]

    def _largest_near(self, screen: Screen, centers: Array, shifts: Array) -> Array:
        expansion, e, t = self._scaled.expansion, screen.error, screen.underflow
        largest = np.zeros((len(centers), _N_LEVELS), expansion.dtype)

        def find_largest(part: slice) -> None:
            block = expansion.scale_rows(centers[part])
            squares = screen.scores(block) + (screen.norms(block) * (1 - 3 * e) - 3 * t)
            # An unscreened centre's NaN becomes 0, which is within any reach.
            apart = np.sqrt(np.where(squares > 0, squares, 0)) * (1 - e)
            places = self.levels.of(apart) + np.arange(len(block)) * _N_LEVELS
            np.maximum.at(largest[part].reshape(-1), places.ravel(), shifts.repeat(len(block)))

        self._scaled.workers.share(find_largest, len(centers), 32 * len(centers), centers.size)
        return np.maximum.accumulate(largest, axis=1)


def _distances(expansion: Expansion, centers: Array, others: Array) -> Array:
    squared = np.empty(len(centers))
    for part in in_cache(len(centers), 8 * centers.shape[1]):
        steps = np.subtract(centers[part], others[part], dtype=np.float64)
        steps *= expansion.scale
        squared[part] = squared_norms(steps)
    return np.sqrt(squared)
