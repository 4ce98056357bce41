"""Cluster totals as fixed-point integers, whose sum is exact and has no order.

`_cuda/accumulate/fixed_point.cuh` performs the same operations in the same order, which is why the
CPU and the GPU agree to the bit. `docs/exactness.md` explains the choice of grid.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .caller import warn_caller

Floats: TypeAlias = NDArray[np.float64]
Words: TypeAlias = NDArray[np.int64]

MAX_WORDS = 6
# By item size: bits kept below a feature's typical spread, and below the smallest weight.
_SPREAD_BITS = {4: 30, 8: 50}
_WEIGHT_BITS = {4: 32, 8: 54}
# Bits kept below a value's last place once a weight has multiplied it.
_PRODUCT_GUARD_BITS = 8
_LARGEST_SHIFT = 900
# From this many on, it pays to look whether most totals are 0, as those of sparse rows are.
_MANY_FEATURES = 2048
# Below this, squared differences underflow float64 and all centres look equally near.
_LEAST_MAX_ABS = 1e-140


@dataclass(frozen=True)
class Grid:
    """How weighted values become integers.

    Totals are int64 of shape `(n_clusters, n_words, n_features + 1)`. The last column sums the
    weights, as if each row ended in a 1. Word `i` counts units of `2 ** (-i * digit_bits)` of
    `weight * weight_scale * value * scales[column]`. A digit is small enough that all rows can
    be added without overflow, so words never carry into each other.
    """

    dtype: np.dtype[Any]
    n_words: int
    digit_bits: int
    scales: Floats
    weight_scale: Any

    def of_sets(self, numbers: NDArray[Any]) -> "Grid":
        """Given the grids of many sets, return one for rows or clusters that belong to these."""
        weight_scales = self.weight_scale.take(numbers)[:, np.newaxis]
        return replace(self, scales=self.scales.take(numbers, axis=0), weight_scale=weight_scales)

    def digits(self, values: NDArray[Any], scales: Floats, weights: Floats | None) -> list[Words]:
        """Return one array of digits per word. `scales` and `weights` broadcast over `values`."""
        scaled = values * scales
        if weights is None:
            return self._split(scaled)
        product, error = _two_product(scaled, weights * self.weight_scale)
        return [a + b for a, b in zip(self._split(product), self._split(error), strict=True)]

    def row_digits(self, rows: NDArray[Any], weights: Floats | None) -> Words:
        """Return what each dense row adds to its cluster's totals."""
        if weights is not None:
            extended = np.ones((len(rows), self.scales.shape[-1]))
            extended[:, :-1] = rows
            return np.stack(self.digits(extended, self.scales, weights[:, np.newaxis]), axis=1)
        # The same in fewer passes, and with one temporary array.
        digits = np.empty((len(rows), self.n_words, self.scales.shape[-1]), np.int64)
        digits[:, :, -1] = [2**self.digit_bits] + [0] * (self.n_words - 1)
        scales = self.scales[..., :-1]
        if self.n_words == 1 and rows.dtype == np.float32 and scales.max() < 2.0**128:
            scales = scales.astype(np.float32)  # a product is exact, or rounds to 0 either way
        self._split(rows * scales, list(digits[:, :, :-1].swapaxes(0, 1)))
        return digits

    def stored_digits(
        self, block: Any, weights: Floats | None
    ) -> tuple[NDArray[Any], NDArray[Any], list[Words]]:
        """Return the row, column and digits of each value of a CSR block, and of each row's 1."""
        n_rows, n_features = block.shape
        rows = np.arange(n_rows)
        rows = np.append(rows.repeat(np.diff(block.indptr)), rows)
        columns = np.append(block.indices, np.full(n_rows, n_features))
        values = np.append(block.data, np.ones(n_rows))
        value_weights = None if weights is None else weights[rows]
        return rows, columns, self.digits(values, self.scales[columns], value_weights)

    def cluster_weights(self, totals: Words) -> Floats:
        """Return each cluster's weight. An empty cluster's is exactly 0."""
        return (self._join(totals[:, :, -1:])[0] / 2.0**self.digit_bits / self.weight_scale)[:, 0]

    def means(self, totals: Words) -> NDArray[Any]:
        """Return the centres of clusters that all have weight, rounded to the data's dtype."""
        sums, weights = totals[:, :, :-1], totals[:, :, -1:]
        is_wide = self.scales.ndim == 1 and sums.shape[2] >= _MANY_FEATURES
        if not is_wide or 2 * np.count_nonzero(sums[:, 0]) > sums[:, 0].size:
            return self._divide(sums, weights, slice(None), self.scales[..., :-1])
        clusters, columns = np.divmod(np.flatnonzero((sums != 0).any(axis=1)), sums.shape[2])
        means = np.zeros(sums[:, 0].shape, self.dtype)
        words = sums[clusters, :, columns]
        means[clusters, columns] = self.means_at(words, weights, clusters, columns)
        return means

    def wide_means(self, totals: Words, is_used: NDArray[Any]) -> Floats:
        """Return the means in float64, with zeros for the clusters that are not used."""
        means: Floats
        if self.n_words == 1 and self.dtype == np.float32:  # the last bits would never show
            means = totals[:, 0, :-1] / np.where(is_used, totals[:, 0, -1], np.inf)[:, np.newaxis]
            means *= 2.0**self.digit_bits / self.scales[:-1]
        else:
            means = np.zeros((len(totals), len(self.scales) - 1))
            means[is_used] = replace(self, dtype=np.dtype(np.float64)).means(totals[is_used])
        return means

    def means_at(
        self, words: Words, weights: Words, clusters: NDArray[Any], columns: NDArray[Any]
    ) -> NDArray[Any]:
        """Return some entries of `means`, given a line of `words` for each, and the last column."""
        return self._divide(words, weights[:, :, 0], clusters, self.scales[columns])

    def _divide(self, sums: Words, weights: Words, clusters: Any, scales: Floats) -> NDArray[Any]:
        if self.n_words == 1 and self.dtype == np.float32:
            quotient = sums[:, 0] / weights[clusters, 0]
        else:
            high, low = self._join(sums)
            weight, weight_low = (part[clusters] for part in self._join(weights))
            quotient = high / weight
            # One correction in twice the precision, so that equal rows get their own value back.
            # Where float64 holds both totals, as it does for whole numbers, it changes nothing.
            if np.count_nonzero(low) or np.count_nonzero(weight_low):
                product, error = _two_product(quotient, weight)
                quotient += ((((high - product) - error) + low) - quotient * weight_low) / weight
        return (quotient * (2.0**self.digit_bits / scales)).astype(self.dtype)

    def _split(self, value: Floats, words: list[Words] | None = None) -> list[Words]:
        """Return the digits of `value`, which is overwritten, in new `words` or the given ones."""
        words = words or [np.empty(value.shape, np.int64) for _ in range(self.n_words)]
        np.rint(value, out=words[0], casting="unsafe")
        for coarser, word in pairwise(words):
            value -= coarser
            value *= 2.0**self.digit_bits
            np.rint(value, out=word, casting="unsafe")
        return words

    def _join(self, totals: Words) -> tuple[Floats, Floats]:
        """Add up the words along axis 1, to a float64 and the remainder it could not hold."""
        high = totals[:, 0].astype(np.float64)
        low = (totals[:, 0] - high.astype(np.int64)).astype(np.float64)
        # Later words are 0 for whole numbers, such as the weights of unweighted rows.
        if self.n_words == 1 or not np.count_nonzero(totals[:, 1:]):
            return high, low
        for index in range(1, self.n_words):
            for half in (totals[:, index] & ~0xFFFFFFFF, totals[:, index] & 0xFFFFFFFF):
                high, error = _two_sum(high, half * 2.0 ** (-index * self.digit_bits))
                low += error
        return _two_sum(high, low)


def choose_grid(
    dtype: np.dtype[Any],
    n_rows: int,
    largest: Floats,
    smallest: Floats,
    spread: Floats,
    weight_range: tuple[float, float] | None,
    significant_bits: int = 53,
) -> Grid:
    """Pick the fewest words that keep every centre accurate, and the finest grid they allow.

    `largest` and `smallest` are each feature's extreme magnitudes above 0. Unweighted values with
    few `significant_bits` leave the later words 0, so going without those changes no centre.
    """
    grid = _finest_grid(dtype, n_rows, largest, weight_range)
    bits = int(_needed_bits(dtype, largest, smallest, spread, weight_range, significant_bits))
    n_words = -(-bits // grid.digit_bits)
    if n_words > MAX_WORDS:
        warn_caller(
            f"The values and weights span {bits} bits, and the centre sums hold "
            f"{MAX_WORDS * grid.digit_bits}. Centres of the smallest or lightest rows may be "
            "inaccurate. Remove extreme outliers, or set negligible values and weights to 0.",
            RuntimeWarning,
        )
    elif 0 < largest.max() < _LEAST_MAX_ABS:
        warn_caller(
            f"All values are below {_LEAST_MAX_ABS:g}, so their squared distances underflow "
            "float64 and the clusters may be wrong. Rescale the data.",
            RuntimeWarning,
        )
    return replace(grid, n_words=min(n_words, MAX_WORDS))


def choose_grids(
    dtype: np.dtype[Any],
    n_rows: int,
    largest: Floats,
    smallest: Floats,
    spread: Floats,
    weight_range: tuple[Floats, Floats] | None,
    significant_bits: int,
) -> tuple[Grid, Words]:
    """Do as `choose_grid` does for many sets. Also return the words of each, or 0 for a warning."""
    grid = _finest_grid(dtype, n_rows, largest, weight_range)
    bits = _needed_bits(dtype, largest, smallest, spread, weight_range, significant_bits)
    n_words, max_abs = -(-bits // grid.digit_bits), largest.max(axis=1)
    n_words[(n_words > MAX_WORDS) | ((max_abs > 0) & (max_abs < _LEAST_MAX_ABS))] = 0
    weight_scales = np.broadcast_to(grid.weight_scale, len(largest)).copy()
    return replace(grid, n_words=int(n_words.max()), weight_scale=weight_scales), n_words


def _finest_grid(dtype: np.dtype[Any], n_rows: int, largest: Floats, weight_range: Any) -> Grid:
    digit_bits = 62 - (n_rows - 1).bit_length()
    scales = np.full((*largest.shape[:-1], largest.shape[-1] + 1), 2.0**digit_bits)
    scales[..., :-1] = np.ldexp(1.0, np.minimum(digit_bits - np.frexp(largest)[1], _LARGEST_SHIFT))
    weight_scale = 1.0 if weight_range is None else np.ldexp(1.0, -_heaviest(weight_range))
    return Grid(dtype, 1, digit_bits, scales, weight_scale)


def _heaviest(weight_range: Any) -> Any:
    return np.maximum(np.frexp(weight_range[1])[1], -_LARGEST_SHIFT)


def _needed_bits(
    dtype: np.dtype[Any],
    largest: Floats,
    smallest: Floats,
    spread: Floats,
    weight_range: Any,
    significant_bits: int,
) -> Any:
    is_zero = largest == 0
    # Exponents of two steps that are fine enough. Every value is a multiple of `last_place`.
    least = np.frexp(np.where(is_zero, 1.0, smallest))[1]
    last_place = least - 1 - np.finfo(dtype).nmant
    below_spread = np.frexp(spread)[1] - 1 - _SPREAD_BITS[dtype.itemsize]
    if weight_range is None:
        last_place, weight_bits = np.maximum(last_place, least - significant_bits), 1
        step = np.where(spread > 0, np.maximum(below_spread, last_place), last_place)
    else:
        # A cluster may hold only the lightest rows, and a product is rounded in two parts.
        weight_span = _heaviest(weight_range) - np.frexp(weight_range[0])[1] + 2
        weight_bits = weight_span + _WEIGHT_BITS[dtype.itemsize]
        step = np.where(spread > 0, below_spread, last_place - _PRODUCT_GUARD_BITS)
        step -= weight_span[..., np.newaxis]
    return np.maximum(np.where(is_zero, 0, np.frexp(largest)[1] - step).max(axis=-1), weight_bits)


def _two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return the rounded sum and exactly what the rounding lost (Knuth)."""
    total = a + b
    b_share = total - a
    return total, (a - (total - b_share)) + (b - b_share)


def _two_product(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Return the rounded product and exactly what the rounding lost (Dekker), as an FMA would."""
    product = a * b
    a_high, a_low = _halves(a)
    b_high, b_low = _halves(b)
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(value: Floats) -> tuple[Floats, Floats]:
    stretched = value * (2.0**27 + 1)
    high = stretched - (stretched - value)
    return high, value - high
