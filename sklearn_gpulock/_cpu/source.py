"""Rows in host memory, dense or sparse, as a `Source`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse, special

from .._engine.memory import empty_table
from .._engine.protocols import Array, Fit, FuzzyQuality, Quality, Source
from .._engine.survey import FeatureSummary, Frame
from .cover import CpuCover, nearest_and_squared
from .dense_rows import DenseRows
from .distances import DistanceTable
from .expansion import useful_origin
from .fuzzy_run import FuzzyRun
from .labelling import Labeller
from .memberships import Closeness, closeness_table
from .rows import Rows, read_dense
from .run import CpuRun
from .seeding import GreedySeeding
from .sparse_rows import SparseRows
from .threads import Workers, chunks, open_workers

# By item size: how many bits of a float64 distance may cancel without showing in the result.
_SPARE_BITS = {4: 22, 8: 10}


@contextmanager
def open_rows(X: Any, weights: Array | None) -> Iterator[Source]:
    """Open a float32 or float64 NumPy array of any layout, or canonical CSR, without copying it."""
    with open_workers() as workers:
        yield CpuSource(_stored_rows(X), weights, workers)


def _stored_rows(X: Any) -> Rows:
    return SparseRows(X) if sparse.issparse(X) else DenseRows(X)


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
        summarize = partial(self._rows.summarize, origin=origin)
        return self._workers.fold(summarize, parts, _merge, summary_bytes)

    def peak(self) -> float:
        def of_part(part: slice) -> float:
            block = self._rows.read(part)
            return float(np.abs(block.data if self._rows.is_sparse else block).max(initial=0))

        return float(
            np.max(self._workers.map(of_part, chunks(self.shape[0], 8 * self._rows.width)))
        )

    def prepare(self, frame: Frame, n_clusters: int) -> None:
        self._origin, self._scale = useful_origin(self._rows, frame), frame.scale
        self._labeller = Labeller(self._rows, self._workers, self._origin, frame.scale)

    def kmeans_plusplus(self, first_row: int, draws: Array) -> Array:
        if len(draws) == 0:
            return np.array([first_row])
        n_trials = draws.shape[1]
        with np.errstate(all="ignore"):
            seeding = GreedySeeding(self._rows, self.weights, self._workers, self._origin, n_trials)
            return seeding.pick(first_row, draws)

    def cover(self, most_at_once: int) -> CpuCover:
        return CpuCover(self._rows, self.weights, self._workers, self._labeller)

    def pair(self, rows: Array, others: Array) -> tuple[Array, Array]:
        askers = _stored_rows(self._rows.read(rows))
        labeller = Labeller(askers, self._workers, self._origin, self._scale)
        return nearest_and_squared(askers, self._workers, labeller, read_dense(self._rows, others))

    def iterations_per_look(self) -> int:
        return 1

    def runs_at_once(self) -> int:
        return 1

    def start(self, centers: Array, fit: Fit) -> CpuRun:
        return CpuRun(self._rows, self.weights, self._workers, self._labeller, centers, fit)

    def start_fuzzy(self, centers: Array, fit: Fit) -> FuzzyRun:
        return FuzzyRun(self._rows, self.weights, self._workers, self._origin, centers, fit)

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
        table = DistanceTable(self._rows, self._origin, centers, _SPARE_BITS[self.dtype.itemsize])
        return self._tabulate(table, lambda squared: np.sqrt(squared, out=squared))

    def memberships(self, centers: Array, m: float) -> Array:
        table = closeness_table(self._rows, self._origin, centers, m)
        return self._tabulate(table, lambda squared: Closeness(squared, m).memberships())

    def fuzzy_quality(self, centers: Array, m: float) -> Callable[[], FuzzyQuality]:
        def measure(squared: Array) -> Array:
            closeness = Closeness(squared, m)
            return np.array([closeness.objectives(), closeness.squared_memberships()])

        table = closeness_table(self._rows, self._origin, centers, m)
        quality = FuzzyQuality(*self._weighted_sum(table, measure).tolist())
        return lambda: quality

    def entropy(self, centers: Array, m: float) -> float:
        def measure(squared: Array) -> Array:
            return special.entr(Closeness(squared, m).memberships()).sum(axis=0)

        table = closeness_table(self._rows, self._origin, centers, m)
        return float(self._weighted_sum(table, measure))

    def silhouette(self, centers: Array) -> float:
        def measure(squared: Array) -> Array:
            nearest, second = np.sqrt(np.partition(squared, 1, axis=0)[:2])
            return np.where(second > 0, (second - nearest) / second, 0.0)

        table = DistanceTable(self._rows, self._origin, centers, _SPARE_BITS[self.dtype.itemsize])
        return float(self._weighted_sum(table, measure))

    def to_host(self, array: Array) -> Array:
        return array

    def _tabulate(self, table: DistanceTable, convert: Callable[[Array], Array]) -> Array:
        """Return a (rows, centres) matrix, converted chunk by chunk from squared distances."""
        result = empty_table(self.shape[0], table.n_centers, self.dtype)

        def fill(part: slice) -> None:
            result[part] = convert(table.squared(self._rows.read(part))).T

        self._workers.map(fill, chunks(len(result), table.row_bytes))
        return result

    def _weighted_sum(self, table: DistanceTable, measure: Callable[[Array], Array]) -> Array:
        """Add up what `measure` makes of squared distances. Its last axis is the rows."""

        def add_up(part: slice) -> Array:
            values = measure(table.squared(self._rows.read(part)))
            return (values if self.weights is None else values * self.weights[part]).sum(axis=-1)

        return np.sum(self._workers.map(add_up, chunks(self.shape[0], table.row_bytes)), axis=0)


def _merge(first: FeatureSummary, second: FeatureSummary) -> FeatureSummary:
    return FeatureSummary(
        np.maximum(first.largest, second.largest),
        np.minimum(first.smallest, second.smallest),
        first.deviation + second.deviation,
        first.squared_deviation + second.squared_deviation,
    )
