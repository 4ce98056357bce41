"""Launches `seeding/state.cu`, and `try_candidates` of `distances/inertia.cu`."""

import math
from collections.abc import Callable

import cupy
import numpy as np

from ..._algorithms.kmeans_parallel import locate_draws, weights_by_owner
from ..._core.arrays import Array, DeviceArray
from ..._core.weights import HostWeights
from ..assign.assigners import Assigner, label_rows
from ..rows.matrix import Matrix, describe_centers
from ..runtime.compiler import Kernel
from ..runtime.launch import Launch, Struct, ceil_div, segment_batches, segment_rows
from ..runtime.transfer import download, to_current_gpu

_THREADS = 256


class SamplingWeights:
    """The struct of that name in `seeding/sampling.cuh`."""

    def __init__(
        self,
        closest: DeviceArray,
        weights: DeviceArray | None,
        heaviest: float,
        cap: float = math.inf,
        n_slots: int = 1,
    ) -> None:
        length = segment_rows(len(closest))
        self.n_segments = ceil_div(len(closest), length)
        self.of_segment = cupy.empty((n_slots, self.n_segments))
        scale = np.ldexp(1.0, -np.maximum(np.frexp(heaviest)[1], -1000))
        self.argument = Struct(
            "PdPPdqi", weights, scale, closest, self.of_segment, cap, length, self.n_segments
        )


def _terms_each(rows: Matrix, widest: int) -> int:
    """Bound a row's exact distance from a candidate that stores at most `widest` values."""
    return min(rows.shape[1], 2 * (rows.widest + widest))


def potentials(
    rows: Matrix, candidates: DeviceArray, widest: int, sampling: SamplingWeights
) -> Array:
    """Return the potential that each candidate would leave in each segment."""
    left, count = cupy.empty((len(candidates), sampling.n_segments)), len(candidates)
    kernel = Kernel.of("distances/inertia.cu", "try_candidates", rows.element)
    arguments = (rows.argument, describe_centers(rows, candidates), sampling.argument, left)
    for part in segment_batches(len(rows), count * _terms_each(rows, widest), count):
        Launch(kernel, (count, part.stop - part.start), _THREADS, *arguments, part.start)()
    return download(left)


class CudaSeedingState:
    """Implements `GreedySeedingState`. `gather` copies rows into a dense array on the GPU."""

    def __init__(
        self,
        rows: Matrix,
        weights: HostWeights,
        sampling: SamplingWeights,
        assigner: Assigner,
        gather: Callable[[Array], DeviceArray],
    ) -> None:
        self._rows, self._weights, self._sampling = rows, weights, sampling
        self._assigner, self._gather, self._n_candidates = assigner, gather, 0
        self._owners = cupy.empty(len(rows), np.int32)

    def add(self, rows: Array) -> None:
        own, candidates = self._rows, self._gather(rows)
        kernel = Kernel.of("seeding/state.cu", "adopt_rows", own.element)
        nearest = label_rows(self._assigner, candidates, len(own))
        inputs = (own.argument, describe_centers(own, candidates), nearest, self._n_candidates)
        outputs = (self._sampling.argument, self._owners)
        for part in segment_batches(len(own), _terms_each(own, own.widest)):
            Launch(kernel, part.stop - part.start, _THREADS, *inputs, *outputs, part.start)()
        self._n_candidates += len(rows)

    def draw(self, draws: Array) -> Array:
        segments, rests = locate_draws(download(self._sampling.of_segment)[0], draws)
        if not len(segments):
            return segments
        located = to_current_gpu(np.column_stack([segments, rests]))
        drawn, kernel = cupy.empty(len(draws), np.int64), Kernel.of("seeding/state.cu", "draw_rows")
        Launch(
            kernel, len(draws), _THREADS, self._sampling.argument, len(self._rows), located, drawn
        )()
        return download(drawn)

    def owned_weights(self) -> Array:
        return weights_by_owner(download(self._owners), self._weights.values, self._n_candidates)

    def potentials(self, rows: Array) -> Array:
        left = potentials(self._rows, self._gather(rows), self._rows.widest, self._sampling)
        totals: Array = left.sum(axis=1)
        return totals
