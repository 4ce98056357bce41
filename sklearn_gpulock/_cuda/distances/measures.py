"""Tables and sums over the distances of all rows to all centres."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array, DeviceArray
from ..._core.fuzziness import Fuzziness
from ..._core.results import FuzzyQuality
from ..._core.scaling import Scaling
from ..rows.matrix import Matrix, is_narrow
from ..rows.weights import DeviceWeights
from ..runtime.transfer import to_current_gpu
from .byte_rows import byte_distances
from .split.tables import split_distances
from .transform import PLAIN, DistanceBatches

LEAST_FLOAT32_M = 1.05
"""Nearer to 1, m magnifies the rounding of a float32 distance past what memberships can bear."""
# Beyond this, u^m does the same to the rounding of a logarithm.
_LARGEST_M = 8.0
FLOAT32_RANGE = 2.0**100


def fits_float32(
    rows: Matrix, fuzziness: Fuzziness, scaling: Scaling, max_abs: float, centers: Array
) -> bool:
    """Say whether the rows can be read in float32, and nothing is out of its range."""
    noise_distance = fuzziness.noise_distance if fuzziness.has_noise else 1
    return (
        (rows.dtype == np.float32 or is_narrow(rows))
        and fuzziness.m <= _LARGEST_M
        and scaling.scale < 2.0**60
        and max(max_abs, float(np.abs(centers).max()), noise_distance, 1 / noise_distance)
        < FLOAT32_RANGE
    )


class CudaDistances(NamedTuple):
    """Implements `CenterDistances`. Tables go to the host if `to_host`."""

    rows: Matrix
    weights: DeviceWeights
    scaling: Scaling
    max_abs: float
    is_spherical: bool
    to_host: bool
    centers: Array

    def euclidean(self) -> DeviceArray:
        rows, centers = self.rows, self.centers
        table = split_distances(rows, centers, self.scaling.origin, self.max_abs, self.to_host)
        if table is None and not self.is_spherical:
            table = byte_distances(rows, centers, self.max_abs, self.to_host)
        if table is not None:
            return table
        return DistanceBatches(rows, to_current_gpu(centers), rows.dtype).distances(self.to_host)

    def memberships(self, fuzziness: Fuzziness) -> DeviceArray:
        return self._batches(fuzziness).memberships(fuzziness, self.to_host)

    def fuzzy_quality(self, fuzziness: Fuzziness) -> Callable[[], FuzzyQuality]:
        fetch = self._total("Quality", fuzziness)
        return lambda: FuzzyQuality(*fetch())

    def entropy(self, fuzziness: Fuzziness) -> float:
        return self._total("Entropy", fuzziness)()[0]

    def silhouette(self) -> float:
        return self._total("Silhouette", PLAIN)()[0]

    def _total(self, measure: str, fuzziness: Fuzziness) -> Callable[[], list[float]]:
        return self._batches(fuzziness).total(measure, fuzziness, self.weights.on_gpu)

    def _batches(self, fuzziness: Fuzziness) -> DistanceBatches:
        rows, centers = self.rows, self.centers
        if fuzziness.m >= LEAST_FLOAT32_M and fits_float32(
            rows, fuzziness, self.scaling, self.max_abs, centers
        ):
            rounded = centers.astype(np.float32, copy=False)
            # Far from the origin, rounding a centre would show. Unit rows are rounded as much.
            if self.is_spherical or np.array_equal(rounded, centers):
                return DistanceBatches(rows, to_current_gpu(rounded), np.float32)
        return DistanceBatches(rows, to_current_gpu(centers), np.float64)
