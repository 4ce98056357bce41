"""Kernel arguments and prepared launches, so that an iteration builds and allocates nothing."""

import copy
import struct
from array import array
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, Self

import cupy
import numpy as np

from ..._core.arrays import Array, DeviceArray
from . import dependent_launch
from .compiler import Entry, Kernel, current_card
from .set_axis import SetDescriptors, current_axis

WARP_SIZE = 32
MOST_BATCHED_BLOCKS = 65535
"""CUDA's limit on the second axis of a grid, which in a batch is each run's first."""
_MOST_SEGMENTS, SEGMENT_MULTIPLE = 4096, 256
# The features that a thread adds up in one launch. It waits on each, however few others run.
_MOST_STEPS = 2**19
_ARRAYS = (cupy.ndarray, np.ndarray)


class Struct:
    """A C++ struct passed by value. It keeps alive the arrays that it points to.

    `layout` has a code of the `struct` module per field, with `P` for an array or None and `S`
    for another `Struct`.
    """

    __slots__ = ("_fields", "_layout", "_nested_sizes", "packed")

    def __init__(self, layout: str, *fields: Any) -> None:
        self._layout, self._fields = layout, fields
        values = list(map(_of_first_set, fields) if current_axis() else fields)
        nested_sizes: tuple[int, ...] = ()
        for index in _indirect_fields(layout):
            field = fields[index]
            if type(field) is Struct:
                values[index] = field.packed
                nested_sizes += (len(field.packed),)
            else:
                values[index] = 0 if field is None else field.data.ptr
        self._nested_sizes = nested_sizes
        self.packed: bytes = _packer(layout, nested_sizes).pack(*values)

    def arrays(self, start: int) -> list[tuple[int, str, Any]]:
        """Return the offset, code and value of each field that is an array, at any depth."""
        found = []
        offsets = _offsets(self._layout, self._nested_sizes)
        for offset, code, field in zip(offsets, self._layout, self._fields, strict=True):
            if code == "S":
                found += field.arrays(start + offset)
            elif isinstance(field, _ARRAYS):
                found.append((start + offset, code, field))
        return found


@cache
def _indirect_fields(layout: str) -> list[int]:
    return [index for index, code in enumerate(layout) if code in "PS"]


@cache
def _packer(layout: str, nested_sizes: tuple[int, ...]) -> struct.Struct:
    return struct.Struct(layout.replace("S", "0q%ds") % nested_sizes + "0q")


@cache
def _offsets(layout: str, nested_sizes: tuple[int, ...]) -> list[int]:
    offsets, end, nested = [], 0, iter(nested_sizes)
    for code in layout:
        alignment = 8 if code == "S" else struct.calcsize(code)
        offsets.append(round_up(end, alignment))
        end = offsets[-1] + (next(nested) if code == "S" else alignment)
    return offsets


class Launch:
    """A kernel with its grid and arguments. Calling it queues the kernel.

    An argument is a `Struct`, an array or None, an int of either width, a float for a double or a
    `numpy.float32`. They are packed once, as the `Descriptor` of `runtime/runs.cuh`, because CuPy's
    own call converts them each time, which takes longer than a small kernel runs.

    `most_terms` is its worst case in the unit of `Card.terms_per_launch`, if ties can prolong it.
    """

    _further: tuple["Launch", ...] = ()

    def __init__(
        self,
        kernel: Kernel,
        blocks: int | tuple[int, ...],
        threads: int,
        *arguments: Any,
        shared_bytes: int = 0,
        most_terms: int = 0,
    ) -> None:
        self.most_terms = most_terms
        self.kernel, self.threads, self.shared_bytes = kernel, threads, shared_bytes
        self.grid = blocks if isinstance(blocks, tuple) else (blocks, 1)
        first = map(_of_first_set, arguments) if (axis := current_axis()) else arguments
        parts = [each.packed if type(each) is Struct else _pack(each) for each in first]
        self.descriptor = struct.pack("II", *self.grid) + b"".join(parts)
        self._arguments = arguments  # kept alive, as the descriptor points to their memory
        if axis is None:
            self._bind(kernel.load(), (*self.grid, 1), self.descriptor)
            return
        self._of_sets = SetDescriptors(axis, self.descriptor, _arrays_among(arguments))
        self._bind_sets(self._of_sets.table(axis.active))

    def for_sets(self, numbers: Array) -> Self:
        """Return a launch that was prepared along a `SetAxis`, for some of its sets only."""
        launch = copy.copy(self)
        launch._bind_sets(self._of_sets.table(numbers))
        return launch

    def _bind_sets(self, descriptors: Array) -> None:
        is_joined = self.grid[0] <= MOST_BATCHED_BLOCKS
        most_sets = most_per_launch(self.most_terms + 1) if is_joined else 1
        self._further, parts = (), list(batches(len(descriptors), most_sets))
        self._on_gpu = self._of_sets.upload(descriptors) if is_joined else None
        further = tuple(copy.copy(self) for _ in parts[1:])
        for launch, part in zip((self, *further), parts, strict=True):
            if self._on_gpu is None:
                launch._bind(self.kernel.load(), (*self.grid, 1), descriptors[part].tobytes())
            else:
                address = struct.pack("Q", self._on_gpu.ptr + descriptors[: part.start].nbytes)
                grid = (part.stop - part.start, *self.grid)
                launch._bind(self.kernel.load_batched(), grid, address)
        self._further = further

    def _bind(self, entry: Entry, grid: tuple[int, ...], parameter: bytes) -> None:
        self._parameter = array("Q", parameter)
        self._addresses = array("Q", self._parameter.buffer_info()[:1])
        stream = cupy.cuda.get_current_stream().ptr
        shape = (*grid, self.threads, 1, 1, self.shared_bytes)
        addresses = self._addresses.buffer_info()[0]
        self._queue: Callable[[], int | None]
        if entry.kernel is None:  # in a dry run
            self._queue = lambda: None
        elif entry.waits_for_earlier_kernels:
            self._queue = dependent_launch.prepare(entry.kernel.ptr, shape, stream, addresses)
        else:
            call = (entry.kernel.ptr, *shape, stream, addresses, 0)
            self._queue = partial(cupy.cuda.driver.launchKernel, *call)

    def __call__(self) -> None:
        if status := self._queue():
            raise cupy.cuda.driver.CUDADriverError(status)
        for launch in self._further:
            launch()


def _of_first_set(value: Any) -> Any:
    return value[0].item() if isinstance(value, np.ndarray) else value


def _arrays_among(arguments: tuple[Any, ...]) -> list[tuple[int, str, Any]]:
    """Do as `Struct.arrays` does, for a descriptor."""
    found, offset = [], 8
    for argument in arguments:
        if is_struct := isinstance(argument, Struct):
            found += argument.arrays(offset)
        elif isinstance(argument, _ARRAYS):
            found.append((offset, argument.dtype.char, argument))
        offset += len(argument.packed) if is_struct else 8
    return found


def _pack(argument: Any) -> bytes:
    """Return a number or a pointer as a 64-bit word."""
    if isinstance(argument, int):
        return struct.pack("q", argument)  # its first half is the same number as an int
    if isinstance(argument, float):
        return struct.pack("d", argument)
    if isinstance(argument, np.float32):
        return struct.pack("f4x", argument)
    return struct.pack("Q", 0 if argument is None else argument.data.ptr)


def as_labels(labels: DeviceArray, batch: slice) -> Struct:
    """Describe a batch's int32 or uint8 labels as the `Labels` of `assign/labels.cuh`."""
    return Struct("Pi", part_of(labels, batch), labels.itemsize == 1)


def part_of(array: DeviceArray | None, batch: slice) -> DeviceArray | None:
    """Return what points to a batch's part of a per-row array, if there is one."""
    return array if array is None or batch.start == 0 else array[batch]


def filled(shape: Any, dtype: Any, byte: int = 0) -> DeviceArray:
    """Allocate an array with every byte set, which unlike `cupy.full` compiles nothing."""
    result = cupy.empty(shape, dtype)
    result.data.memset_async(
        byte, axis.extent(result) if (axis := current_axis()) else result.nbytes
    )
    return result


def ceil_div(numerator: int, denominator: int) -> int:
    return -(-numerator // denominator)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


def power_of_two_from(value: int) -> int:
    return 1 << (value - 1).bit_length()


def segment_rows(n_rows: int) -> int:
    """Return the length of the segments over which float64 sums are taken, a block for each."""
    return round_up(ceil_div(n_rows, _MOST_SEGMENTS), SEGMENT_MULTIPLE)


def even_size(total: int, most: int) -> int:
    """Return the size of the fewest even parts, of at most `most`, that make up a total."""
    return ceil_div(total, ceil_div(total, most))


def most_per_launch(terms_each: int) -> int:
    """Return how many rows, or other parts of the work, fit in `Card.terms_per_launch`."""
    return max(1, min(current_card().terms_per_launch // terms_each, 2**30))


def batches(n_rows: int, most: int, multiple: int = 1) -> Iterator[slice]:
    """Split rows into even batches of about `most` at most, each starting on a `multiple`."""
    size = round_up(even_size(n_rows, max(most, 1)), multiple)
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def segment_batches(n_rows: int, terms_each: int, blocks_each: int = 1) -> Iterator[slice]:
    """Split the segments of some rows into launches, of at least a block per multiprocessor."""
    length, least = segment_rows(n_rows), current_card().multiprocessors // blocks_each
    return batches(ceil_div(n_rows, length), max(most_per_launch(length * terms_each), least))


def candidate_batches(n_clusters: int, steps_each: int, lanes: int) -> list[slice]:
    """Split the most candidates that a row can have into launches, if so many lanes share it."""
    most = lanes * max(1, _MOST_STEPS // steps_each)
    return list(batches(round_up(n_clusters, lanes), most, lanes))
