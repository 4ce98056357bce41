"""All distances from a block of rows to some centres, in float64, without cancellation."""

import numpy as np
from scipy.spatial.distance import cdist

from ..._core.arrays import Array
from ..rows.protocols import Block, Rows
from ..runtime.threads import chunks
from .expansion import fine_expansion, products, squared_norms

# Up to this many features, direct differences cost less than a product and its repairs.
_FEW_FEATURES = 4
# A screen's many NumPy calls take as long as this many differences.
_TINY_STEPS = 2**18
# Distances this small may consist of underflow.
_SMALLEST_TRUSTED = 2.0**-960


class DistanceTable:
    """Uses the expansion, and redoes by direct differences what cancels more than `spare_bits`."""

    def __init__(self, rows: Rows, origin: Array | None, centers: Array, spare_bits: int) -> None:
        self._width, self._centers = rows.width, centers
        self.row_bytes = 8 * max(rows.width, len(centers))
        self._is_direct = not rows.is_sparse and rows.width <= _FEW_FEATURES
        if not self._is_direct:
            self._own = rows.distances_to(centers)
            self._expansion = fine_expansion(rows, origin)
            self._spare_bits = spare_bits
            with np.errstate(all="ignore"):
                self._factors, self._center_norms = self._expansion.scale_centers(centers)

    def squared(self, block: Block) -> Array:
        """Return a (centres, rows) table."""
        if self._is_direct:
            return direct_table(block, self._centers)
        scaled = self._expansion.scale_rows(in_c_order(block))
        row_norms = squared_norms(scaled)
        table = products(scaled, self._factors)
        table += self._center_norms[:, np.newaxis]
        table += row_norms
        trusted = table > least_trusted(row_norms, self._spare_bits)
        labels, rows = np.divmod(np.flatnonzero(~trusted), len(row_norms))
        for part in chunks(len(rows), 8 * self._width):
            table[labels[part], rows[part]] = self._own.quick(block[rows[part]], labels[part])
        return table


def least_trusted(row_norms: Array, spare_bits: int) -> Array:
    """Where a squared distance cancels, the centre's norm is close to the row's."""
    return row_norms * 2.0 ** (1 - spare_bits) + _SMALLEST_TRUSTED


def in_c_order(block: Block) -> Block:
    """Products and norms round differently in another memory order."""
    return np.ascontiguousarray(block) if isinstance(block, np.ndarray) else block


def is_tiny(rows: Rows, n_pairs: int) -> bool:
    """Say whether a `quick_table` of so many distances would be done before a screen was."""
    return not rows.is_sparse and n_pairs * (rows.width + 4) <= _TINY_STEPS


def quick_table(block: Array, centers: Array) -> Array:
    """Return (centres, rows) squared distances of dense rows, as `OwnDistances.quick` sums them."""
    table: Array = cdist(centers, block, "sqeuclidean")
    return table


def direct_table(block: Array, centers: Array) -> Array:
    """Return the exact (centres, rows) squared distances of dense rows, a feature at a time."""
    features = np.ascontiguousarray(block.T, np.float64)
    coordinates = centers.T[:, :, np.newaxis].astype(np.float64)
    table: Array = features[0] - coordinates[0]
    table *= table
    term = np.empty_like(table)
    for index in range(1, len(features)):
        np.subtract(features[index], coordinates[index], out=term)
        term *= term
        table += term
    return table
