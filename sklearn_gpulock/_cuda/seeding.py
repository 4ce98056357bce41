"""Launches `kernels/seeding.cu`."""

import cupy
import numpy as np

from .._engine.protocols import Array, DeviceArray
from .._engine.seeding import POTENTIAL_TIE
from .compiler import Kernel
from .launch import SEGMENT_MULTIPLE, Launch, Struct, as_rows, ceil_div, round_up, segment_rows
from .survey import take_rows
from .transfer import to_current_gpu

_DRAWING_THREADS = 1024


def kmeans_plusplus(
    rows: DeviceArray, weights: DeviceArray | None, first_row: int, draws: Array
) -> Array:
    n_rows, n_features = rows.shape
    n_clusters, n_candidates = len(draws) + 1, draws.shape[1]
    # Rounded up, so that few values of k need a kernel of their own.
    n_slots = round_up(n_candidates + 1, 2)
    length = segment_rows(n_rows)
    n_segments = ceil_div(n_rows, length)
    closest, of_segment = cupy.empty(n_rows), cupy.empty((n_slots, n_segments))
    masses = Struct("PPPqi", weights, closest, of_segment, length, n_segments)

    # The first row fills every slot, and so wins a round like any other centre.
    values = np.zeros((round_up(n_features, 4), n_slots))
    values[:n_features] = take_rows(rows, np.array([first_row])).T
    numbers = np.full(n_slots, first_row, np.int64)
    slots = [Struct("PP", to_current_gpu(values), to_current_gpu(numbers)) for _ in range(2)]
    # The last round only picks a winner, and what it draws is never weighed.
    all_draws = to_current_gpu(np.vstack([draws, np.zeros(n_candidates)]))
    picked = cupy.empty(n_clusters, np.int64)

    matrix = as_rows(rows)
    own_rows = 4 if n_slots <= 8 else 2  # what a thread has registers for
    weigh = Kernel.of("seeding.cu", "weigh_candidates", rows.dtype, n_slots, own_rows)
    draw = Kernel.of("seeding.cu", "draw_candidates", rows.dtype)
    rounds_per_wait = max(1, 2**37 // (rows.size * n_slots))
    for center in range(n_clusters):
        current, following = slots[center % 2], slots[1 - center % 2]
        Launch(
            weigh, n_segments, SEGMENT_MULTIPLE // own_rows, matrix, current, masses, center == 0
        )()
        Launch(
            draw,
            n_candidates + 1,
            _DRAWING_THREADS,
            matrix,
            current,
            following,
            n_slots,
            masses,
            all_draws[center],
            POTENTIAL_TIE,
            picked[center:],
        )()
        if (center + 1) % rounds_per_wait == 0:
            cupy.cuda.get_current_stream().synchronize()  # a short queue lets Ctrl-C through
    on_host: Array = picked.get()
    return on_host
