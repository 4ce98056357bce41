"""Names for the kinds of array, and small operations on those on the host."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
"""A NumPy array."""
DeviceArray: TypeAlias = Any
"""An array in a data set's own memory: NumPy on the CPU, CuPy on the GPU, lazy on Dask.

The priced costs of sparse rows on the CPU are lazy too.
"""

# For a longer product OpenBLAS wakes its threads, which then spin on the cores that copies need.
_DOT_SIZE = 8192


def as_dense(rows: Any) -> Array:
    return np.ascontiguousarray(rows.toarray() if sparse.issparse(rows) else rows)


def magnitude_bound(values: Array) -> float:
    """Return at least about the largest magnitude, in one pass. It is finite only if all are."""
    flat, n_odd = values.ravel("K"), values.size % _DOT_SIZE
    odd, lines = flat[:n_odd], flat[n_odd:].reshape(-1, 1, _DOT_SIZE)
    with np.errstate(all="ignore"):
        norm = math.sqrt(odd @ odd + ((lines @ lines.swapaxes(1, 2)).sum() if len(lines) else 0))
    return norm if math.isfinite(norm) else float(np.maximum(values.max(), -values.min()))


def same_partition(labels: Array, others: Array, n_clusters: int) -> bool:
    """Say whether rows that share one of `labels` always share one of `others`."""
    renaming = np.empty(n_clusters, others.dtype)
    renaming[labels] = others
    return np.array_equal(renaming[labels], others)
