"""Labels a few rows without a copy of the centres, which would take far longer than the search.

In the terms of `screen.py`, but with no shift or scale and all in the centres' dtype, the score
`S = B - 2 a.b` is computed so that `R = S + A` to within `E (A + B) + t`, where `E = 2 e`. The
errors are those listed there, and `d u B` for the norm. Rounding a float64 row to float32 takes
the place of the shift. So a centre is strictly farther than another if its `S - E B` exceeds the
other's `S + E B` by `2 (E A + t)`.

Far from the origin that leaves many centres. Direct differences in the rows' dtype, which are
within `E R / 2 + t` of `R`, thin them out before the exact distance decides.
"""

from typing import Any

import numpy as np

from ..._core.arrays import Array, as_dense
from ..._core.normalization import off_sphere, unit_rows
from ..rows.dense import DenseOwnDistances
from ..runtime.threads import chunks
from .screen import LARGEST_ERROR, relative_error, underflow_error

# Beyond these, the screen's faster arithmetic pays for its copy of the centres.
_MOST_ROWS, _MOST_VALUES = 32, 2**20
# From so many features on, BLAS's wider instructions pay for a call of it for each centre.
_LONG_ROW = 256


def are_few(n_rows: int, centers: Array) -> bool:
    return n_rows == 1 or (n_rows <= _MOST_ROWS and n_rows * max(centers.shape) <= _MOST_VALUES)


def label_few_rows(rows: Any, centers: Array, dtype: Any, is_spherical: bool) -> Array | None:
    """Label dense or CSR rows, read as `dtype`. Neither they nor the centres need be checked.

    Return None if any value is out of the ordinary, or if a screen would be done sooner.
    """
    n_rows, n_features = rows.shape
    error = 2 * relative_error(centers.dtype, n_features)
    underflow = underflow_error(centers.dtype, n_features)
    largest_norm = float(np.finfo(centers.dtype).max) / (64 * n_rows * n_features)
    with np.errstate(all="ignore"):
        block = as_dense(rows).astype(dtype, copy=False)
        block = unit_rows(block, dtype) if is_spherical else block
        norms, center_norms = _squared_norms(block), _squared_norms(centers)
        is_in_range = norms.max() <= largest_norm and center_norms.max() <= largest_norm
        if not is_in_range or error >= LARGEST_ERROR:
            return None
        if is_spherical and len(off_sphere(centers, center_norms)):
            return None

        used = slice(None) if isinstance(rows, np.ndarray) else np.unique(rows.indices)
        scores = np.multiply(block[:, used], -2, dtype=centers.dtype) @ centers[:, used].T
        scores += center_norms * (1 + error)
        labels = scores.argmin(axis=1).astype(np.int32)
        limits = scores.min(axis=1) + 2 * (error * norms + underflow)
        scores -= center_norms * (2 * error)
        candidates = scores <= limits[:, np.newaxis]
        if is_spherical and not norms.all():
            labels[norms == 0], candidates[norms == 0] = 0, np.arange(len(centers)) == 0
        if (n_candidates := np.count_nonzero(candidates)) > 2 * (len(centers) + n_rows):
            return None
        if n_candidates > n_rows:
            for row in (candidates.sum(axis=1) > 1).nonzero()[0]:
                numbers = candidates[row].nonzero()[0]
                labels[row] = _nearest(block[row], centers, numbers, error, underflow)
    return labels


def _squared_norms(rows: Array) -> Array:
    if rows.shape[1] < _LONG_ROW:
        return np.einsum("ij,ij->i", rows, rows)
    return (rows[:, np.newaxis] @ rows[..., np.newaxis]).ravel()


def _nearest(row: Array, centers: Array, numbers: Array, error: float, underflow: float) -> int:
    squared = np.empty(len(numbers))
    for part in chunks(len(numbers), 2 * row.nbytes):
        differences = centers.take(numbers[part], axis=0).astype(row.dtype, copy=False)
        differences -= row
        squared[part] = np.einsum("ij,ij->i", differences, differences)
    numbers = numbers[squared <= squared.min() * (1 + 2 * error) + 3 * underflow]
    for part in chunks(len(numbers), 2 * row.nbytes):
        own = DenseOwnDistances(centers[numbers[part]])
        squared[part] = own.exact(row, np.arange(part.stop - part.start))
    return int(numbers[squared[: len(numbers)].argmin()])
