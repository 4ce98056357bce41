"""Nearest centres, and the distances of rows from their own."""

import math
from collections.abc import Callable

from ..._core.arrays import Array, DeviceArray, same_partition
from ..._core.results import Farthest, Quality
from ..._core.scaling import Scaling
from ..._core.weights import units_by_cluster
from ..distances import inertia
from ..rows.normalize import label_zero_rows
from ..rows.readers import RowReader
from ..rows.weights import DeviceWeights
from ..runtime.transfer import download, to_current_gpu
from .assigners import Assigner, Assigners, can_label_unchecked, label_rows, label_unchecked_rows
from .bands import label_by_bands
from .screen.labelling import ScreenAssigner
from .several.select import are_crowded, several_nearest


class CudaSearch:
    """Implements `CenterSearch`. `is_zero` marks the rows without a direction, if there are any."""

    def __init__(
        self, reader: RowReader, weights: DeviceWeights, is_zero: DeviceArray, scaling: Scaling
    ) -> None:
        self.rows, self.weights, self.scaling = reader.rows, weights, scaling
        self._is_zero, self._reader = is_zero, reader
        self.forget_assigners()

    def forget_assigners(self) -> None:
        self._assigners = Assigners(self.rows, self.scaling)
        self._latest_assigner: dict[int, Assigner] = {}

    def new_assigner(self, n_clusters: int) -> Assigner:
        self._latest_assigner.clear()  # first, so that the new one can take its memory
        return self._latest_assigner.setdefault(n_clusters, self._assigners.make(n_clusters))

    def nearest(self, centers: Array, within: float = math.inf) -> DeviceArray:
        return self._relabel_zero_rows(
            self._nearest(centers, to_current_gpu(centers), within=within)
        )

    def nearest_in_one_pass(self, centers: Array) -> DeviceArray | None:
        rows, scaling = self.rows, self.scaling
        if not can_label_unchecked(rows, scaling, len(centers)) or are_crowded(
            rows, centers, scaling
        ):
            return None
        labels = label_unchecked_rows(rows, scaling, centers)
        return None if labels is None else self._relabel_zero_rows(labels)

    def several_nearest(
        self, centers: Array, n_nearest: int, prices: Array | None = None
    ) -> tuple[DeviceArray, DeviceArray]:
        is_crowded = prices is None and are_crowded(self.rows, centers, self.scaling)
        wanted = (to_current_gpu(centers), n_nearest, is_crowded)
        on_gpu = None if prices is None else to_current_gpu(prices)
        return several_nearest(self.rows, self._assigners, self._is_zero, *wanted, on_gpu)

    def own_costs(self, centers: Array, labels: Array, prices: Array) -> DeviceArray:
        on_gpu = to_current_gpu(labels)
        costs = inertia.own_distances(self.rows, to_current_gpu(centers), on_gpu)
        costs += to_current_gpu(prices).take(on_gpu)
        return costs

    def assess(
        self, centers: Array, known: DeviceArray | None, within: float = math.inf
    ) -> tuple[DeviceArray, Callable[[], Quality]]:
        on_gpu = to_current_gpu(centers)
        labels = self._relabel_zero_rows(self._nearest(centers, on_gpu, known, within))
        return labels, inertia.quality(self.rows, self.weights.on_gpu, on_gpu, labels)

    def cluster_errors(self, centers: Array, labels: DeviceArray, unit: float) -> Array:
        squared = inertia.own_distances(self.rows, to_current_gpu(centers), labels)
        return download(units_by_cluster(squared, self.weights.on_gpu, labels, len(centers), unit))

    def farthest(self, centers: Array, known: DeviceArray | None, count: int) -> Farthest:
        labels = self._nearest(centers, on_gpu := to_current_gpu(centers), known)
        return inertia.farthest(self.rows, self.weights.on_gpu, on_gpu, labels, count)

    def own_distances(self, centers: Array) -> tuple[Array, Array]:
        labels = self._nearest(centers, on_gpu := to_current_gpu(centers))
        return download(labels), download(inertia.own_distances(self.rows, on_gpu, labels))

    def pair(self, rows: Array, others: Array) -> tuple[Array, Array]:
        queries, targets = self._reader.subset(rows), self._reader.gather(others)
        assigner = Assigners(queries, self.scaling).make(len(targets))
        nearest = label_rows(assigner, targets, len(queries))
        return download(nearest), download(inertia.own_distances(queries, targets, nearest))

    def same_partition(self, labels: DeviceArray, others: DeviceArray, n_clusters: int) -> bool:
        # Two partitions that differ nearly always do so within their first rows.
        parts = (slice(16 * n_clusters + 1024), slice(None))
        return all(
            same_partition(download(labels[part]), download(others[part]), n_clusters)
            for part in parts
        )

    def _nearest(
        self,
        centers: Array,
        on_gpu: DeviceArray,
        known: DeviceArray | None = None,
        within: float = math.inf,
    ) -> DeviceArray:
        if known is not None:
            return known
        if are_crowded(self.rows, centers, self.scaling):
            labels = several_nearest(self.rows, self._assigners, None, on_gpu, 1, True)[0].reshape(
                -1
            )
        else:
            labels = self._screened(centers, on_gpu)
        if within < math.inf:
            inertia.unlabel_far_rows(self.rows, on_gpu, within, labels)
        return labels

    def _screened(self, centers: Array, on_gpu: DeviceArray) -> DeviceArray:
        # Between iterations the latest run's scratch space is free.
        assigner = self._latest_assigner.get(len(centers)) or self.new_assigner(len(centers))
        if self.scaling.is_collapsed and isinstance(assigner, ScreenAssigner):
            return label_by_bands(self.rows, assigner, self.scaling, centers)
        return label_rows(assigner, on_gpu, len(self.rows))

    def _relabel_zero_rows(self, labels: DeviceArray) -> DeviceArray:
        if self._is_zero is not None:
            labels = labels.copy()  # they may be those that a run goes on from
            label_zero_rows(self._is_zero, labels)
        return labels
