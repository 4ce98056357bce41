"""Lets launchers that are written for one data set serve many of one shape.

While an axis is entered, each allocation has room for every set, and its array stands for the first
set's part. A `Launch` then runs once for each set, with its pointers moved on, and takes a NumPy
array of the sets' values wherever it takes a number. `filled`, `upload` and `download` reach every
set too, but CuPy's own operations see only the first.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import cupy
import numpy as np

from ..._core.arrays import Array, DeviceArray
from ..._core.sets import of_sets

# Sets share a cache line only if their arrays are small.
_ALIGNMENT, _CACHE_LINE = 16, 128
# Each wave of blocks has a fixed cost, so there are only as many as keep nearly all places busy.
_MOST_WAVES, _IDLE_SHARE = 4, 1 / 32

_current: ContextVar["SetAxis | None"] = ContextVar("set_axis", default=None)
current_axis = _current.get


def share_of(blocks: int) -> int:
    """Return how many blocks a set should get, if so many fill the GPU."""
    if (axis := current_axis()) is None:
        return blocks
    for n_waves in range(1, _MOST_WAVES + 1):
        share, n_idle = divmod(n_waves * blocks, axis.n_sets)
        if n_idle <= _IDLE_SHARE * n_waves * blocks:
            break
    return max(1, min(blocks, share))


class SetAxis:
    def __init__(self, n_sets: int) -> None:
        self.n_sets, self.numbers = n_sets, np.arange(n_sets)
        self.active: Array | None = None
        """The sets that new launches and downloads are for, unless that is all."""
        self.allocate = cupy.cuda.get_allocator()
        """The usual allocator, which has room for one set."""
        # By the address of an allocation: the bytes from one set to the next, and their numbers.
        self._layouts: dict[int, tuple[int, Array]] = {}

    @contextmanager
    def entered(self, active: Array | None = None) -> Iterator[None]:
        self.active = active
        with self._using(self, self._allocate_for_each):
            yield

    def left(self) -> Any:
        """Step out for a while, to work on whole stacks."""
        return self._using(None, self.allocate)

    def adopt(self, stack: DeviceArray, places: Array | None = None) -> DeviceArray:
        """Return the first of the sets at some places of a stack, or the one that they share."""
        places = self.numbers if places is None else places
        self._layouts[stack.data.mem.ptr] = stack.strides[0] * (len(stack) > 1), places - places[0]
        return stack[int(places[0])]

    def layout(self, array: DeviceArray) -> tuple[int, Array]:
        """Return the bytes from one place in a stack to the next, and each set's place."""
        return self._layouts[array.data.mem.ptr]

    def extent(self, array: DeviceArray) -> int:
        """Return the bytes of an allocation."""
        return self.n_sets * self._layouts[array.data.mem.ptr][0]

    def stack(self, array: DeviceArray) -> DeviceArray:
        """View all sets' parts of a C-ordered array that was allocated here."""
        before = array.data.ptr - array.data.mem.ptr
        length, start = (
            self._layouts[array.data.mem.ptr][0] // array.itemsize,
            before // array.itemsize,
        )
        lines = cupy.ndarray((self.n_sets, length), array.dtype, array.data + -before)
        return lines[:, start : start + array.size].reshape(self.n_sets, *array.shape)

    def _allocate_for_each(self, size: int) -> Any:
        stride = size + -size % (_ALIGNMENT if size < 8 * _CACHE_LINE else _CACHE_LINE)
        pointer = self.allocate(self.n_sets * stride)
        self._layouts[pointer.mem.ptr] = stride, self.numbers
        return pointer

    @staticmethod
    @contextmanager
    def _using(axis: "SetAxis | None", allocate: Any) -> Iterator[None]:
        token = _current.set(axis)
        try:
            with cupy.cuda.using_allocator(allocate):
                yield
        finally:
            _current.reset(token)


class SetDescriptors:
    """Derives each set's descriptor from the first's.

    `arrays` has the offset, type code and value of each field that is a pointer or a NumPy array.
    """

    def __init__(self, axis: SetAxis, first: bytes, arrays: list[tuple[int, str, Any]]) -> None:
        self._numbers, self._first = axis.numbers, np.frombuffer(first, np.int64)
        self._allocate = axis.allocate
        self._strides = np.zeros(len(self._first), np.int64)
        self._columns: list[tuple[int, str, Array]] = []
        for offset, code, value in arrays:
            if isinstance(value, np.ndarray):
                self._columns.append((offset, code, value))
                continue
            stride, places = axis.layout(value)
            if places is axis.numbers:
                self._strides[offset // 8] = stride
            else:
                self._columns.append((offset, "q", value.data.ptr + stride * places))

    def table(self, numbers: Array | None = None) -> Array:
        """Return a line of words for some sets, or for all."""
        table = (self._numbers if numbers is None else numbers)[:, np.newaxis] * self._strides
        table += self._first
        for offset, code, values in self._columns:
            column = np.ndarray(len(table), code, table, offset, table.strides[:1])
            column[:] = values if numbers is None else of_sets(values, numbers)
        return table

    def upload(self, table: Array) -> Any:
        """Return a pointer to a copy on the GPU. The driver has read `table` when this returns."""
        pointer = self._allocate(table.nbytes)
        stream = cupy.cuda.get_current_stream()
        pointer.copy_from_host_async(table.ctypes.data, table.nbytes, stream)
        return pointer
