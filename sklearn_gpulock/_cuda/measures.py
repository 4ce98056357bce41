"""Launches `kernels/inertia.cu`."""

import cupy
import numpy as np

from .._engine.protocols import Array, DeviceArray, Quality
from .compiler import Kernel
from .launch import Launch, as_rows, ceil_div, filled, round_up
from .survey import take_rows

_THREADS = 256
_MOST_SEGMENTS = 4096


def _segment_rows(n_rows: int) -> int:
    return round_up(ceil_div(n_rows, _MOST_SEGMENTS), _THREADS)


def _measure(
    rows: DeviceArray,
    weights: DeviceArray | None,
    centers: DeviceArray,
    labels: DeviceArray,
    distances: DeviceArray | None,
) -> tuple[Array, DeviceArray]:
    """Return each segment's inertia and largest distance, and a flag per cluster in use."""
    segment_rows = _segment_rows(len(rows))
    segments = cupy.empty((ceil_div(len(rows), segment_rows), 2))
    is_used = filled(len(centers), np.int32)
    Launch(
        Kernel.of("inertia.cu", "measure_segments", rows.dtype),
        len(segments),
        _THREADS,
        as_rows(rows),
        weights,
        as_rows(centers),
        labels,
        np.int64(segment_rows),
        segments,
        is_used,
        distances,
    )()
    return segments.get(), is_used


def quality(
    rows: DeviceArray, weights: DeviceArray | None, centers: DeviceArray, labels: DeviceArray
) -> Quality:
    segments, is_used = _measure(rows, weights, centers, labels, None)
    return Quality(float(segments[:, 0].sum()), int(is_used.get().sum()))


def farthest(
    rows: DeviceArray,
    weights: DeviceArray | None,
    centers: DeviceArray,
    labels: DeviceArray,
    count: int,
) -> tuple[Array, Array]:
    segment_rows = _segment_rows(len(rows))
    distances = filled((ceil_div(len(rows), segment_rows), segment_rows), np.float64)
    segments, _ = _measure(rows, weights, centers, labels, distances)

    # The farthest rows lie in the segments with the largest maxima, so only those are fetched.
    best_segments = np.sort(np.argsort(-segments[:, 1], kind="stable")[:count])
    fetched = take_rows(distances, best_segments).ravel()
    places = np.argsort(-fetched, kind="stable")[:count]
    places = places[fetched[places] > 0]
    chosen = best_segments[places // segment_rows] * segment_rows + places % segment_rows
    if not len(chosen):
        return chosen, chosen
    return chosen, take_rows(labels[:, np.newaxis], chosen).ravel()
