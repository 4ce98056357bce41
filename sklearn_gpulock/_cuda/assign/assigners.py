"""Chooses how rows are labelled, and launches `assign/narrow.cu` for few features."""

from functools import cached_property
from typing import Protocol

import cupy
import numpy as np

from ..._core.arrays import Array, DeviceArray
from ..._core.scaling import Scaling
from ..rows.matrix import (
    DenseMatrix,
    Matrix,
    as_rows,
    as_scaling,
    features_in_registers,
    is_aligned,
)
from ..rows.sparse import SparseMatrix
from ..runtime.compiler import Kernel, current_card
from ..runtime.launch import (
    WARP_SIZE,
    Launch,
    Struct,
    as_labels,
    batches,
    ceil_div,
    most_per_launch,
    round_up,
)
from ..runtime.progress import is_flagged, new_records
from ..runtime.transfer import to_current_gpu
from .screen.labelling import ScreenAssigner
from .screen.shape import ScreenShape
from .screen.sources import PackedRows, UncheckedRows
from .sparse import SparseAssigner

# Rows x features x centres in one launch. It keeps a launch short enough for Ctrl-C.
_NARROW_WORK = 2**37
_THREADS, _FEW_ROWS = 256, 2**18


class Assigner(Protocol):
    def launches(
        self, centers: DeviceArray, labels: DeviceArray, progress: DeviceArray | None
    ) -> list[Launch]:
        """Prepare the launches that write each row's nearest centre to `labels`."""


class Assigners:
    """Makes assigners for some rows. Those that screen share one fp16 copy of them."""

    def __init__(self, rows: Matrix, scaling: Scaling) -> None:
        self._rows, self.scaling = rows, scaling
        self._packed: PackedRows | None = None
        self.can_screen = isinstance(rows, DenseMatrix)

    @cached_property
    def _scaling_argument(self) -> Struct:
        return as_scaling(self.scaling)

    def make(self, n_clusters: int) -> Assigner:
        """Return one with scratch space of its own, for up to so many centres."""
        rows = self._rows
        if isinstance(rows, SparseMatrix):
            return SparseAssigner(rows)
        if _is_narrow(rows, n_clusters):
            return NarrowAssigner(rows, self._scaling_argument)
        return ScreenAssigner(*self.packed_for(n_clusters), n_clusters)

    def packed_for(self, n_clusters: int) -> tuple[PackedRows, ScreenShape]:
        rows = self._rows
        shape = ScreenShape.choose(rows.shape[1], n_clusters, current_card().has_warpgroups)
        if self._packed is None:
            self._packed = PackedRows(rows, self.scaling, shape.chunk_steps)
        return self._packed, shape


def _is_narrow(rows: Matrix, n_clusters: int) -> bool:
    # Below 6 features the fp16 copy would be mostly padding, and outweigh X. With few centres,
    # reading X is the cost. On few rows, so are the screen's two further launches.
    n_features, most_products = rows.shape[1], 1024 if len(rows) <= _FEW_ROWS else 512
    return n_features < 6 or (n_features <= 32 and n_features * n_clusters <= most_products)


def can_label_unchecked(rows: Matrix, scaling: Scaling, n_clusters: int) -> bool:
    if not isinstance(rows, DenseMatrix):
        return False
    if _is_narrow(rows, n_clusters):
        return True
    shape = ScreenShape.choose(rows.width, n_clusters, current_card().has_warpgroups)
    return not (shape.is_chunked or scaling.is_collapsed) and is_aligned(rows.array)


def label_unchecked_rows(rows: Matrix, scaling: Scaling, centers: Array) -> DeviceArray | None:
    """Implement `CenterSearch.nearest_in_one_pass`, by kernels that flag rows they cannot serve."""
    assigner: Assigner
    bad_input = new_records()
    if _is_narrow(rows, len(centers)):
        assigner = NarrowAssigner(rows, as_scaling(scaling), bad_input)
    else:
        shape = ScreenShape.choose(rows.width, len(centers), current_card().has_warpgroups)
        unchecked = UncheckedRows(rows, scaling, shape.chunk_steps, bad_input)
        assigner = ScreenAssigner(unchecked, shape, len(centers))
    labels = label_rows(assigner, to_current_gpu(centers), len(rows))
    return None if is_flagged(bad_input) else labels


def label_rows(assigner: Assigner, centers: DeviceArray, n_rows: int) -> DeviceArray:
    """Return int32 labels. There may be fewer centres than the assigner was made for."""
    labels = cupy.empty(n_rows, np.int32)
    for launch in assigner.launches(centers, labels, None):
        launch()
    return labels


class NarrowAssigner:
    def __init__(self, rows: Matrix, scaling: Struct, bad_input: DeviceArray | None = None) -> None:
        self._rows, self._scaling, self._bad_input = rows, scaling, bad_input

    def launches(
        self, centers: DeviceArray, labels: DeviceArray, progress: DeviceArray | None
    ) -> list[Launch]:
        # A whole warp settles an ambiguous row, and comparing costs as much as four features.
        terms = (centers.shape[1] + 4) * round_up(len(centers), WARP_SIZE)
        most_rows, features = most_per_launch(terms), features_in_registers(centers.shape[1])
        rows_per_thread = min(4, 32 // features)
        if most_rows < current_card().multiprocessors * _THREADS * rows_per_thread:
            rows_per_thread = 1  # or a few blocks would do all of a launch's work
        parameters = (self._rows.element, features, rows_per_thread)
        kernel, launches = Kernel.of("assign/narrow.cu", "assign_narrow", *parameters), []
        resident = kernel.resident_blocks(_THREADS)
        for batch in batches(len(labels), min(_NARROW_WORK // centers.size, most_rows)):
            blocks = min(resident, ceil_div(batch.stop - batch.start, _THREADS * rows_per_thread))
            inputs = (self._rows[batch].argument, as_rows(centers), self._scaling)
            outputs = (as_labels(labels, batch), progress, self._bad_input)
            size, most = (blocks, _THREADS), terms * (batch.stop - batch.start)
            launches.append(Launch(kernel, *size, *inputs, *outputs, most_terms=most))
        return launches
