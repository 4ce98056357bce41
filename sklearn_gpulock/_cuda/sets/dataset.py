"""Many dense data sets that one GPU holds, as `Sets`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import cupy
import numpy as np

from ..._core.arrays import Array, DeviceArray
from ..._core.protocols import Fit, GreedyStart
from ..._core.scaling import Scaling
from ..._core.sets import SampleDescriptions, Sets
from ..._core.statistics import FeatureSummary
from ..assign.assigners import label_rows
from ..assign.search import CudaSearch
from ..distances.inertia import own_distances
from ..opening import gpu_job, put_on_gpu
from ..rows import statistics
from ..rows.matrix import DenseMatrix, is_aligned
from ..rows.normalize import label_zero_rows, normalized
from ..rows.readers import DenseReader
from ..rows.sample import describe_sample
from ..rows.weights import DeviceWeights
from ..runtime.set_axis import SetAxis
from ..runtime.transfer import download, to_current_gpu
from ..seeding.kmeans_plusplus import kmeans_plusplus
from ..seeding.screen.rounds import QuantizedRows
from ..seeding.state import SamplingWeights
from .runs import CudaSetRuns


def are_aligned_alike(X: DeviceArray) -> bool:
    """Say whether one way of loading rows suits all sets. Alignment repeats after four."""
    return len({is_aligned(X[number]) for number in range(min(len(X), 4))}) == 1


def max_abs_of_stack(stack: DeviceArray) -> float:
    """Return the largest magnitude in a 3-D float array. It is finite only if all values are."""
    with gpu_job(stack.device.id):
        return statistics.max_abs(DenseMatrix(stack.reshape(-1, stack.shape[2])))()


@contextmanager
def open_sets(
    X: Any, places: Array, weights: Array | None, dtype: Any, is_spherical: bool, gpu: int
) -> Iterator[Sets]:
    """Make `gpu` the current one, and open on it the sets at some places of X."""
    with gpu_job(gpu):
        data = CudaSets(put_on_gpu(X), places, weights, dtype, is_spherical)
        try:
            yield data
        finally:
            vars(data).clear()  # the caller's frame may outlive the job, in a traceback


class CudaSets:
    """Implements `Sets`, which documents the methods."""

    def __init__(
        self, X: DeviceArray, places: Array, weights: Array | None, dtype: Any, is_spherical: bool
    ) -> None:
        self.shape, self.dtype = (len(places), X.shape[1], X.shape[2]), dtype
        self.is_spherical, self._axis = is_spherical, SetAxis(len(places))
        self._rows: Any = DenseMatrix(self._axis.adopt(X, places), dtype)
        self._is_zero = None
        if is_spherical:
            with self._axis.entered():
                self._rows, self._is_zero = normalized(self._rows)
                if self._is_zero is not None:
                    given = 1.0 if weights is None else weights
                    weights = np.where(download(self._is_zero), 0.0, given)
        self.weights = weights
        self._weights = None if weights is None else self._upload(weights)

    def _upload(self, stack: Array) -> DeviceArray:
        return self._axis.adopt(to_current_gpu(stack))

    def take(self, rows: Array) -> Array:
        chosen = self._upload(rows.astype(np.int64, copy=False))
        with self._axis.entered():
            return download(statistics.gather_rows(self._rows, chosen))

    def describe_sample(self, rows: Array, sizes: Array) -> SampleDescriptions:
        chosen, sizes = self._upload(rows.astype(np.int64)), sizes[:, 0].astype(np.int64)
        with self._axis.entered():
            origins, spread, radii = describe_sample(self._rows, chosen, sizes)
        return SampleDescriptions(origins, lambda: spread, radii)

    def summarize(self, origins: Array) -> Callable[[], FeatureSummary]:
        origin = self._upload(origins.astype(np.float64))
        with self._axis.entered():
            queued = statistics.summarize(self._rows, origin)

        def wait() -> FeatureSummary:
            with self._axis.entered():
                return queued()

        return wait

    def set_scaling(self, scaling: Scaling, max_abs: Array) -> None:
        reader, weights = DenseReader(self._rows, None), DeviceWeights(self._weights, self.shape[1])
        scaling = scaling._replace(origin=self._upload(scaling.origin))
        self.search = CudaSearch(reader, weights, self._is_zero, scaling)

    def kmeans_plusplus(self, first_rows: Array, draws: Array) -> Array:
        heaviest: Any = 1 if self.weights is None else self.weights.max(axis=1)

        def quantize() -> QuantizedRows:
            self.search.forget_assigners()
            return QuantizedRows(self._rows, self.search.scaling, np.ones(self.shape[2]))

        def new_sampling(cap: float, n_slots: int) -> SamplingWeights:
            return SamplingWeights(cupy.empty(self.shape[1]), self._weights, heaviest, cap, n_slots)

        seeding = GreedyStart(cast(int, first_rows), draws)  # a launch takes one for each set
        with self._axis.entered():
            return kmeans_plusplus(self._rows, quantize, new_sampling, [seeding])[0]

    def start(self, fit: Fit, centers: DeviceArray) -> CudaSetRuns:
        return CudaSetRuns(self._axis, self.search, self._is_zero, fit, centers)

    def several_nearest(self, centers: Array, n_nearest: int) -> tuple[DeviceArray, DeviceArray]:
        on_gpu, axis = self._upload(centers), self._axis
        with axis.entered():
            if n_nearest > 1:
                found = self.search.several_nearest(on_gpu, n_nearest)
            else:
                labels = label_rows(self.search.new_assigner(len(on_gpu)), on_gpu, self.shape[1])
                if self._is_zero is not None:
                    label_zero_rows(self._is_zero, labels)
                found = labels, own_distances(self._rows, on_gpu, labels)
        labels, squared = (axis.stack(each.reshape(-1, n_nearest)) for each in found)
        return cupy.ascontiguousarray(labels), cupy.ascontiguousarray(squared)

    def to_host(self, array: DeviceArray) -> Array:
        return download(array)
