"""Describes the sample of each set, as `Sample` does for one."""

from typing import Any

import numpy as np

from ..._core.arrays import Array
from ..._core.scaling import (
    FEWEST_DEVIATIONS,
    GOLDEN_STEPS,
    SAMPLE_SIZE,
    SCALE_EXPONENT_LIMIT,
    TRIMMED_SHARE,
    Scaling,
    sample_rows,
)
from ..._core.sets import SampleDescriptions, Sets, of_sets

_ROWS_FOR_SCALE = 16


class SetSamples:
    """A set with few rows of positive weight has a short sample, which infinities pad."""

    def __init__(self, data: Sets) -> None:
        n_rows = data.shape[1]
        rows = sample_rows(n_rows)[np.newaxis]
        self.n_positive = np.array([n_rows])
        if data.weights is not None:
            self.n_positive = np.count_nonzero(data.weights, axis=1)
            counts, size = self.n_positive[:, np.newaxis], rows.shape[1]
            steps = (GOLDEN_STEPS[:size] * counts).astype(np.int64)
            places = np.where(counts <= SAMPLE_SIZE, np.arange(size), steps)
            rows = np.take_along_axis((data.weights == 0).argsort(kind="stable"), places, axis=1)
        self._sizes = self.n_positive.clip(1, SAMPLE_SIZE)[:, np.newaxis]
        self._data, self._rows = data, rows
        self.origins, self.spread, self._radii = data.describe_sample(rows, self._sizes)

    def scaling(self) -> Scaling:
        limit, exponents = SCALE_EXPONENT_LIMIT[self.origins.itemsize], np.frexp(self._radii)[1]
        scales: Any = np.ldexp(1.0, (2 - exponents).clip(-limit, limit))  # one for each set
        return Scaling(self.origins, scales)

    def is_inflated(self, numbers: Array, variances: Array, factor: float) -> Array:
        """Mark at least those of some sets whose variance is so many times the trimmed one."""
        if not len(numbers):
            return np.zeros(0, bool)
        values = padded_sample(self._data, self._rows, self._sizes)[numbers]
        offsets = np.subtract(values, self.origins[numbers, np.newaxis], dtype=np.float64)
        radii = np.einsum("sij,sij->si", offsets, offsets)
        n_kept = (of_sets(self._sizes, numbers) * (1 - TRIMMED_SHARE)).astype(int).clip(min=1)
        is_kept = radii.argsort().argsort() < n_kept
        means = np.where(is_kept[:, :, np.newaxis], offsets, 0).sum(axis=1) / n_kept
        totals = radii.sum(axis=1, where=is_kept) / n_kept[:, 0] - np.square(means).sum(axis=1)
        # A tenth is left for rounding, and for rows that tie to be trimmed.
        return ~(variances[numbers] <= 0.9 * factor * totals / offsets.shape[2])


def padded_sample(data: Sets, rows: Array, sizes: Array) -> Array:
    values = data.take(rows)
    if (is_padding := np.arange(rows.shape[1]) >= sizes).any():
        values[np.broadcast_to(is_padding, values.shape[:2])] = np.inf
    return values


def describe_by_sorting(values: Array, sizes: Array) -> SampleDescriptions:
    """Implement `Sets.describe_sample` on a padded sample."""
    by_feature = values.swapaxes(1, 2).copy()
    by_feature.sort()
    origins = _at(by_feature, (sizes - 1) // 2)

    def spread() -> Array:
        gaps = by_feature - origins[:, :, np.newaxis]
        medians, counts = _median_above_zero(np.abs(gaps, out=gaps), sizes)
        return np.where(counts < FEWEST_DEVIATIONS, 0, medians.astype(np.float64))

    gaps = np.abs(values[:, :_ROWS_FOR_SCALE] - origins[:, np.newaxis])
    radii, _ = _median_above_zero(gaps.max(axis=2)[:, np.newaxis], sizes.clip(max=_ROWS_FOR_SCALE))
    return SampleDescriptions(origins, spread, radii[:, 0])


def _at(lines: Array, places: Array) -> Array:
    return np.take_along_axis(lines, places[:, :, np.newaxis], axis=2)[:, :, 0]


def _median_above_zero(lines: Array, sizes: Array) -> tuple[Array, Array]:
    """Sort padded lines of magnitudes. Return the median of those above 0, and their count."""
    lines.sort()
    counts = sizes - np.minimum((lines == 0).argmin(axis=2), sizes)
    counts[_at(lines, sizes - 1) == 0] = 0
    return _at(lines, sizes - 1 - counts // 2), counts
