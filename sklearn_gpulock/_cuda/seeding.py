"""Launches `kernels/seeding.cu`."""

from collections.abc import Callable

import cupy
import numpy as np

from .._engine.protocols import Array
from .._engine.seeding import POTENTIAL_TIE
from .compiler import Kernel
from .cover import Masses
from .launch import SEGMENT_MULTIPLE, Launch, Struct, filled, round_up
from .matrix import Matrix
from .transfer import to_current_gpu

_DRAWING_THREADS = 1024


def kmeans_plusplus(
    rows: Matrix, make_masses: Callable[[int], Masses], first_row: int, draws: Array
) -> Array:
    n_rows, n_features = rows.shape
    n_clusters, n_candidates = len(draws) + 1, draws.shape[1]
    # Rounded up, so that few values of k need a kernel of their own.
    n_slots = round_up(n_candidates + 1, 2)
    masses = make_masses(n_slots)
    values = filled((2, round_up(n_features, 4) + 1, n_slots), np.float64)
    slots = [Struct("PP", each, each[-1]) for each in (values[0], values[1])]
    # The last round only picks a winner, and what it draws is never weighed.
    all_draws = to_current_gpu(np.append(draws, np.zeros(n_candidates)))
    picked = cupy.empty(n_clusters, np.int64)

    own_rows = 4 if n_slots <= 8 else 2  # what a thread has registers for
    weigh = [
        Launch(
            Kernel.of("seeding.cu", "weigh_candidates", rows.dtype, n_slots, own_rows),
            masses.n_segments,
            SEGMENT_MULTIPLE // own_rows,
            rows.argument,
            current,
            masses.argument,
            0,
        )
        for current in slots
    ]
    draw = [
        Launch(
            Kernel.of("seeding.cu", "draw_candidates", rows.dtype),
            n_candidates + 1,
            _DRAWING_THREADS,
            rows.argument,
            current,
            following,
            n_slots,
            masses.argument,
            all_draws,
            POTENTIAL_TIE,
            first_row,
            picked,
            0,
        )
        for current, following in (slots, slots[::-1])
    ]
    rounds_per_wait = max(1, 2**37 // (n_rows * n_features * n_slots))
    draw[1].ending_in(-1)
    for center in range(n_clusters):
        weigh[center % 2].ending_in(center)
        draw[center % 2].ending_in(center)
        if (center + 1) % rounds_per_wait == 0:
            cupy.cuda.get_current_stream().synchronize()  # a short queue lets Ctrl-C through
    on_host: Array = picked.get()
    return on_host
