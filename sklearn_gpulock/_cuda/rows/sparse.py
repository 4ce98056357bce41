"""CSR rows on a GPU, and the index of the centres that their kernels read."""

import copy
from functools import cached_property
from typing import Any, Self

import cupy
import numpy as np

from ..._core.arrays import DeviceArray
from ..runtime.compiler import Kernel, current_card, template
from ..runtime.launch import WARP_SIZE, Launch, Struct, filled, most_per_launch, round_up
from ..runtime.transfer import to_current_gpu
from .matrix import as_rows

THREADS = 256
ROWS_PER_BLOCK = THREADS // WARP_SIZE
_MOST_INDEXING_THREADS = 1024
_SPLIT_SUM_FIELDS = 4
# A warp expands this many centres at once. A stored value then costs each of them up to so many
# terms, as when its distances cancel or it is added to fuzzy sums.
_CENTERS_AT_ONCE, _TERMS_EACH = 4 * WARP_SIZE, 4


def terms_per_value(n_clusters: int) -> int:
    """Return the most that a stored value costs, in the unit of `Card.terms_per_launch`."""
    return _TERMS_EACH * round_up(n_clusters, _CENTERS_AT_ONCE)


class SparseMatrix:
    """Implements `Matrix`. It keeps the host's canonical CSR, from which single rows are taken."""

    is_by_column = False

    def __init__(self, host: Any, dtype: Any) -> None:
        self.host, self.dtype = host, np.dtype(dtype)
        self.shape = (int(host.shape[0]), int(host.shape[1]))
        self.element = template("Sparse", self.dtype)
        self.width = int(host.nnz) // self.shape[0] + 1
        self.values = to_current_gpu(host.data[: host.nnz], self.dtype)
        self._features = to_current_gpu(host.indices[: host.nnz], np.int32)
        self._starts = to_current_gpu(host.indptr, np.int64)

    @property
    def argument(self) -> Struct:
        return Struct("PPPqi", self.values, self._features, self._starts, *self.shape)

    @property
    def __cuda_array_interface__(self) -> Any:
        """Marks it as memory on a GPU, for Dask to spill."""
        return self.values.__cuda_array_interface__

    @cached_property
    def widest(self) -> int:
        return int(np.diff(self.host.indptr).max())

    def most_holding(self, n_values: int) -> int:
        """Return how many adjacent rows store about so many values, where they store the most."""
        starts = self.host.indptr
        marks = np.arange(0, starts[-1], n_values).astype(starts.dtype)
        return int(np.diff(starts.searchsorted(marks)).min(initial=n_values // self.width))

    def expansion_terms(self, n_clusters: int) -> int:
        """Return about the most that comparing these rows with so many centres costs."""
        return len(self) * self.width * terms_per_value(n_clusters)

    def most_expanded(self, n_clusters: int) -> int:
        """Return how many rows one launch can compare with so many centres."""
        most = self.most_holding(most_per_launch(terms_per_value(n_clusters)))
        # A block on each multiprocessor takes no longer than one alone.
        return max(most, current_card().multiprocessors * ROWS_PER_BLOCK)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, batch: slice) -> Self:
        part = copy.copy(self)
        part.shape = (batch.stop - batch.start, self.shape[1])
        part._starts = self._starts[batch.start :]
        return part

    def centers_argument(
        self, centers: DeviceArray, progress: DeviceArray | None
    ) -> tuple[Struct, list[Launch]]:
        n_clusters, n_features = centers.shape
        by_feature = filled((n_features, round_up(n_clusters, 4)), self.dtype)
        supports, sizes = cupy.empty(centers.shape, np.int32), cupy.empty(n_clusters, np.int32)
        norms = (cupy.empty(n_clusters), cupy.empty((n_clusters, _SPLIT_SUM_FIELDS)))
        indexed = Struct("SPPPPP", as_rows(centers), by_feature, supports, sizes, *norms)
        kernel = Kernel.of("distances/sparse.cu", "index_centers", self.dtype)
        threads = min(_MOST_INDEXING_THREADS, round_up(n_features, WARP_SIZE))
        return indexed, [Launch(kernel, n_clusters, threads, indexed, progress)]
