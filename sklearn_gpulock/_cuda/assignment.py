"""Labels rows: by `kernels/assign_narrow.cu` for few features, else by the tensor-core screen."""

from typing import NamedTuple, Protocol

import cupy
import numpy as np

from .._engine.protocols import DeviceArray
from .._engine.survey import Frame
from .compiler import Kernel
from .launch import WARP_SIZE, Launch, Struct, as_frame, as_rows, batches, ceil_div, round_up

# Rows x features x centres in one launch. It keeps a launch short enough for Ctrl-C.
_NARROW_WORK, _SCREEN_WORK = 2**37, 2**41


class Assigner(Protocol):
    def launches(
        self, centers: DeviceArray, labels: DeviceArray, progress: DeviceArray | None
    ) -> list[Launch]:
        """Prepare the launches that write each row's nearest centre to `labels`."""


def choose_assigner(rows: DeviceArray, frame: Frame, n_clusters: int) -> Assigner:
    n_features = rows.shape[1]
    placed = as_frame(frame)
    # Up to 8 features an fp16 step is mostly padding. With few centres, reading X is the cost.
    if n_features <= 8 or (n_features <= 32 and n_features * n_clusters <= 512):
        return NarrowAssigner(rows, placed)
    return ScreenAssigner(rows, placed, frame.scale, n_clusters)


class NarrowAssigner:
    _THREADS = 256

    def __init__(self, rows: DeviceArray, frame: Struct) -> None:
        self._rows, self._frame = rows, frame
        n_features = rows.shape[1]
        features = n_features if n_features <= 4 else round_up(n_features, 4)
        rows_per_thread = min(4, 32 // features)
        self._block_rows = self._THREADS * rows_per_thread
        self._kernel = Kernel.of(
            "assign_narrow.cu", "assign_narrow", rows.dtype, features, rows_per_thread
        )

    def launches(
        self, centers: DeviceArray, labels: DeviceArray, progress: DeviceArray | None
    ) -> list[Launch]:
        return [
            Launch(
                self._kernel,
                ceil_div(batch.stop - batch.start, self._block_rows),
                self._THREADS,
                as_rows(self._rows[batch]),
                as_rows(centers),
                self._frame,
                labels[batch],
                progress,
            )
            for batch in batches(len(labels), _NARROW_WORK // centers.size)
        ]


class ScreenShape(NamedTuple):
    """The template arguments of `screen`. `kernels/screen.cuh` explains the terms."""

    chunk_steps: int
    tile_centers: int
    is_chunked: bool
    warps: int
    blocks_per_multiprocessor: int

    @classmethod
    def for_features(cls, n_features: int) -> "ScreenShape":
        steps = ceil_div(n_features, 16)
        if steps > 12:
            return cls(4, 128, True, 4, 2)
        return cls(steps, 64, False, 4, 4 if steps == 1 else 3 if steps <= 4 else 2)

    @property
    def piece_bytes(self) -> int:
        return self.tile_centers * (self.chunk_steps * 32 + 8)


class ScreenAssigner:
    """Holds the fp16 copy of the rows, and the scratch space that all runs on them share."""

    _PACK_THREADS = 256
    _RECHECK_THREADS = 128
    # Rows are packed and batched in multiples of this, which whole blocks of any shape divide.
    _ROW_MULTIPLE = 256
    # Any row may be doubtful, so this bounds the lists at 160 MiB.
    _MOST_ROWS = 5 * 2**19
    _DOUBT_BYTES = 64

    def __init__(self, rows: DeviceArray, frame: Struct, scale: float, n_clusters: int) -> None:
        n_rows, n_features = rows.shape
        self._rows, self._frame, self._scale = rows, frame, scale
        self._shape = shape = ScreenShape.for_features(n_features)
        self._screen = Kernel.of("screen.cu", "screen", *shape)
        n_chunks = ceil_div(n_features, 16 * shape.chunk_steps)
        self._n_steps = n_chunks * shape.chunk_steps

        padded_rows = round_up(n_rows, self._ROW_MULTIPLE)
        self._halves = cupy.empty((padded_rows, 16 * self._n_steps), np.float16)
        self._norms = cupy.empty(padded_rows, np.uint32)
        Launch(
            Kernel.of("pack.cu", "pack_rows", rows.dtype),
            padded_rows // self._PACK_THREADS,
            self._PACK_THREADS,
            as_rows(rows),
            frame,
            self._packed_rows(slice(None)),
        )()

        n_tiles = ceil_div(n_clusters, shape.tile_centers)
        self._n_fragments = n_tiles * shape.tile_centers // 16
        pieces = cupy.empty((n_tiles, n_chunks, shape.piece_bytes), np.uint8)
        extremes = cupy.empty((self._n_fragments, 4), np.float32)
        self._packed_centers = Struct("PPii", pieces, extremes, n_tiles, n_chunks)

        most_rows = min(self._MOST_ROWS, _SCREEN_WORK // (n_features * n_clusters))
        self._batches = list(batches(n_rows, most_rows, self._ROW_MULTIPLE))
        self._threads = shape.warps * WARP_SIZE  # and as many rows per block
        row_blocks = ceil_div(self._batches[0].stop, self._threads)
        resident = self._screen.resident_blocks(self._threads, 2 * shape.piece_bytes)
        self._most_blocks = min(row_blocks, resident)
        n_lists = self._most_blocks * shape.warps
        capacity = ceil_div(row_blocks, self._most_blocks) * WARP_SIZE
        doubts = cupy.empty((n_lists, capacity, self._DOUBT_BYTES), np.uint8)
        self._lists = Struct("PPi", doubts, cupy.empty(n_lists, np.int32), capacity)

    def _packed_rows(self, batch: slice) -> Struct:
        return Struct("PPi", self._halves[batch], self._norms[batch], self._n_steps)

    def launches(
        self, centers: DeviceArray, labels: DeviceArray, progress: DeviceArray | None
    ) -> list[Launch]:
        shape, dtype = self._shape, self._rows.dtype
        launches = [
            Launch(
                Kernel.of("pack.cu", "pack_centers", dtype, shape.chunk_steps, shape.tile_centers),
                self._n_fragments,
                self._PACK_THREADS,
                as_rows(centers),
                self._frame,
                self._packed_centers,
                progress,
            )
        ]
        for batch in self._batches:
            rows = self._rows[batch]
            blocks = min(self._most_blocks, ceil_div(len(rows), self._threads))
            screen = Launch(
                self._screen,
                blocks,
                self._threads,
                self._packed_rows(batch),
                np.int32(rows.shape[0]),
                np.int32(rows.shape[1]),
                self._packed_centers,
                labels[batch],
                self._lists,
                progress,
                shared_bytes=2 * shape.piece_bytes,
            )
            recheck = Launch(
                Kernel.of("recheck.cu", "recheck", dtype),
                blocks * shape.warps,
                self._RECHECK_THREADS,
                as_rows(rows),
                as_rows(centers),
                np.float64(self._scale),
                self._lists,
                labels[batch],
                progress,
            )
            launches += [screen, recheck]
        return launches
