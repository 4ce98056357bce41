"""Reads single rows and statistics, which dense and sparse rows do in different ways."""

from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ..._core.arrays import Array, DeviceArray
from ..._core.normalization import unit_rows
from ..._core.row_formats import as_numbers
from ..._core.statistics import FeatureSummary
from ..runtime.transfer import download, to_current_gpu
from . import statistics
from .matrix import DenseMatrix
from .sparse import SparseMatrix


class DenseReader:
    """Takes rows from `on_host`, if the same ones are in memory there."""

    def __init__(self, rows: DenseMatrix, on_host: Any) -> None:
        self.rows, self._on_host = rows, on_host
        self.max_abs = partial(statistics.max_abs, rows)
        self.gather = partial(statistics.gather_rows, rows)
        """Copies some rows into a dense array on the GPU."""

    def take(self, rows: Array) -> Array:
        if not isinstance(self._on_host, np.ndarray):
            return download(self.gather(rows))
        return np.ascontiguousarray(as_numbers(self._on_host[rows]), self.rows.dtype)

    def subset(self, rows: Array) -> DenseMatrix:
        return DenseMatrix(self.gather(rows))

    def summarize(self, origin: Array) -> FeatureSummary:
        return statistics.summarize(self.rows, origin)()

    def summarize_rows(self, rows: Array, origin: Array) -> FeatureSummary:
        return statistics.summarize(self.subset(rows), origin)()


class SparseReader:
    def __init__(self, rows: SparseMatrix, is_spherical: bool) -> None:
        self.rows, self._is_spherical = rows, is_spherical
        self.max_abs = partial(statistics.max_abs_of_values, rows.values, rows.values.dtype)

    def summarize(self, origin: Array) -> FeatureSummary:
        return statistics.summarize_sparse(self.rows, origin)

    def take(self, rows: Array) -> Any:
        taken, dtype = sparse.csr_array(self.rows.host[rows]), self.rows.dtype
        return unit_rows(taken, dtype) if self._is_spherical else taken.astype(dtype)

    def gather(self, rows: Array) -> DeviceArray:
        return to_current_gpu(self.take(rows).toarray())

    def subset(self, rows: Array) -> SparseMatrix:
        return SparseMatrix(self.take(rows), self.rows.dtype)

    def summarize_rows(self, rows: Array, origin: Array) -> FeatureSummary:
        return statistics.summarize_sparse(self.subset(rows), origin)


RowReader: TypeAlias = DenseReader | SparseReader
