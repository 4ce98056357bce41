"""Launches `kernels/cover.cu`."""

import cupy
import numpy as np

from .._engine.oversampling import locate_draws
from .._engine.protocols import Array, DeviceArray
from .assignment import Assigner, label_rows
from .compiler import Kernel
from .launch import Launch, Struct, as_rows, ceil_div, segment_rows
from .survey import gather_rows
from .transfer import download, to_current_gpu

_THREADS = 256


class CudaCover:
    """Implements `Cover`."""

    def __init__(self, rows: DeviceArray, weights: DeviceArray | None, assigner: Assigner) -> None:
        n_rows, length = len(rows), segment_rows(len(rows))
        self._rows, self._assigner, self._n_candidates = rows, assigner, 0
        self._owners = cupy.empty(n_rows, np.int32)
        self._of_segment = cupy.empty(ceil_div(n_rows, length))
        self._masses = Struct(
            "PPPqi", weights, cupy.empty(n_rows), self._of_segment, length, len(self._of_segment)
        )

    def add(self, rows: Array) -> None:
        candidates = gather_rows(self._rows, rows)
        Launch(
            Kernel.of("cover.cu", "adopt_rows", self._rows.dtype),
            len(self._of_segment),
            _THREADS,
            as_rows(self._rows),
            as_rows(candidates),
            label_rows(self._assigner, candidates, len(self._rows)),
            self._n_candidates,
            self._masses,
            self._owners,
        )()
        self._n_candidates += len(rows)

    def draw(self, draws: Array) -> Array:
        segments, rests = locate_draws(download(self._of_segment), draws)
        if not len(segments):
            return segments
        located = to_current_gpu(np.column_stack([segments, rests]))
        drawn, kernel = cupy.empty(len(draws), np.int64), Kernel.of("cover.cu", "draw_rows")
        Launch(kernel, len(draws), _THREADS, self._masses, len(self._rows), located, drawn)()
        return download(drawn)

    def owners(self) -> Array:
        return download(self._owners)
