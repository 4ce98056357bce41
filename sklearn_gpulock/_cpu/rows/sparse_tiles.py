"""Exact squared distances of many sparse rows from the same centre.

Such a sum rounds after every feature, so none of the centre's values can be skipped. But the rows
of a tile add the same term wherever none of them stores a value, and can add it side by side.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ..._core.arrays import Array
from .protocols import Block

# A wider tile spreads the cost of a feature over more rows, but repeats more terms for each value.
_TILE_ROWS = 32
# A product's tiles share one list of features, and its memory follows the values that they store.
_FEWEST_ROWS, _MOST_ROWS, _MOST_VALUES = 8, 8 * _TILE_ROWS, 2**15
# What tiles cost, counted in the terms that a row adds by itself in that time: for a stored value,
# for a product, and for each feature in a product.
_VALUE_COST, _PRODUCT_COST, _FEATURE_COST = 8, 2**15, 1 / 16


def tiles_pay(block: Block, labels: Array, held: Any) -> Array:
    """Mark the rows that are quicker to measure in tiles. `held` has the centres in CSR."""
    n_rows, n_features = np.bincount(labels, minlength=held.shape[0]), block.shape[1]
    of_row = min(_VALUE_COST * block.nnz / len(labels), n_features / 4)  # values share lines
    saved = np.minimum(n_rows, _product_rows(block)) * (np.diff(held.indptr) - of_row)
    return ((n_rows >= _FEWEST_ROWS) & (saved > _PRODUCT_COST + _FEATURE_COST * n_features))[labels]


def squared_by_tiles(block: Block, labels: Array, centers: Array, held: Any) -> Array:
    """Do as `OwnDistances.exact` does, for sorted labels."""
    n_before = np.arange(len(labels)) - labels.searchsorted(labels)
    starts = [*np.flatnonzero(n_before % _product_rows(block) == 0).tolist(), len(labels)]
    squared, counts = np.empty(len(labels)), np.diff(block.indptr)
    for start, stop in pairwise(starts):
        stored, label = slice(block.indptr[start], block.indptr[stop]), labels[start]
        rows = block.data[stored], block.indices[stored].astype(np.intp), counts[start:stop]
        features = held.indices[held.indptr[label] : held.indptr[label + 1]]
        squared[start:stop] = _from_center(centers[label], features, *rows)
    return squared


def _product_rows(block: Block) -> int:
    return int(np.clip(_MOST_VALUES * block.shape[0] // (block.nnz + 1), _FEWEST_ROWS, _MOST_ROWS))


def _from_center(center: Array, held: Array, values: Array, indices: Array, counts: Array) -> Array:
    """Add the squared differences in feature order, as one sparse product.

    Its left factor has a line for each tile, which names a line of the right one for each feature:
    ones, to be multiplied by the centre's square, or else each row's own term, multiplied by 1.
    No such product rounds, and SciPy adds them in their order.
    """
    n_rows = len(counts)
    n_tiles = -(-n_rows // _TILE_ROWS)
    width = -(-n_rows // n_tiles)
    is_used, places = np.zeros(len(center), bool), np.empty(len(center), np.int32)
    is_used[held] = is_used[indices] = True
    features = np.flatnonzero(is_used)
    places[features] = np.arange(len(features))
    factors = np.tile(np.square(center.take(features), dtype=np.float64), n_tiles)

    tiles, columns = np.divmod(np.arange(n_rows), width)
    cells = (tiles * len(features)).repeat(counts) + places.take(indices)
    is_stored, lines = np.zeros(len(factors), bool), np.zeros(len(factors), np.int32)
    is_stored[cells] = True
    stored = np.flatnonzero(is_stored)
    lines[stored] = np.arange(1, len(stored) + 1)

    terms = np.append(1.0, factors.take(stored)).repeat(width)
    differences = np.subtract(values, center.take(indices), dtype=np.float64)
    terms[lines.take(cells) * np.intp(width) + columns.repeat(counts)] = differences**2
    factors[stored] = 1
    starts = np.arange(n_tiles + 1, dtype=np.int32) * len(features)
    left = sparse.csr_array((factors, lines, starts), shape=(n_tiles, len(stored) + 1))
    return (left @ terms.reshape(-1, width)).ravel()[:n_rows]
