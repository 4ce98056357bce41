"""Launches `distances/byte_rows.cu`.

The values decide whether it serves, and not their dtype, so that bytes and their float64 copy get
the same bits.
"""

import cupy
import numpy as np

from ..._core.arrays import Array, DeviceArray
from ..rows.matrix import DenseMatrix, Matrix, as_rows
from ..runtime.compiler import Kernel
from ..runtime.launch import WARP_SIZE, Launch, ceil_div, filled, round_up
from ..runtime.transfer import to_current_gpu
from .transform import fill_table, row_batches

_FILE, _THREADS, _THREADS_PER_ROW = "distances/byte_rows.cu", 256, 4
# As the kernels have them.
_BLOCK_ROWS, _TILE_CENTERS, _GROUP, _STEP, _DIGITS = 128, 16, 8, 32, 8
_NARROW_FEATURES, _NARROW_CENTERS = 4, 4
# With more, four times a squared distance would not fit in a word.
_MOST_FEATURES = 2**14
_NARROW_WAVES = 4
_OFFSETS = {np.dtype(np.int8): 0, np.dtype(np.uint8): 128}
CENTER_TERM = np.dtype([("high", np.int64), ("low", np.int64), ("rounding_distance", np.float64)])


def byte_distances(
    rows: Matrix, centers: Array, max_abs: float, to_host: bool
) -> DeviceArray | None:
    """Return float64 distances, if the rows hold bytes and the centres are within their range."""
    if not isinstance(rows, DenseMatrix) or (offset := _offset(rows, centers, max_abs)) is None:
        return None
    n_centers, padded = len(centers), round_up(len(centers), _TILE_CENTERS)
    digits = cupy.empty((padded, round_up(rows.width, _STEP), _DIGITS), np.int8)
    terms = cupy.empty(padded * CENTER_TERM.itemsize, np.uint8)
    split, on_gpu = Kernel.of(_FILE, "split_into_digits"), as_rows(to_current_gpu(centers))
    Launch(split, padded // _GROUP, WARP_SIZE, on_gpu, offset, digits, terms)()

    def fill(batch: slice, part: DeviceArray) -> None:
        inputs = (rows[batch].argument, offset, digits, terms, n_centers)
        Launch(*_kernel_and_blocks(rows[batch], n_centers), _THREADS, *inputs, part)()

    parts = row_batches(rows, n_centers, rows.dtype, is_staged=to_host)
    return fill_table((len(rows), n_centers), np.float64, parts, fill, to_host)


def _kernel_and_blocks(rows: DenseMatrix, n_centers: int) -> tuple[Kernel, int]:
    if rows.width > _NARROW_FEATURES:
        tiles = ceil_div(len(rows), _BLOCK_ROWS) * ceil_div(n_centers, _TILE_CENTERS)
        return _kernel("byte_distances", rows), tiles
    kernel = _kernel("narrow_byte_distances", rows, rows.width)
    across = ceil_div(n_centers, _NARROW_CENTERS)
    filling = _NARROW_WAVES * kernel.resident_blocks(_THREADS) * _THREADS
    return kernel, ceil_div(across * min(len(rows), ceil_div(filling, across)), _THREADS)


def _offset(rows: DenseMatrix, centers: Array, max_abs: float) -> int | None:
    """Return what to subtract to make an int8 of each value. The tests go from cheap to costly."""
    if rows.dtype != np.float64 or rows.width > _MOST_FEATURES or max_abs not in range(256):
        return None
    least, largest = centers.min(), centers.max()
    offset = 0 if least < 0 else 128
    if least < offset - 128 or largest > offset + 127:
        return None
    if _OFFSETS.get(rows.array.dtype) == offset:
        return offset
    found, blocks = filled(1, np.int32), ceil_div(len(rows) * _THREADS_PER_ROW, _THREADS)
    Launch(_kernel("find_other_values", rows), blocks, _THREADS, rows.argument, offset, found)()
    return None if found.get()[0] else offset


def _kernel(function: str, rows: DenseMatrix, *parameters: int) -> Kernel:
    return Kernel.of(_FILE, function, rows.narrowest_element, *parameters)
