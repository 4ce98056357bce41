"""Chooses how rows are labelled, and launches `kernels/assign_narrow.cu` for few features."""

from functools import cached_property
from typing import Protocol

import cupy
import numpy as np

from .._engine.protocols import DeviceArray
from .._engine.survey import Frame
from .compiler import Kernel, current_card
from .launch import (
    Launch,
    Struct,
    as_frame,
    as_labels,
    as_rows,
    batches,
    ceil_div,
    part_of,
    round_up,
)
from .matrix import Matrix
from .screen import PackedRows, ScreenAssigner, ScreenShape
from .sparse import SparseAssigner, SparseMatrix

# Rows x features x centres in one launch. It keeps a launch short enough for Ctrl-C.
_NARROW_WORK = 2**37
_FEW_ROWS = 2**18


class Assigner(Protocol):
    def launches(
        self, centers: DeviceArray, labels: DeviceArray, progress: DeviceArray | None
    ) -> list[Launch]:
        """Prepare the launches that write each row's nearest centre to `labels`."""


class Assigners:
    """Makes assigners for some rows. Those that screen share one fp16 copy of them."""

    def __init__(self, rows: Matrix, frame: Frame) -> None:
        self._rows, self._frame = rows, frame
        self._packed: PackedRows | None = None

    @cached_property
    def _frame_argument(self) -> Struct:
        return as_frame(self._frame)

    def make(self, n_clusters: int) -> Assigner:
        """Return one with scratch space of its own, for up to so many centres."""
        rows, n_features = self._rows, self._rows.shape[1]
        if isinstance(rows, SparseMatrix):
            return SparseAssigner(rows)
        # Up to 8 features an fp16 step is mostly padding. With few centres, reading X is the cost.
        # On few rows, so are the screen's two further launches.
        most_products = 1024 if len(rows) <= _FEW_ROWS else 512
        if n_features <= 8 or (n_features <= 32 and n_features * n_clusters <= most_products):
            return NarrowAssigner(rows, self._frame_argument)
        shape = ScreenShape.choose(n_features, n_clusters, current_card().has_warpgroups)
        if self._packed is None:
            self._packed = PackedRows(
                rows, self._frame_argument, self._frame.scale, shape.chunk_steps
            )
        return ScreenAssigner(self._packed, shape, n_clusters)


def label_rows(assigner: Assigner, centers: DeviceArray, n_rows: int) -> DeviceArray:
    """Return int32 labels. There may be fewer centres than the assigner was made for."""
    labels = cupy.empty(n_rows, np.int32)
    for launch in assigner.launches(centers, labels, None):
        launch()
    return labels


class NarrowAssigner:
    _THREADS = 256

    def __init__(self, rows: Matrix, frame: Struct) -> None:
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
        resident = self._kernel.resident_blocks(self._THREADS)
        return [
            Launch(
                self._kernel,
                min(resident, ceil_div(batch.stop - batch.start, self._block_rows)),
                self._THREADS,
                self._rows[batch].argument,
                as_rows(centers),
                self._frame,
                as_labels(part_of(labels, batch)),
                progress,
            )
            for batch in batches(len(labels), min(_NARROW_WORK // centers.size, 2**30))
        ]
