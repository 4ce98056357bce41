"""Rows held in one GPU's memory, as a `Source`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import cupy
import numpy as np

from .._engine.fixed_point import Grid
from .._engine.protocols import Array, DeviceArray, Fit, FuzzyQuality, Quality
from .._engine.strategies import LOCK_TYPES, STRATEGIES, Strategy
from .._engine.survey import FeatureSummary, Frame
from . import measures, seeding, survey
from .accumulation import Accumulator, TableAccumulator
from .arithmetic import choose_arithmetic, float32_serves
from .assignment import Assigner, ScreenAssigner, choose_assigner, label_rows
from .cover import CudaCover
from .distances import DistanceBatches
from .pulls import choose_pulls
from .run import CudaDescent, CudaRun, fuzzy_descent
from .segments import SegmentAccumulator
from .shells import label_by_shells
from .transfer import download, to_current_gpu

# A look at the progress drains the queue, and an iteration queued in vain costs its launches.
_MOST_QUEUED_ITERATIONS = 10
# Rows x features x centres between two looks, which is when Ctrl-C gets through.
_QUEUED_WORK = 2**41
# Side-by-side runs save waits, which matters only while what each holds is small.
_MOST_RUNS, _SIDE_BY_SIDE_VALUES = 10, 2**23


class CudaRows:
    def __init__(self, rows: Any, weights: Array | None, strategy: Strategy, lock: str) -> None:
        self.shape: tuple[int, int] = rows.shape
        self.dtype = rows.dtype
        self.weights = weights
        self._came_from_host = isinstance(rows, np.ndarray)
        self._rows = to_current_gpu(rows)
        self._weights = None if weights is None else to_current_gpu(weights)
        self._strategy, self._lock = strategy, lock
        self._latest_centers: tuple[Array | None, DeviceArray] = (None, None)

    def take(self, rows: Array) -> Array:
        return survey.take_rows(self._rows, rows)

    def summarize(self, origin: Array) -> FeatureSummary:
        self._summary = survey.summarize(self._rows, origin)
        self._peak = float(self._summary.largest.max())
        return self._summary

    def peak(self) -> float:
        self._peak = survey.peak(self._rows)
        return self._peak

    def prepare(self, frame: Frame, n_clusters: int) -> None:
        self._frame, self._n_clusters = frame, n_clusters
        vars(self).pop("_assigner", None)

    @cached_property
    def _assigner(self) -> Assigner:
        """Made on first use, because `distances` needs no fp16 copy."""
        return choose_assigner(self._rows, self._frame, self._n_clusters)

    def kmeans_plusplus(self, first_row: int, draws: Array) -> Array:
        return seeding.kmeans_plusplus(self._rows, self._weights, first_row, draws)

    def cover(self, most_at_once: int) -> CudaCover:
        vars(self).pop("_assigner", None)  # there is room for one fp16 copy
        assigner = choose_assigner(self._rows, self._frame, most_at_once)
        return CudaCover(self._rows, self._weights, assigner)

    def pair(self, rows: Array, others: Array) -> tuple[Array, Array]:
        askers, hosts = survey.gather_rows(self._rows, rows), survey.gather_rows(self._rows, others)
        nearest = label_rows(choose_assigner(askers, self._frame, len(hosts)), hosts, len(askers))
        return download(nearest), measures.own_distances(askers, hosts, nearest)

    def iterations_per_look(self) -> int:
        work: int = self._rows.size * self._n_clusters
        return max(1, min(_MOST_QUEUED_ITERATIONS, _QUEUED_WORK // work))

    def runs_at_once(self) -> int:
        n_rows, n_features = self.shape
        values = (n_rows + 64 * self._n_clusters) * n_features + n_rows * self._n_clusters
        return max(1, min(_MOST_RUNS, _SIDE_BY_SIDE_VALUES // values))

    def start(self, centers: Array, fit: Fit) -> CudaRun:
        assigner = self._assigner  # first, so that the GPU packs the rows while the rest is set up
        accumulator = self.accumulator(self._rows, self._weights, fit.n_clusters, fit.grid)
        return CudaRun(centers, self.shape[0], fit, assigner, accumulator)

    def start_fuzzy(self, centers: Array, fit: Fit) -> CudaDescent:
        assert fit.m is not None, "a fuzzy fit has an exponent"
        vars(self).pop("_assigner", None)  # its fp16 copy makes room for the split one
        n_rows, n_features = self.shape
        arithmetic = choose_arithmetic(
            fit.m, self._frame, self._summary, n_rows, self.weights, centers
        )
        kind = choose_pulls(n_features, fit.n_clusters, arithmetic)
        pulls = kind(self._rows, self._weights, fit.n_clusters, fit.m, arithmetic)
        return fuzzy_descent(centers, fit, pulls, self.accumulator)

    def accumulator(
        self, rows: DeviceArray, weights: DeviceArray | None, n_clusters: int, grid: Grid
    ) -> Accumulator:
        if self._strategy.table == "segments":
            return SegmentAccumulator(rows, weights, n_clusters, grid)
        return TableAccumulator(rows, weights, n_clusters, grid, self._strategy, self._lock)

    def nearest(self, centers: Array) -> DeviceArray:
        if self._frame.is_collapsed and isinstance(self._assigner, ScreenAssigner):
            return label_by_shells(self._rows, self._assigner, self._frame, centers)
        return label_rows(self._assigner, self._on_gpu(centers), self.shape[0])

    def quality(self, centers: Array, labels: DeviceArray) -> Quality:
        return measures.quality(self._rows, self._weights, self._on_gpu(centers), labels)

    def farthest(self, centers: Array, labels: DeviceArray, count: int) -> tuple[Array, Array]:
        return measures.farthest(self._rows, self._weights, self._on_gpu(centers), labels, count)

    def distances(self, centers: Array) -> DeviceArray:
        return DistanceBatches(self._rows, self._on_gpu(centers), self.dtype).distances(
            self._came_from_host
        )

    def memberships(self, centers: Array, m: float) -> DeviceArray:
        return self._distance_batches(centers, m).memberships(m, self._came_from_host)

    def fuzzy_quality(self, centers: Array, m: float) -> Callable[[], FuzzyQuality]:
        fetch = self._distance_batches(centers, m).total("Quality", m, self._weights)
        return lambda: FuzzyQuality(*fetch())

    def entropy(self, centers: Array, m: float) -> float:
        return self._distance_batches(centers, m).total("Entropy", m, self._weights)()[0]

    def silhouette(self, centers: Array) -> float:
        return self._distance_batches(centers, 2).total("Silhouette", 2, self._weights)()[0]

    def _distance_batches(self, centers: Array, m: float) -> DistanceBatches:
        in_float32 = float32_serves(m, self._frame, self._peak, centers)
        return DistanceBatches(
            self._rows, self._on_gpu(centers), np.float32 if in_float32 else np.float64
        )

    def to_host(self, array: DeviceArray) -> Array:
        return download(array)

    def _on_gpu(self, centers: Array) -> DeviceArray:
        """Upload centres, unless they are the ones that the previous call was about."""
        if self._latest_centers[0] is not centers:
            self._latest_centers = (centers, to_current_gpu(centers))
        return self._latest_centers[1]


@contextmanager
def open_rows(
    rows: Any, weights: Array | None, gpu: int, lock_strategy: str, lock_type: str
) -> Iterator[CudaRows]:
    """Make `gpu` the current one, and put a NumPy or CuPy matrix on it."""
    with cupy.cuda.Device(gpu):
        yield CudaRows(rows, weights, STRATEGIES[lock_strategy], LOCK_TYPES[lock_type])
