"""Dense or sparse rows that one GPU holds whole."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast

import cupy
import numpy as np

from .._algorithms.seeding import greedy_rows
from .._algorithms.set_up import describe_on_host
from .._core.arrays import Array, DeviceArray
from .._core.protocols import Fit, GreedyStart
from .._core.scaling import Scaling, sample_rows
from .._core.statistics import Description, FeatureSummary
from .._core.subsets import Subset, of_rows, visit_copies
from .accumulate.sweep import totals_under
from .assign.search import CudaSearch
from .distances.measures import CudaDistances
from .rows.matrix import DenseMatrix, Matrix
from .rows.normalize import normalized
from .rows.readers import DenseReader, SparseReader
from .rows.sample import describe, describe_sample
from .rows.sparse import SparseMatrix
from .rows.weights import DeviceWeights
from .runs import CudaRunBatch
from .runtime.launch import batches, segment_rows
from .runtime.transfer import download, to_current_gpu
from .seeding.kmeans_plusplus import kmeans_plusplus
from .seeding.screen.rounds import QuantizedRows
from .seeding.state import CudaSeedingState, SamplingWeights, potentials

_COPIED_PARTS = 16


class CudaDataset:
    """Implements `ResidentDataset`. `on_host` is what the rows were uploaded from, if anything."""

    search: CudaSearch
    start = CudaRunBatch

    def __init__(
        self, rows: Matrix, on_host: Any, weights: Array | None, is_spherical: bool
    ) -> None:
        self.shape, self.dtype, self.is_spherical = rows.shape, rows.dtype, is_spherical
        self._rows, self._is_zero = normalized(rows) if is_spherical else (rows, None)
        if self._is_zero is not None:
            weights = np.where(download(self._is_zero), 0.0, 1.0 if weights is None else weights)
        self.weights, self._is_from_host = DeviceWeights(weights, len(rows)), on_host is not None
        self._reader = reader = (
            DenseReader(self._rows, None if is_spherical else on_host)
            if isinstance(self._rows, DenseMatrix)
            else SparseReader(cast(SparseMatrix, self._rows), is_spherical)
        )
        self.take, self.summarize, self.max_abs = reader.take, reader.summarize, reader.max_abs

    def describe(self, sample: Array) -> Description:
        if not isinstance(self._rows, DenseMatrix):
            return describe_on_host(self, sample)
        description = describe(self._rows, sample)
        self.spread = description.spread
        return description

    @cached_property
    def spread(self) -> Array:
        """That of any sample of dense rows, for their int8 copy."""
        chosen = to_current_gpu(sample_rows(self.shape[0]), np.int64)
        return describe_sample(cast(DenseMatrix, self._rows), chosen, len(chosen))[1]

    def summarize_positive(self, origin: Array) -> FeatureSummary:
        """Copy them a part at a time, into room that the fit's workspace will take later."""
        summary = FeatureSummary.of_no_rows(self.shape[1])
        for part in batches(self.shape[0], self.shape[0] // _COPIED_PARTS + 1):
            if len(rows := self.weights.positive_rows_in(part)):
                summary = summary.merged(self._reader.summarize_rows(rows, origin))
        return summary

    def set_scaling(self, scaling: Scaling, max_abs: float) -> None:
        self._max_abs = max_abs
        if "search" not in vars(self) or scaling is not self.search.scaling:
            self.search = CudaSearch(self._reader, self.weights, self._is_zero, scaling)

    def distances(self, centers: Array) -> CudaDistances:
        extent = (self.search.scaling, self._max_abs, self.is_spherical)
        return CudaDistances(self._rows, self.weights, *extent, self._is_from_host, centers)

    def seeding(self, max_added: int, cap: float = math.inf) -> CudaSeedingState:
        assigner, weights = self.search.new_assigner(max_added), self._sampling_weights(cap)
        return CudaSeedingState(self._rows, self.weights, weights, assigner, self._reader.gather)

    def kmeans_plusplus(self, seedings: Sequence[GreedyStart]) -> list[Array]:
        if isinstance(self._rows, DenseMatrix):
            return kmeans_plusplus(self._rows, self._quantize, self._sampling_weights, seedings)
        return [greedy_rows(self.seeding(1, cap), first, draws) for first, draws, cap in seedings]

    def _quantize(self) -> QuantizedRows:
        self.search.forget_assigners()  # the int8 copy takes the room of an earlier run's fp16 one
        return QuantizedRows(self._rows, self.search.scaling, self.spread)

    def _sampling_weights(self, cap: float, n_slots: int = 1) -> SamplingWeights:
        _, heaviest = self.weights.span or (1, 1)
        return SamplingWeights(
            cupy.empty(self.shape[0]), self.weights.on_gpu, heaviest, cap, n_slots
        )

    def own_distances(self, centers: Array, rows: Array | None = None) -> tuple[Array, Array]:
        return of_rows(self.search.own_distances(centers), rows)

    def visit_subsets(self, subsets: Sequence[Subset], visit: Callable[[list[Any]], None]) -> None:
        visit_copies((self.shape[0], self._rows.width), self._copy, subsets, visit)

    def _copy(self, subset: Subset) -> "CudaDataset":
        copy = CudaDataset(self._reader.subset(subset.rows), None, subset.weights, False)
        copy.set_scaling(self.search.scaling, self._max_abs)
        return copy

    def potentials(
        self, centers: Array, closest: Array, weights: Array | None
    ) -> tuple[Array, Array]:
        on_gpu = None if weights is None else to_current_gpu(weights)
        sampling = SamplingWeights(to_current_gpu(closest), on_gpu, heaviest=0.5)  # a scale of 1
        starts = np.arange(0, len(closest), segment_rows(len(closest)))
        widest = int(np.count_nonzero(centers, axis=1).max())
        return potentials(self._rows, to_current_gpu(centers), widest, sampling), starts

    def totals(self, fit: Fit, labels: Array) -> Array:
        return totals_under(self.search, fit, labels)

    def to_host(self, array: DeviceArray) -> Array:
        return download(array) if isinstance(array, cupy.ndarray) else array
