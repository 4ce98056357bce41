"""The rows as the first screen reads them."""

from functools import partial
from typing import Any

import numpy as np
import psutil

from ..._core.arrays import Array
from ..distances.expansion import Expansion
from ..rows.dense import DenseRows
from ..rows.narrow import is_narrow, read_as_float32
from ..rows.protocols import Block, Rows
from ..rows.stored import stored_rows
from ..runtime.threads import Selection, Work, Workers
from .screen import Screen

# A copy may take this share of the size of X, and this much more.
_COPY_SHARE, _COPY_BYTES = 0.75, 2**27
# Asking the system for its free memory takes longer than making a smaller copy.
_SURELY_FITS = 2**24


class ScaledRows:
    """Shifts, scales and rounds the rows each time they are read, unless it keeps a copy."""

    def __init__(self, rows: Rows, workers: Workers, expansion: Expansion) -> None:
        self.rows, self.workers, self.expansion = rows, workers, expansion
        self._copy: Rows | None = None
        self._norms: Array | None = None
        self._may_copy = True
        self._read = rows.read
        if is_narrow(rows) and expansion.takes_float32(is_exact=rows.lengths is None):
            self._read = partial(read_as_float32, rows)

    def read(self, selection: Selection) -> Block:
        if self._copy is None:
            return self.expansion.scale_rows(self._read(selection))
        return self._copy.read_as_stored(selection)

    def expect_many_passes(self) -> None:
        """Keep a copy, if reading the rows takes work and there is room."""
        if self._may_copy and self.rows.is_sparse:
            # A shift may double the values, and each has an index.
            if 32 * self.rows.shape[0] * self.rows.width <= _COPY_BYTES:
                self._copy = stored_rows(self.read(slice(0, self.rows.shape[0])))
        elif self._may_copy and self._is_worth_copying():
            copy = np.empty(self.rows.shape, self.expansion.dtype)

            def fill(part: slice) -> None:
                copy[part] = self.read(part)

            self.workers.share(fill, len(copy), 8 * self.rows.width)
            self._copy = DenseRows(copy, copy.dtype, None)
        self._may_copy = False

    def norms(self, screen: Screen) -> Array:
        """Return `screen.norms` of all rows, which no centre changes."""
        if self._norms is None:
            norms = np.empty(self.rows.shape[0], self.expansion.dtype)

            def measure(part: slice) -> None:
                norms[part] = screen.norms(self.read(part))

            self.workers.share(measure, len(norms), norms.itemsize * self.rows.width)
            self._norms = norms
        return self._norms

    def share_products(self, work: Work[None], n_rows: int, n_centers: int, dtype: Any) -> None:
        """Share out work that scores so many of the rows in `dtype`."""
        width = self.rows.width
        self.workers.share(work, n_rows, dtype.itemsize * (width + n_centers), width * n_centers)

    def _is_worth_copying(self) -> bool:
        if not isinstance(self.rows, DenseRows) or self.rows.is_mapped:
            return False
        stored, scaled = self.rows.read_as_stored(slice(2)), self.read(slice(2))
        if scaled.flags.c_contiguous and np.may_share_memory(scaled, stored):
            return False  # they are read in place
        n_values = self.rows.shape[0] * self.rows.width
        size = n_values * scaled.itemsize
        # Narrow rows are promised no wider copy.
        return (
            scaled.itemsize <= stored.itemsize
            and size <= _COPY_SHARE * n_values * stored.itemsize + _COPY_BYTES
            and (size <= _SURELY_FITS or 2 * size <= psutil.virtual_memory().available)
        )
