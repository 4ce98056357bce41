"""Launches `screen.cu`, and packs the centres for it by `pack.cu`."""

import cupy
import numpy as np

from ...._core.arrays import DeviceArray
from ...rows.matrix import as_rows
from ...runtime.compiler import Kernel, current_card, template
from ...runtime.launch import WARP_SIZE, Launch, Struct, ceil_div
from .shape import ScreenShape
from .sources import PACK, PACK_THREADS, Source

# Rows x features x centres in one launch. It keeps a launch short enough for Ctrl-C.
SCREEN_WORK = 2**42
_MOST_BUFFERS, _CONTROL_BYTES = 64, 2048


class PackedCenters:
    """Room for the fp16 copy of up to so many centres. Packing also fills any `rounded` copy."""

    def __init__(
        self, source: Source, shape: ScreenShape, n_clusters: int, rounded: DeviceArray = None
    ) -> None:
        self.source, self._shape, self.rounded = source, shape, rounded
        n_tiles = ceil_div(n_clusters, shape.tile_centers)
        self._n_chunks = source.n_steps // shape.chunk_steps
        self._pieces = cupy.empty((n_tiles, self._n_chunks, shape.piece_bytes), np.uint8)
        self._extremes = cupy.empty((n_tiles * shape.tile_centers // 16, 4), np.float32)
        # The norms' product reads them twice over, but compute-sanitizer expects a second set.
        self._n_buffers, slack = 2, 16 * shape.tile_centers if shape.has_offset else 0
        if shape.uses_warpgroups:
            room = current_card().shared_per_block - _CONTROL_BYTES - slack
            fitting = min(room // shape.piece_bytes, _MOST_BUFFERS)
            self._n_buffers = min(n_tiles * self._n_chunks, fitting)
        self.shared_bytes = self._n_buffers * shape.piece_bytes + slack

    def pack(
        self,
        centers: DeviceArray,
        progress: DeviceArray | None,
        center_scale: float = 1.0,
        prices: DeviceArray | None = None,
    ) -> tuple[Launch, tuple[Struct, int]]:
        """Return the launch that packs these centres, and the screen's arguments for them."""
        shape, n_tiles = self._shape, ceil_div(len(centers), self._shape.tile_centers)
        layout = (n_tiles, self._n_chunks, center_scale, shape.has_offset)
        packed = Struct("PPiifi", self._pieces, self._extremes, *layout)
        kernel = Kernel.of(PACK, "pack_centers", centers.dtype)
        blocks, piece = n_tiles * shape.tile_centers // 16, (shape.chunk_steps, shape.tile_centers)
        arguments = (as_rows(centers), prices, self.source.scaling, packed, *piece)
        launch = Launch(kernel, blocks, PACK_THREADS, *arguments, self.rounded, progress)
        return launch, (packed, min(self._n_buffers, n_tiles * self._n_chunks))


class Screen:
    """An instance of the screen, given the C++ names of its `Source` and `Outcome`."""

    def __init__(self, source: str, outcome: str, shape: ScreenShape, shared_bytes: int) -> None:
        instance = template("screen", source, outcome, *shape)
        self._kernel = Kernel("assign/screen/screen.cu", instance, shape.uses_warpgroups)
        self.shape, self._threads, self._shared_bytes = shape, shape.warps * WARP_SIZE, shared_bytes
        self.most_blocks = self._kernel.resident_blocks(self._threads, shared_bytes)

    def blocks(self, n_rows: int) -> int:
        return min(self.most_blocks, ceil_div(n_rows, self.shape.block_rows))

    def launch(
        self,
        rows: Struct,
        size: tuple[int, int],
        centers: tuple[Struct, int],
        outcome: Struct,
        progress: DeviceArray | None,
    ) -> Launch:
        blocks, arguments = self.blocks(size[0]), (rows, *size, *centers, outcome, progress)
        return Launch(
            self._kernel, blocks, self._threads, *arguments, shared_bytes=self._shared_bytes
        )
