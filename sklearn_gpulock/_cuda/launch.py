"""Kernel arguments and prepared launches, so that an iteration builds and allocates nothing."""

import struct
from collections.abc import Iterator
from functools import cache
from typing import Any

import cupy
import numpy as np

from .._engine.protocols import DeviceArray
from .._engine.survey import Frame
from .compiler import Kernel
from .transfer import to_current_gpu

WARP_SIZE = 32


class Struct:
    """A C++ struct passed by value. It keeps alive the arrays that it points to.

    `layout` has a code of the `struct` module per field, with `P` for an array or None and `S`
    for another `Struct`.
    """

    def __init__(self, layout: str, *fields: Any) -> None:
        self._fields = fields
        codes, values = "", []
        for code, field in zip(layout, fields, strict=True):
            if code == "S":
                codes += f"0q{len(field.packed)}s"
                values.append(field.packed)
            elif code == "P":
                codes += code
                values.append(0 if field is None else field.data.ptr)
            else:
                codes += code
                values.append(field)
        self.packed = struct.pack(codes + "0q", *values)

    def argument(self) -> Any:
        return np.frombuffer(self.packed, _opaque_dtype(len(self.packed)))


@cache
def _opaque_dtype(size: int) -> np.dtype[Any]:
    return np.dtype([("words", np.uint64, (size // 8,))])


class Launch:
    """A kernel with its grid and arguments. Calling it queues the kernel on the current stream."""

    def __init__(
        self,
        kernel: Kernel,
        blocks: int | tuple[int, int],
        threads: int,
        *arguments: Any,
        shared_bytes: int = 0,
    ) -> None:
        self.kernel = kernel
        self._function = kernel.load()
        self._grid = blocks if isinstance(blocks, tuple) else (blocks,)
        self._block = (threads,)
        self._shared_bytes = shared_bytes
        self._kept_alive = arguments
        self._arguments = tuple(
            each.argument() if isinstance(each, Struct) else each for each in arguments
        )

    def __call__(self) -> None:
        self._function(self._grid, self._block, self._arguments, shared_mem=self._shared_bytes)


def as_rows(matrix: DeviceArray) -> Struct:
    """Describe a matrix as the `Rows` of `kernels/rows.cuh`."""
    n_rows, n_features = matrix.shape
    row_stride, feature_stride = (stride // matrix.itemsize for stride in matrix.strides)
    is_aligned = (
        feature_stride == 1
        and n_features % 4 == 0
        and matrix.strides[0] % 16 == 0
        and matrix.data.ptr % 16 == 0
    )
    return Struct("Pqqqii", matrix, n_rows, row_stride, feature_stride, n_features, is_aligned)


def as_frame(frame: Frame) -> Struct:
    """Upload a frame, as the `Frame` of `kernels/rows.cuh`."""
    return Struct("Sd", as_rows(to_current_gpu(frame.origin[np.newaxis])), frame.scale)


def filled(shape: Any, dtype: Any, byte: int = 0) -> DeviceArray:
    """Allocate an array with every byte set, which unlike `cupy.full` compiles nothing."""
    array = cupy.empty(shape, dtype)
    array.data.memset_async(byte, array.nbytes)
    return array


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def power_of_two_from(value: int) -> int:
    return 1 << (value - 1).bit_length()


def batches(n_rows: int, most: int, multiple: int = 1) -> Iterator[slice]:
    """Split rows into even batches of about `most` at most, each starting on a `multiple`."""
    size = round_up(ceil_div(n_rows, ceil_div(n_rows, max(most, 1))), multiple)
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))
