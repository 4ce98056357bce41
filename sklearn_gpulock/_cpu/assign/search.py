"""Nearest centres, and the distances of rows from their own."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ..._core.arrays import Array, DeviceArray, as_dense, same_partition
from ..._core.results import Farthest, Quality
from ..._core.weights import units_by_cluster, weighted
from ..rows.protocols import Block
from ..rows.stored import stored_rows
from ..runtime.threads import chunks
from .labeller import Labeller
from .lazy_costs import LazyCosts, PairDistances
from .several import SeveralNearest

# Far more than the share by which a quick distance differs from the exact one.
_QUICK_ERROR = 2.0**-24


def _least_of_largest(values: Array, count: int) -> float:
    """Go by chunks, as `partition` copies what it is given."""
    largest = values[:0]
    for part in chunks(len(values), values.itemsize):
        both = np.append(largest, values[part])
        largest = np.partition(both, max(len(both) - count, 0))[-count:]
    return float(largest[0])


class CpuSearch:
    """Implements `CenterSearch`. `is_zero` marks the rows without a direction, if there are any."""

    same_partition = staticmethod(same_partition)

    def __init__(self, labeller: Labeller, weights: Array | None, is_zero: Array | None) -> None:
        self.rows, self.workers, self.origin = labeller.rows, labeller.workers, labeller.origin
        self.labeller, self.weights, self._is_zero = labeller, weights, is_zero
        self._latest_pairs: PairDistances | None = None

    def nearest(self, centers: Array, within: float = math.inf) -> Array:
        labels = self.labeller.nearest(centers)
        if within < math.inf:
            self._unlabel_far_rows(centers, labels, within)
        return self._relabel_zero_rows(labels)

    def nearest_in_one_pass(self, centers: Array) -> None:
        return None

    def several_nearest(
        self, centers: Array, n_nearest: int, prices: Array | None = None
    ) -> tuple[Array, DeviceArray]:
        several = SeveralNearest(self.labeller, centers, n_nearest, prices)
        if prices is None or not self.rows.is_sparse:
            return several.find(self._is_zero)
        labels = several.find_labels(self._is_zero)
        rows = np.arange(len(labels))[:, np.newaxis]
        return labels, LazyCosts(self._pairs(centers), prices, rows, labels)

    def own_costs(self, centers: Array, labels: Array, prices: Array) -> DeviceArray:
        if self.rows.is_sparse:
            return LazyCosts(self._pairs(centers), prices, np.arange(len(labels)), labels.copy())
        return self._measure_all(self.rows.distances_to(centers).exact, labels) + prices[labels]

    def own_distances(self, centers: Array) -> tuple[Array, Array]:
        labels = self.labeller.nearest(centers)
        return labels, self._measure_all(self.rows.distances_to(centers).exact, labels)

    def pair(self, rows: Array, others: Array) -> tuple[Array, Array]:
        queries = stored_rows(self.rows.read(rows))
        labeller = Labeller(queries, self.workers, self.origin, self.labeller.scale)
        return CpuSearch(labeller, None, None).own_distances(as_dense(self.rows.read(others)))

    def assess(
        self, centers: Array, known: Array | None, within: float = math.inf
    ) -> tuple[Array, Callable[[], Quality]]:
        labels = self.nearest(centers, within) if known is None else self._relabel_zero_rows(known)
        own, is_used = self.rows.distances_to(centers), np.zeros(len(centers) + 1, bool)

        def inertia(part: slice) -> float:
            is_used[labels[part]] = True
            squared = own.quick(self.rows.read(part), labels[part])
            if is_used[-1]:  # the place of label -1
                squared[labels[part] < 0] = 0
            return float(weighted(squared, self.weights, part).sum())

        inertias = self.workers.map(inertia, chunks(len(labels), 8 * self.rows.width))
        return labels, partial(Quality, sum(inertias), is_used[:-1])

    def cluster_errors(self, centers: Array, labels: Array, unit: float) -> Array:
        squared = self._measure_all(self.rows.distances_to(centers).exact, labels)
        return units_by_cluster(squared, self.weights, labels, len(centers), unit)

    def farthest(self, centers: Array, known: Array | None, count: int) -> Farthest:
        labels = self.nearest(centers) if known is None else known
        rows, own = self.rows, self.rows.distances_to(centers)
        squared = self._measure_all(own.quick, labels)

        def settle(part: slice) -> None:
            numbers = contenders[part]
            squared[numbers] = own.exact(rows.read(numbers), labels[numbers])

        if self.weights is not None:
            squared[self.weights == 0] = 0
        error = 2 * (rows.shape[1] + 8)
        cutoff = _least_of_largest(squared, count) * (1 - error * 2.0**-50)
        contenders = np.flatnonzero(squared > max(cutoff - error * 2.0**-1074, 0))
        self.workers.map(settle, chunks(len(contenders), 8 * rows.width))
        chosen = contenders[np.argsort(-squared[contenders], kind="stable")[:count]]
        return Farthest(chosen, labels[chosen], squared[chosen])

    def _pairs(self, centers: Array) -> PairDistances:
        pairs = self._latest_pairs
        if pairs is None or not np.array_equal(pairs.centers, centers):
            pairs = self._latest_pairs = PairDistances(self.rows, self.workers, centers)
        return pairs

    def _unlabel_far_rows(self, centers: Array, labels: Array, within: float) -> None:
        own = self.rows.distances_to(centers)

        def unlabel(part: slice) -> None:
            block, found = self.rows.read(part), labels[part]
            squared = own.quick(block, found)
            if len(unsure := np.flatnonzero(np.abs(squared - within) <= _QUICK_ERROR * within)):
                squared[unsure] = own.exact(block[unsure], found[unsure])
            found[squared > within] = -1

        self.workers.map(unlabel, chunks(len(labels), 8 * self.rows.width))

    def _measure_all(self, distances: Callable[[Block, Array], Array], labels: Array) -> Array:
        squared = np.empty(len(labels))

        def measure(part: slice) -> None:
            squared[part] = distances(self.rows.read(part), labels[part])

        self.workers.map(measure, chunks(len(labels), 8 * self.rows.width))
        return squared

    def _relabel_zero_rows(self, labels: Array) -> Array:
        """Give them label 0, in a copy, as a run may still need its own labels."""
        return labels if self._is_zero is None else np.where(self._is_zero, np.int32(0), labels)
