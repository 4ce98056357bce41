"""The shift and scale under which rows are screened, and the sample from which they come.

Medians come from a small sample at fixed positions, so every device arrives at the same ones.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array

SAMPLE_SIZE = 128
_CENTERS_TO_JUDGE_BY = 32
# With fewer values off the median, an outlier could be the typical one.
FEWEST_DEVIATIONS = 8
TRIMMED_SHARE = 1 / 32
GOLDEN_STEPS = np.arange(1, SAMPLE_SIZE + 1) * (math.sqrt(5) - 1) / 2 % 1
# Beyond these, underflow in the data's own dtype would show in the screens' error bounds.
SCALE_EXPONENT_LIMIT = {4: 80, 8: 400}
_CENTER_SCALE_EXPONENT_LIMIT = 40
# The centres of sparse rows are 0 in most of so many.
_MANY_FEATURES = 2**14
# Once scaled, so that a typical row reaches 2 to 4.
_COLLAPSED_RADIUS = 0.125


class Scaling(NamedTuple):
    """The screens work on `(x - origin) * scale`. Any gives exact labels; a good one is fast.

    `origin` has the data's dtype. `scale` is a power of two that brings a typical row's largest
    coordinate to between 2 and 4. Pickles hold the fields by position.
    """

    origin: Array
    scale: float
    is_collapsed: bool = False
    """Whether most centres are far nearer to the origin than the rows are."""

    def center_scale_for(self, radius: float) -> float:
        """Return the further power of two that brings centres within `radius` to the rows' size."""
        room = SCALE_EXPONENT_LIMIT[self.origin.itemsize] - math.log2(self.scale)
        wanted = 2 - math.frexp(radius * self.scale)[1] if radius else math.inf
        return 2.0 ** max(0, min(wanted, room, _CENTER_SCALE_EXPONENT_LIMIT))


def scaling_at(origin: Array, typical_radius: float) -> Scaling:
    limit = SCALE_EXPONENT_LIMIT[origin.itemsize]
    return Scaling(origin, 2.0 ** min(max(2 - math.frexp(typical_radius)[1], -limit), limit))


def sample_rows(n_rows: int, most: int = SAMPLE_SIZE) -> Array:
    """Choose rows at steps that no period in the data lines up with."""
    if n_rows <= most:
        return np.arange(n_rows)
    return (GOLDEN_STEPS[:most] * n_rows).astype(np.int64)


class Sample:
    """Describes a few dense or CSR rows."""

    def __init__(self, rows: Any) -> None:
        self._n_features, self._used = rows.shape[1], None
        if not isinstance(rows, np.ndarray):
            self._used = np.unique(rows.indices)
            rows = rows[:, self._used].toarray()
        elif rows.shape[1] >= _MANY_FEATURES:
            self._used = np.flatnonzero((rows != 0).any(axis=0))
            rows = rows.take(self._used, axis=1)
        self._values, self._by_feature = rows, rows.T.copy()
        self._by_feature.sort(axis=1)
        self._medians = self._by_feature[:, (len(rows) - 1) // 2].copy()
        self.origin = self._for_all_features(self._medians)
        """Each feature's median."""

    @classmethod
    def of(cls, rows: Array) -> "Sample":
        """Describe enough of some centres to build a scaling, on which only speed depends."""
        return cls(rows[sample_rows(len(rows), _CENTERS_TO_JUDGE_BY)])

    @cached_property
    def radii(self) -> list[float]:
        """Each row's largest distance from the origin along a feature, from least to largest."""
        radii = np.maximum.reduce(_distances(self._values, self._medians), axis=1, initial=0)
        radii.sort()
        return radii.tolist()

    def scaling(self) -> Scaling:
        radii = self.radii
        return scaling_at(self.origin, radii[len(radii) - 1 - (len(radii) - radii.count(0)) // 2])

    def spread(self) -> Array:
        """Return each feature's median of non-zero distances to the origin, or 0 if too few."""
        ordered = _distances(self._by_feature, self._medians[:, np.newaxis])
        ordered.sort(axis=1)
        counts = np.add.reduce(ordered != 0, axis=1)
        medians = ordered[np.arange(len(ordered)), ordered.shape[1] - 1 - counts // 2]
        medians[counts < FEWEST_DEVIATIONS] = 0
        return self._for_all_features(medians.astype(np.float64))

    def trimmed_variance(self) -> float:
        """Return the mean of the features' variances, without the few farthest rows."""
        offsets = np.subtract(self._values, self._medians, dtype=np.float64)
        nearest_first = np.einsum("ij,ij->i", offsets, offsets).argsort()
        n_kept = max(int(len(offsets) * (1 - TRIMMED_SHARE)), 1)
        return float(offsets[nearest_first[:n_kept]].var(axis=0).sum()) / self._n_features

    def _for_all_features(self, of_used: Array) -> Array:
        if self._used is None:
            return of_used
        values = np.zeros(self._n_features, of_used.dtype)
        values[self._used] = of_used
        return values


def _distances(values: Array, medians: Array) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):  # `check_values` names these afterwards
        gaps = values - medians
    return np.abs(gaps, out=gaps)


def scaling_around(centers: Array, rows: Scaling | None = None) -> Scaling:
    """Return a scaling around final centres that holds the rows too, if theirs is given."""
    sample = Sample.of(centers)
    scaling, radii = sample.scaling(), sample.radii
    rows = rows or scaling
    is_collapsed = len(centers) > 1 and radii[len(radii) // 2] < _COLLAPSED_RADIUS / rows.scale
    return Scaling(scaling.origin, min(scaling.scale, rows.scale), is_collapsed)
