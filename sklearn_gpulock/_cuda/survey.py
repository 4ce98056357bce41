"""Launches `kernels/survey.cu`."""

import cupy
import numpy as np

from .._engine.protocols import Array, DeviceArray
from .._engine.survey import FeatureSummary
from .compiler import Kernel, current_card
from .launch import WARP_SIZE, Launch, as_rows, ceil_div, filled, round_up
from .transfer import download, to_current_gpu

_THREADS = 256
_BLOCKS_PER_MULTIPROCESSOR = 4


def take_rows(rows: DeviceArray, chosen: Array) -> Array:
    return download(gather_rows(rows, chosen))


def gather_rows(rows: DeviceArray, chosen: Array) -> DeviceArray:
    n_features = rows.shape[1]
    taken = cupy.empty((len(chosen), n_features), rows.dtype)
    Launch(
        Kernel.of("survey.cu", "take_rows", rows.dtype),
        len(chosen),
        min(_THREADS, round_up(n_features, WARP_SIZE)),
        as_rows(rows),
        to_current_gpu(chosen.astype(np.int64)),
        taken,
    )()
    return taken


def summarize(rows: DeviceArray, origin: Array) -> FeatureSummary:
    n_rows, n_features = rows.shape
    strips = ceil_div(n_features, _THREADS)
    width = ceil_div(n_features, strips)
    blocks = current_card().multiprocessors * _BLOCKS_PER_MULTIPROCESSOR
    n_shards = min(ceil_div(blocks, strips), ceil_div(n_rows, _THREADS // width))
    n_fields = len(FeatureSummary._fields)
    parts = cupy.empty((n_shards, n_features, n_fields), np.float64)
    joined = cupy.empty((n_features, n_fields), np.float64)
    Launch(
        Kernel.of("survey.cu", "summarize_shards", rows.dtype),
        (strips, n_shards),
        _THREADS,
        as_rows(rows),
        as_rows(to_current_gpu(origin[np.newaxis])),
        width,
        parts,
    )()
    join = Kernel.of("survey.cu", "join_summaries")
    Launch(join, n_features, _THREADS, parts, n_shards, joined)()
    return FeatureSummary(*joined.get().T)


def peak(rows: DeviceArray) -> float:
    if not (rows.flags.c_contiguous or rows.flags.f_contiguous) or rows.data.ptr % 16:
        return float(summarize(rows, np.zeros(rows.shape[1], rows.dtype)).largest.max())
    kernel, result = Kernel.of("survey.cu", "find_peak", rows.dtype), filled(1, np.float64)
    blocks = min(kernel.resident_blocks(_THREADS), ceil_div(rows.size, 4 * _THREADS))
    Launch(kernel, blocks, _THREADS, rows, rows.size, result)()
    return float(result.get()[0])
