"""Chooses the sweep of k-means that suits the rows."""

from ..._core.protocols import Fit
from ..assign.search import CpuSearch
from ..distances.table import is_tiny
from .sparse_sweep import SparseSweep
from .sweep import HardSweep
from .tiny_sweep import TinySweep

# Sorting a value into sparse totals takes the time and memory of this many dense ones.
_SPARSE_COST = 2
# Keeping a row's digits costs as much as this many of its distances.
_DISTANCES_PER_DIGITS = 2


def hard_sweep(search: CpuSearch, fit: Fit) -> HardSweep | SparseSweep | TinySweep:
    rows, (n_rows, n_features) = search.rows, search.rows.shape
    if rows.is_sparse and fit.n_clusters * n_features > _SPARSE_COST * n_rows * rows.width:
        return SparseSweep(search, fit)
    if fit.n_clusters <= n_rows and is_tiny(rows, n_rows * _DISTANCES_PER_DIGITS):
        return TinySweep(search, fit)
    return HardSweep(search, fit)
