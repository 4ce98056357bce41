"""The sweep of k-means for so few dense rows that its time goes into NumPy's calls."""

import numpy as np

from ..._algorithms.iteration import SweepResult
from ..._core.arrays import Array
from ..._core.protocols import Fit
from ..assign.search import CpuSearch
from ..rows.dense import net_change

# Adding so many digits one by one takes as long as building a sparse matrix.
_FEW_DIGITS = 2**15


class TinySweep:
    """Keeps the digits of all rows."""

    def __init__(self, search: CpuSearch, fit: Fit) -> None:
        self._labeller, block = search.labeller, search.rows.read(slice(0, search.rows.shape[0]))
        with np.errstate(all="ignore"):
            self._digits = fit.statistics.grid.row_digits(block, search.weights)
        self._totals = np.zeros((fit.n_clusters, *self._digits.shape[1:]), np.int64)
        if not self._digits[:, 1:].any():  # as for whole numbers
            self._digits = self._digits[:, :1].copy()
        places = np.arange(self._totals.size).reshape(fit.n_clusters, -1)
        self._places = places[:, : self._digits[0].size].copy()
        self._labels: Array | None = None

    def __call__(self, centers: Array) -> SweepResult:
        old, new = self._labels, self._labeller.nearest(centers)
        self._labels = new
        if old is None:
            self._carry(self._digits, None, new)
        elif len(moved := (old != new).nonzero()[0]):
            self._carry(self._digits.take(moved, axis=0), old[moved], new[moved])
        return SweepResult(self._totals, old is None or len(moved) > 0, new)

    def _carry(self, digits: Array, old: Array | None, new: Array) -> None:
        if digits.size * (1 if old is None else 2) > _FEW_DIGITS:
            touched, change = net_change(digits, old, new)
            self._totals[touched, : digits.shape[1]] += change
            return
        totals, digits = self._totals.ravel(), digits.ravel()  # `at` is fast only in one dimension
        np.add.at(totals, self._places.take(new, axis=0).ravel(), digits)
        if old is not None:
            np.subtract.at(totals, self._places.take(old, axis=0).ravel(), digits)
