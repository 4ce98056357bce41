"""Launches `points.cu`, and the kernels that multiply its fp16 pairs."""

from typing import Any

import cupy
import numpy as np

from ...._core.arrays import DeviceArray
from ...runtime.compiler import Kernel, template
from ...runtime.launch import Launch, Struct, ceil_div, round_up

TILE_POINTS = 128
"""Split points and stored distances are padded and batched in multiples of this."""
_THREADS, _TILE_BYTES = 128, 2**16


def product_kernel(file: str, by_warpgroup: bool, function: str, *parameters: object) -> Kernel:
    multiplier = "Multiplier::Warpgroup" if by_warpgroup else "Multiplier::Warp"
    return Kernel(file, template(function, *parameters, multiplier), by_warpgroup)


def tile_launch(kernel: Kernel, n_rows: int, n_centers: int, *arguments: Any) -> Launch:
    """Prepare a kernel that has a block for each `SplitTile`."""
    blocks = ceil_div(n_rows, TILE_POINTS) * ceil_div(n_centers, TILE_POINTS)
    return Launch(kernel, blocks, _THREADS, *arguments, shared_bytes=_TILE_BYTES)


class SplitPoints:
    """Rows or centres as the fp16 pairs of `points.cuh`.

    They `are_exact` if fp16 holds each scaled value, so that there are no low halves.
    """

    def __init__(self, n_points: int, n_features: int, are_exact: bool = False) -> None:
        self._n_steps, self._fragment_size = ceil_div(n_features, 16), 32 if are_exact else 64
        padded = round_up(n_points, TILE_POINTS)
        self._halves = cupy.empty((padded, self.point_bytes(n_features, are_exact)), np.uint8)
        self.squared_norms = cupy.empty(padded, np.float32)

    @staticmethod
    def point_bytes(n_features: int, are_exact: bool) -> int:
        return round_up(n_features, 16) * (2 if are_exact else 4)

    def argument(self, first: int = 0) -> Struct:
        arrays = (self._halves[first:], self.squared_norms[first:])
        return Struct("PPii", *arrays, self._n_steps, self._fragment_size)

    def split_launch(
        self,
        element: Any,
        points: Struct,
        scaling: Struct,
        are_centers: bool,
        progress: DeviceArray | None,
    ) -> Launch:
        kernel, blocks = (
            Kernel.of("distances/split/points.cu", "split_points", element),
            len(self._halves) // 64,
        )
        inputs = (points, scaling, are_centers)
        return Launch(kernel, blocks, _THREADS, *inputs, self.argument(), progress)
