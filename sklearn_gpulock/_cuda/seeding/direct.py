"""Prepares `seeding/direct.cu`."""

from collections.abc import Callable

import cupy
import numpy as np

from ..._algorithms.seeding import POTENTIAL_TIE
from ..._core.arrays import Array, DeviceArray
from ..rows.matrix import Matrix
from ..runtime.compiler import Kernel, current_card
from ..runtime.launch import (
    SEGMENT_MULTIPLE,
    WARP_SIZE,
    Launch,
    Struct,
    filled,
    round_up,
    segment_rows,
)
from ..runtime.set_axis import current_axis
from ..runtime.transfer import to_current_gpu
from .state import SamplingWeights

_MOST_DRAWING_THREADS = 1024


def _drawing_threads(n_rows: int, n_segments: int, n_candidates: int) -> int:
    """A draw takes a thread per segment, then one per row of a segment. More would add zeros."""
    wanted = max(n_segments, segment_rows(n_rows))
    if (axis := current_axis()) and axis.n_sets * n_candidates > current_card().multiprocessors:
        wanted = SEGMENT_MULTIPLE  # sets fill the GPU, and a large block's scans cost the most
    wanted = max(wanted, n_candidates * WARP_SIZE)
    return min(_MOST_DRAWING_THREADS, round_up(wanted, WARP_SIZE))


def prepare_direct(
    rows: Matrix, new_sampling: Callable[[int], SamplingWeights], first_row: int, draws: Array
) -> tuple[DeviceArray, list[list[Launch]]]:
    """Return where the picks will be, and the launches of an even round and of an odd one."""
    n_clusters, n_candidates = len(draws) + 1, draws.shape[1]
    # Rounded up, so that few values of k need a kernel of their own.
    n_slots = round_up(n_candidates + 1, 2)
    sampling = new_sampling(n_slots)
    values = filled((2, round_up(rows.shape[1], 4) + 2, n_slots), np.float64)
    slots = [
        Struct("PPPi", each, each[-2], each[-1], n_clusters) for each in (values[0], values[1])
    ]
    # The last round only picks a winner, and what it draws is never weighed.
    all_draws = to_current_gpu(np.append(draws, np.zeros(n_candidates)))
    picked = cupy.empty(n_clusters, np.int64)

    own_rows = 4 if n_slots <= 8 else 2  # what a thread has registers for
    weigh = Kernel.of("seeding/direct.cu", "weigh_candidates", rows.element, n_slots, own_rows)
    draw = Kernel.of("seeding/direct.cu", "draw_candidates", rows.element)
    threads = SEGMENT_MULTIPLE // own_rows
    blocks = sampling.n_segments
    if current_axis():
        blocks = min(blocks, weigh.resident_blocks(threads))
    return picked, [
        [
            Launch(weigh, blocks, threads, rows.argument, current, sampling.argument),
            Launch(
                draw,
                n_candidates + 1,
                _drawing_threads(len(rows), sampling.n_segments, n_candidates),
                rows.argument,
                current,
                following,
                n_slots,
                sampling.argument,
                all_draws,
                POTENTIAL_TIE,
                first_row,
                picked,
            ),
        ]
        for current, following in (slots, slots[::-1])
    ]
