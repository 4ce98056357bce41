"""Launches `kernels/inertia.cu`."""

import cupy
import numpy as np

from .._engine.protocols import Array, DeviceArray, Quality
from .compiler import Kernel
from .launch import Launch, as_rows, ceil_div, filled, segment_rows
from .survey import take_rows
from .transfer import download

_THREADS = 256


def _measure(
    rows: DeviceArray,
    weights: DeviceArray | None,
    centers: DeviceArray,
    labels: DeviceArray,
    distances: DeviceArray | None,
) -> tuple[Array, int]:
    """Return each segment's inertia and largest distance, and how many clusters are in use."""
    length = segment_rows(len(rows))
    n_segments = ceil_div(len(rows), length)
    # One array, to wait for one copy: two float64 per segment, then an int32 flag per cluster.
    results = filled(4 * n_segments + len(centers), np.int32)
    Launch(
        Kernel.of("inertia.cu", "measure_segments", rows.dtype),
        n_segments,
        _THREADS,
        as_rows(rows),
        weights,
        as_rows(centers),
        labels,
        length,
        results,
        results[4 * n_segments :],
        distances,
    )()
    fetched = download(results)
    segments, is_used = fetched[: 4 * n_segments], fetched[4 * n_segments :]
    return segments.view(np.float64).reshape(-1, 2), int(np.count_nonzero(is_used))


def quality(
    rows: DeviceArray, weights: DeviceArray | None, centers: DeviceArray, labels: DeviceArray
) -> Quality:
    segments, n_used = _measure(rows, weights, centers, labels, None)
    return Quality(float(segments[:, 0].sum()), n_used)


def farthest(
    rows: DeviceArray,
    weights: DeviceArray | None,
    centers: DeviceArray,
    labels: DeviceArray,
    count: int,
) -> tuple[Array, Array]:
    length = segment_rows(len(rows))
    distances = filled((ceil_div(len(rows), length), length), np.float64)
    segments, _ = _measure(rows, weights, centers, labels, distances)

    # The farthest rows lie in the segments with the largest maxima, so only those are fetched.
    best_segments = np.sort(np.argsort(-segments[:, 1], kind="stable")[:count])
    fetched = take_rows(distances, best_segments).ravel()
    places = np.argsort(-fetched, kind="stable")[:count]
    places = places[fetched[places] > 0]
    chosen = best_segments[places // length] * length + places % length
    if not len(chosen):
        return chosen, chosen
    return chosen, take_rows(labels[:, np.newaxis], chosen).ravel()


def own_distances(rows: DeviceArray, centers: DeviceArray, labels: DeviceArray) -> Array:
    """Return each row's exact squared distance to the centre that its label names."""
    distances = cupy.empty(len(rows))
    _measure(rows, None, centers, labels, distances)
    return download(distances)
