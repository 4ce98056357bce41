"""Rows in host memory, dense or sparse, as a `Source`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse

from .._engine.protocols import Array, Fit, Quality, Source
from .._engine.survey import FeatureSummary, Frame
from .dense_rows import DenseRows
from .distances import DistanceTable
from .expansion import useful_origin
from .labelling import Labeller
from .rows import Rows
from .run import CpuRun
from .seeding import GreedySeeding
from .sparse_rows import SparseRows
from .threads import Workers, chunks, open_workers

# By item size: how many bits of a float64 distance may cancel without showing in the result.
_SPARE_BITS = {4: 22, 8: 10}
# Summaries of wide rows are large, so they are merged as they come.
_SUMMARY_BYTES_AT_ONCE = 2**25


@contextmanager
def open_rows(X: Any, weights: Array | None) -> Iterator[Source]:
    """Open a float32 or float64 NumPy array of any layout, or canonical CSR, without copying it."""
    with open_workers() as workers:
        yield CpuSource(SparseRows(X) if sparse.issparse(X) else DenseRows(X), weights, workers)


class CpuSource:
    """Implements `Source`, which documents the methods."""

    def __init__(self, rows: Rows, weights: Array | None, workers: Workers) -> None:
        self.shape, self.dtype, self.weights = rows.shape, rows.dtype, weights
        self._rows, self._workers = rows, workers

    def take(self, rows: Array) -> Any:
        return self._rows.read(rows)

    def summarize(self, origin: Array) -> FeatureSummary:
        summary_bytes = 8 * len(FeatureSummary._fields) * self.shape[1]
        parts = chunks(self.shape[0], 8 * self._rows.width, summary_bytes)
        at_once = _SUMMARY_BYTES_AT_ONCE // summary_bytes + 1
        summaries: list[FeatureSummary] = []
        for start in range(0, len(parts), at_once):
            batch = parts[start : start + at_once]
            summaries += self._workers.map(lambda part: self._rows.summarize(part, origin), batch)
            summaries = [_merge(summaries)]
        return summaries[0]

    def prepare(self, frame: Frame, n_clusters: int) -> None:
        self._origin = useful_origin(self._rows, frame)
        self._labeller = Labeller(self._rows, self._workers, self._origin, frame.scale)

    def kmeans_plusplus(self, first_row: int, draws: Array) -> Array:
        if len(draws) == 0:
            return np.array([first_row])
        n_trials = draws.shape[1]
        with np.errstate(all="ignore"):
            seeding = GreedySeeding(self._rows, self.weights, self._workers, self._origin, n_trials)
            return seeding.pick(first_row, draws)

    def iterations_per_look(self) -> int:
        return 1

    def runs_at_once(self) -> int:
        return 1

    def start(self, centers: Array, fit: Fit) -> CpuRun:
        return CpuRun(self._rows, self.weights, self._workers, self._labeller, centers, fit)

    def nearest(self, centers: Array) -> Array:
        return self._labeller.nearest(centers)

    def quality(self, centers: Array, labels: Array) -> Quality:
        ruler, is_used = self._rows.ruler(centers), np.zeros(len(centers), bool)

        def inertia(part: slice) -> float:
            is_used[labels[part]] = True
            squared = ruler.quick(self._rows.read(part), labels[part])
            return float((squared if self.weights is None else squared * self.weights[part]).sum())

        inertias = self._workers.map(inertia, chunks(len(labels), 8 * self._rows.width))
        return Quality(sum(inertias), int(np.count_nonzero(is_used)))

    def farthest(self, centers: Array, labels: Array, count: int) -> tuple[Array, Array]:
        rows, ruler, squared = self._rows, self._rows.ruler(centers), np.empty(len(labels))

        def estimate(part: slice) -> None:
            squared[part] = ruler.quick(rows.read(part), labels[part])

        def settle(part: slice) -> None:
            numbers = contenders[part]
            squared[numbers] = ruler.exact(rows.read(numbers), labels[numbers])

        self._workers.map(estimate, chunks(len(labels), 8 * rows.width))
        if self.weights is not None:
            squared[self.weights == 0] = 0
        place = max(len(labels) - count, 0)
        doubt = 2 * (self.shape[1] + 8)
        cutoff = float(np.partition(squared, place)[place]) * (1 - doubt * 2.0**-50)
        contenders = np.flatnonzero(squared > max(cutoff - doubt * 2.0**-1074, 0))
        self._workers.map(settle, chunks(len(contenders), 8 * rows.width))
        chosen = contenders[np.argsort(-squared[contenders], kind="stable")[:count]]
        return chosen, labels[chosen]

    def distances(self, centers: Array) -> Array:
        result = np.empty((self.shape[0], len(centers)), self.dtype)
        table = DistanceTable(self._rows, self._origin, centers, _SPARE_BITS[self.dtype.itemsize])

        def fill(part: slice) -> None:
            squared = table.squared(self._rows.read(part))
            result[part] = np.sqrt(squared, out=squared).T

        self._workers.map(fill, chunks(len(result), 8 * max(self._rows.width, len(centers))))
        return result

    def to_host(self, array: Array) -> Array:
        return array


def _merge(summaries: list[FeatureSummary]) -> FeatureSummary:
    merged = summaries[0]
    with np.errstate(all="ignore"):
        for other in summaries[1:]:
            merged = FeatureSummary(
                np.maximum(merged.largest, other.largest),
                np.minimum(merged.smallest, other.smallest),
                merged.deviation + other.deviation,
                merged.squared_deviation + other.squared_deviation,
            )
    return merged
