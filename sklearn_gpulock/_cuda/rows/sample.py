"""Launches `rows/sample.cu`."""

from typing import Any

import numpy as np

from ..._core.arrays import Array, DeviceArray
from ..._core.scaling import FEWEST_DEVIATIONS, SAMPLE_SIZE, scaling_at
from ..._core.statistics import Description, FeatureSummary
from ..runtime.compile_ahead import compiling_ahead
from ..runtime.compiler import Kernel
from ..runtime.launch import Launch, filled
from ..runtime.transfer import download, to_current_gpu
from .matrix import DenseMatrix
from .statistics import queue_summary, read_summary

_RADII_WORDS = 2 + SAMPLE_SIZE


def describe(rows: DenseMatrix, chosen: Array) -> Description:
    """Implement `Dataset.describe`. The origin stays on the GPU, so one copy is waited for."""
    n_summed = len(FeatureSummary._fields) * rows.width

    def queue() -> DeviceArray:
        results = _queue(rows, to_current_gpu(chosen, np.int64), len(chosen), n_summed)
        queue_summary(rows, results, results[-n_summed:])
        return results

    with compiling_ahead(queue):
        found = download(queue())
    origin, spread, radius = _read(rows, found)
    return Description(scaling_at(origin, radius), spread, read_summary(found[-n_summed:]))


def describe_sample(
    rows: DenseMatrix, chosen: DeviceArray, size: Any
) -> tuple[Array, Array, Array]:
    """Return the origin, spread and typical radius of the first so many chosen rows."""
    return _read(rows, download(_queue(rows, chosen, size)[: 2 * rows.width + 1]))


def _queue(rows: DenseMatrix, chosen: DeviceArray, size: Any, n_spare: int = 0) -> DeviceArray:
    results = filled(2 * rows.width + _RADII_WORDS + n_spare, np.float64)
    kernel = Kernel.of("rows/sample.cu", "describe_sample", rows.element)
    inputs = (rows.argument, chosen, size, FEWEST_DEVIATIONS)
    Launch(kernel, rows.width, SAMPLE_SIZE, *inputs, results)()
    return results


def _read(rows: DenseMatrix, found: Array) -> tuple[Array, Array, Any]:
    width = rows.width
    return (
        found[..., :width].astype(rows.dtype),
        found[..., width : 2 * width],
        found[..., 2 * width],
    )
