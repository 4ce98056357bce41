"""Launches `rows/statistics.cu` and `rows/statistics_sparse.cu`."""

from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

from ..._core.arrays import Array, DeviceArray
from ..._core.statistics import FeatureSummary
from ..runtime.compiler import Kernel, current_card
from ..runtime.launch import WARP_SIZE, Launch, ceil_div, filled, round_up
from ..runtime.transfer import download, to_current_gpu
from .matrix import DenseMatrix
from .sparse import SparseMatrix

_THREADS = 256
_BLOCKS_PER_MULTIPROCESSOR = 4


def take_rows(rows: DeviceArray, chosen: Array) -> Array:
    return download(gather_rows(DenseMatrix(rows), chosen))


def gather_rows(rows: DenseMatrix, chosen: Array) -> DeviceArray:
    n_features = rows.shape[1]
    taken = cupy.empty((len(chosen), n_features), rows.dtype)
    kernel = Kernel.of("rows/statistics.cu", "take_rows", rows.element)
    threads = min(_THREADS, round_up(n_features, WARP_SIZE))
    Launch(kernel, len(chosen), threads, rows.argument, to_current_gpu(chosen, np.int64), taken)()
    return taken


def summarize(rows: DenseMatrix, origin: DeviceArray) -> Callable[[], FeatureSummary]:
    joined = cupy.empty(rows.width * len(FeatureSummary._fields))
    queue_summary(rows, to_current_gpu(origin, np.float64), joined)
    return lambda: read_summary(download(joined))


def queue_summary(rows: DenseMatrix, origin: DeviceArray, joined: DeviceArray) -> None:
    """The origin is float64."""
    n_rows, n_features = rows.shape
    has_long_columns = rows.is_by_column and n_rows > _THREADS  # a block then reads along one
    strips = n_features if has_long_columns else ceil_div(n_features, _THREADS)
    width = ceil_div(n_features, strips)
    blocks = current_card().multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
    n_shards = min(ceil_div(blocks, strips), ceil_div(n_rows, _THREADS // width))
    parts = cupy.empty((n_shards, len(joined)))
    kernel = Kernel.of("rows/statistics.cu", "summarize_shards", rows.narrowest_element)
    Launch(kernel, (strips, n_shards), _THREADS, rows.argument, origin, width, parts)()
    join = Kernel.of("rows/statistics.cu", "join_summaries")
    Launch(join, n_features, _THREADS, parts, n_shards, joined)()


def read_summary(joined: Array) -> FeatureSummary:
    n_fields = len(FeatureSummary._fields)
    return FeatureSummary(*(joined[..., field::n_fields] for field in range(n_fields)))


def summarize_sparse(rows: SparseMatrix, origin: Array) -> FeatureSummary:
    n_rows, n_features = rows.shape
    origin, digit_base = origin.astype(np.float64), 2.0 ** (62 - n_rows.bit_length())
    on_gpu, stored = to_current_gpu(origin), filled((n_features, 8), np.int64)
    for sums in (False, True):
        kernel = Kernel.of("rows/statistics_sparse.cu", "summarize_stored", rows.dtype, sums)
        blocks = min(kernel.resident_blocks(_THREADS), rows.values.size // _THREADS + 1)
        Launch(kernel, blocks, _THREADS, rows.argument, on_gpu, digit_base, stored)()
    largest, flipped, reach, count, *words = np.ascontiguousarray(download(stored).T)
    reach, n_absent = reach.view(np.float64), n_rows - count
    deviation, squared = ((words[i] + words[i + 1] / digit_base) / digit_base for i in (0, 2))
    with np.errstate(all="ignore"):  # `check_values` names these afterwards
        return FeatureSummary(
            largest.view(np.float64),
            np.where(flipped == 0, np.inf, (~flipped).view(np.float64)),
            deviation * reach - n_absent * origin,
            squared * reach**2 + n_absent * origin**2,
        )


def max_abs(rows: DenseMatrix) -> Callable[[], float]:
    values = rows.array
    is_whole = values.flags.c_contiguous or values.flags.f_contiguous
    if is_whole and rows.lengths is None and values.data.ptr % 16 == 0:
        return max_abs_of_values(values, rows.narrowest_element)
    wait = summarize(rows, np.zeros(rows.shape[1], rows.dtype))
    return lambda: float(wait().largest.max())


def max_abs_of_values(values: DeviceArray, element: Any) -> Callable[[], float]:
    kernel = Kernel.of("rows/statistics.cu", "find_max_abs", element)
    result = filled(1, np.float64)
    blocks = min(kernel.resident_blocks(_THREADS), values.size // (4 * _THREADS) + 1)
    Launch(kernel, blocks, _THREADS, values, values.size, result)()
    return lambda: float(result.get()[0])
