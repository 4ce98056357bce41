"""What is known of all the rows before a fit, and the checks on their values."""

import math
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, as_dense
from .fixed_point import Grid
from .normalization import unit_rows
from .scaling import Scaling


class FeatureSummary(NamedTuple):
    """One float64 value per feature, over some rows and without weights."""

    largest: Array
    """The largest magnitude: NaN if the feature holds one, else infinite if it holds that."""
    smallest: Array
    """The smallest magnitude above zero, or infinity if there is none."""
    deviation: Array
    """The sum of `x - origin`."""
    squared_deviation: Array
    """The sum of `(x - origin) ** 2`."""

    @classmethod
    def of_no_rows(cls, n_features: int) -> "FeatureSummary":
        zeros = np.zeros(n_features)
        return cls(zeros, np.full(n_features, np.inf), zeros, zeros)

    def merged(self, other: "FeatureSummary") -> "FeatureSummary":
        return FeatureSummary(
            np.maximum(self.largest, other.largest),
            np.minimum(self.smallest, other.smallest),
            self.deviation + other.deviation,
            self.squared_deviation + other.squared_deviation,
        )

    def mean_variance(self, n_rows: int) -> Any:
        variances = self.squared_deviation / n_rows - (self.deviation / n_rows) ** 2
        return np.maximum(variances.sum(axis=-1) / variances.shape[-1], 0.0)


class Description(NamedTuple):
    """What a `Sample` says, and the summary of all rows about its origin."""

    scaling: Scaling
    spread: Array
    summary: FeatureSummary


class DataStatistics(NamedTuple):
    """Every block of the rows works to the same one.

    The grid follows from a sample and from extremes. Neither depends on the order of a sum, so
    every device arrives at the same grid.
    """

    n_rows: int
    summary: FeatureSummary
    max_abs: float
    scaling: Scaling
    grid: Grid
    is_spherical: bool
    """Whether rows and centres are unit vectors."""
    variance: float
    """The mean of the features' unweighted variances, to which `tol` is relative."""

    def centers_from(self, means: Any, old: Array) -> Array:
        """Return the centres for dense or CSR means. One without a direction moves nothing."""
        if not self.is_spherical:
            return means if isinstance(means, np.ndarray) else means.toarray()
        centers = as_dense(unit_rows(means, means.dtype))
        has_no_direction = ~centers.any(axis=1)
        centers[has_no_direction] = old[has_no_direction]
        return centers


def is_usable(max_abs: float, n_rows: int, n_features: int) -> bool:
    """Say whether squared distances, and their sum, are finite for values up to `max_abs`."""
    return math.isfinite(4 * max_abs * max_abs * n_features * n_rows)


def check_values(largest: Array, n_rows: int, name: str = "X") -> None:
    """Refuse values whose distances cannot be computed, given each feature's largest magnitude."""
    max_abs = float(largest.max())
    if not math.isfinite(max_abs):
        found = "NaN" if math.isnan(max_abs) else "infinity"
        raise ValueError(
            f"Input {name} contains {found}, in feature {int(largest.argmax())}. Drop those rows "
            "or fill them in, for instance with sklearn.impute.SimpleImputer."
        )
    if not is_usable(max_abs, n_rows, len(largest)):
        raise ValueError(
            f"Input {name} contains a value too large ({max_abs:.3g}): its squared distances "
            "overflow float64. Rescale the data."
        )
