"""Rows in host memory, dense or sparse, as a `Dataset`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from .._algorithms.iteration import HostRunBatch, SweepResult
from .._algorithms.set_up import describe_on_host
from .._core.arrays import Array, DeviceArray
from .._core.protocols import Fit, GreedyStart, Start, Sweeps
from .._core.scaling import Scaling
from .._core.statistics import FeatureSummary
from .._core.subsets import Subset, of_rows, visit_copies
from .._core.weights import HostWeights, weighted
from .accumulate.choice import hard_sweep
from .accumulate.sweep import HardSweep
from .assign.labeller import Labeller
from .assign.search import CpuSearch
from .distances.expansion import useful_origin
from .distances.measures import CpuDistances
from .distances.table import DistanceTable
from .fuzzy.sweep import FuzzySweep
from .rows.protocols import Rows
from .rows.stored import stored_rows
from .runtime.threads import Workers, chunks
from .seeding.kmeans_plusplus import SEGMENT_ROWS, kmeans_plusplus
from .seeding.state import CpuSeedingState

# Candidates' potentials are then good to about 1e-14, far inside `POTENTIAL_TIE`.
_POTENTIAL_SPARE_BITS = 5
_SWEEPS = Sweeps[Callable[[Array], SweepResult]](hard_sweep, FuzzySweep)


class CpuDataset:
    """Implements `ResidentDataset`, which documents the methods."""

    def __init__(
        self, rows: Rows, weights: Array | None, workers: Workers, is_zero: Array | None = None
    ) -> None:
        """Unit rows come with `is_zero`, which marks those that have no direction."""
        self.shape, self.dtype, self.is_spherical = rows.shape, rows.dtype, is_zero is not None
        self._is_zero = is_zero if is_zero is not None and is_zero.any() else None
        self.weights, self._weights = HostWeights(weights, rows.shape[0]), weights
        self._scaling: Scaling | None = None
        self._rows, self._workers = rows, workers

    def take(self, rows: Array) -> Any:
        return self._rows.read(rows)

    describe = describe_on_host

    def summarize(self, origin: Array) -> FeatureSummary:
        return self._fold_summaries(partial(self._rows.summarize, origin=origin))

    def summarize_positive(self, origin: Array) -> FeatureSummary:
        def of_part(part: slice) -> FeatureSummary:
            if len(numbers := self.weights.positive_rows_in(part)):
                return self._rows.summarize(numbers, origin)
            return FeatureSummary.of_no_rows(self.shape[1])

        return self._fold_summaries(of_part)

    def _fold_summaries(self, of_part: Callable[[slice], FeatureSummary]) -> FeatureSummary:
        summary_bytes = 8 * len(FeatureSummary._fields) * self.shape[1]
        parts = chunks(self.shape[0], 8 * self._rows.width, summary_bytes)
        return self._workers.fold(of_part, parts, FeatureSummary.merged, summary_bytes)

    def max_abs(self) -> Callable[[], float]:
        def of_part(part: slice) -> float:
            block = self._rows.read(part)
            return float(np.abs(block.data if self._rows.is_sparse else block).max(initial=0))

        maxima = self._workers.map(of_part, chunks(self.shape[0], 8 * self._rows.width))
        return lambda: float(np.max(maxima))

    def set_scaling(self, scaling: Scaling, max_abs: float) -> None:
        if scaling is not self._scaling:
            self._scaling, self._origin = scaling, useful_origin(self._rows, scaling)
            labeller = Labeller(self._rows, self._workers, self._origin, scaling.scale)
            self.search = CpuSearch(labeller, self._weights, self._is_zero)

    def distances(self, centers: Array) -> CpuDistances:
        return CpuDistances(self._rows, self._weights, self._workers, self._origin, centers)

    def seeding(self, max_added: int, cap: float = math.inf) -> CpuSeedingState:
        return CpuSeedingState(self, cap)

    def kmeans_plusplus(self, seedings: Sequence[GreedyStart]) -> list[Array]:
        return [kmeans_plusplus(self.search, *each) for each in seedings]

    def totals(self, fit: Fit, labels: Array) -> Array:
        return HardSweep(self.search, fit).relabel(labels).sums

    def start(self, starts: Sequence[Start]) -> HostRunBatch:
        sweeps = [fit.objective.sweep_from(_SWEEPS)(data.search, fit) for data, fit, _ in starts]
        return HostRunBatch(
            starts,
            lambda centers: [sweeps[place](each) for place, each in centers.items()],
            lambda work, old: sum(self._workers.map(work, chunks(len(old), 64 * old.shape[1]))),
        )

    def own_distances(self, centers: Array, rows: Array | None = None) -> tuple[Array, Array]:
        return of_rows(self.search.own_distances(centers), rows)

    def visit_subsets(self, subsets: Sequence[Subset], visit: Callable[[list[Any]], None]) -> None:
        visit_copies((self.shape[0], self._rows.width), self._copy, subsets, visit)

    def _copy(self, subset: Subset) -> "CpuDataset":
        copy = CpuDataset(stored_rows(self.take(subset.rows)), subset.weights, self._workers)
        copy.set_scaling(cast(Scaling, self._scaling), np.inf)
        return copy

    def potentials(
        self, centers: Array, closest: Array, weights: Array | None
    ) -> tuple[Array, Array]:
        table = DistanceTable(self._rows, self._origin, centers, _POTENTIAL_SPARE_BITS)

        def remaining(part: slice) -> tuple[Array, Array]:
            squared = np.minimum(table.squared(self._rows.read(part)), closest[part])
            starts = np.arange(0, squared.shape[1], SEGMENT_ROWS)
            return np.add.reduceat(weighted(squared, weights, part), starts, 1), starts + part.start

        parts = self._workers.map(remaining, chunks(len(closest), table.row_bytes))
        potentials, starts = map(np.hstack, zip(*parts, strict=True))
        return potentials, starts

    def to_host(self, array: DeviceArray) -> Array:
        return np.asarray(array)
