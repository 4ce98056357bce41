"""Launches `distances/inertia.cu`."""

from collections.abc import Callable
from functools import cache
from typing import Any

import cupy
import numpy as np

from ..._core.arrays import Array, DeviceArray
from ..._core.results import Farthest, Quality
from ..rows.matrix import DenseMatrix, Matrix, describe_centers
from ..rows.statistics import take_rows
from ..runtime.compiler import Kernel
from ..runtime.launch import (
    Launch,
    batches,
    ceil_div,
    filled,
    most_per_launch,
    part_of,
    segment_batches,
    segment_rows,
)
from ..runtime.transfer import download

_THREADS = 256


def _team(rows: Matrix) -> int:
    """Return how many lanes share a row, each with at least four loads of four features."""
    if not isinstance(rows, DenseMatrix) or rows.width < 64:
        return 1
    return 4 if rows.width < 128 or rows.is_by_column else 8


def _measure(
    rows: Matrix, weights: DeviceArray, centers: DeviceArray, labels: DeviceArray, out: DeviceArray
) -> Callable[[], tuple[Array, Array]]:
    """Find each segment's inertia and largest distance, and which clusters are in use.

    Each row's exact distance goes to `out`. That and `weights` may be None.
    """
    length = segment_rows(len(rows))
    n_segments = ceil_div(len(rows), length)
    # One array, to wait for one copy: two float64 per segment, then an int32 flag per cluster.
    results = filled(4 * n_segments + len(centers), np.int32)
    team = _team(rows) if out is None else 1
    kernel = Kernel.of("distances/inertia.cu", "measure_segments", rows.element, team)
    inputs = (rows.argument, weights, describe_centers(rows, centers), labels, length)
    outputs = (results, results[4 * n_segments :], out)
    for part in segment_batches(len(rows), rows.shape[1]):
        Launch(kernel, part.stop - part.start, _THREADS, *inputs, *outputs, part.start)()

    def wait() -> tuple[Array, Array]:
        fetched = download(results)
        segments, is_used = fetched[..., : 4 * n_segments], fetched[..., 4 * n_segments :]
        return segments.view(np.float64).reshape(*fetched.shape[:-1], -1, 2), is_used > 0

    return wait


def quality(
    rows: Matrix, weights: DeviceArray | None, centers: DeviceArray, labels: DeviceArray
) -> Callable[[], Quality]:
    measured = _measure(rows, weights, centers, labels, None)

    @cache
    def wait() -> Quality:
        segments, is_used = measured()
        inertia: Any = segments[..., 0].sum(axis=-1)
        return Quality(inertia if inertia.ndim else float(inertia), is_used)

    return wait


def farthest(
    rows: Matrix, weights: DeviceArray | None, centers: DeviceArray, labels: DeviceArray, count: int
) -> Farthest:
    length = segment_rows(len(rows))
    distances = filled((ceil_div(len(rows), length), length), np.float64)
    segments, _ = _measure(rows, weights, centers, labels, distances)()

    # The farthest rows lie in the segments with the largest maxima, so only those are fetched.
    best_segments = np.sort(np.argsort(-segments[:, 1], kind="stable")[:count])
    fetched = take_rows(distances, best_segments).ravel()
    least = np.partition(fetched, -count)[-count] if count < len(fetched) else 0
    places = np.flatnonzero((fetched >= least) & (fetched > 0))
    places = places[np.argsort(-fetched[places], kind="stable")[:count]]
    chosen = best_segments[places // length] * length + places % length
    if not len(chosen):
        return Farthest(chosen, chosen, fetched[places])
    return Farthest(chosen, take_rows(labels[:, np.newaxis], chosen).ravel(), fetched[places])


def unlabel_far_rows(
    rows: Matrix, centers: DeviceArray, within: float, labels: DeviceArray
) -> None:
    kernel = Kernel.of("distances/inertia.cu", "unlabel_far_rows", rows.element)
    described = describe_centers(rows, centers)
    for batch in batches(len(rows), most_per_launch(rows.shape[1])):
        arguments = (rows[batch].argument, described, within, part_of(labels, batch))
        Launch(kernel, ceil_div(batch.stop - batch.start, _THREADS), _THREADS, *arguments)()


def own_distances(rows: Matrix, centers: DeviceArray, labels: DeviceArray) -> DeviceArray:
    """Return each row's exact squared distance to the centre that its label names."""
    distances = cupy.empty(len(rows))
    _measure(rows, None, centers, labels, distances)
    return distances
