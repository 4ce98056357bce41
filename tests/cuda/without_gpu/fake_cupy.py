"""A stand-in for the part of CuPy that the package uses. It runs no kernel.

In place of kernels' results, new memory holds ones, which pass for a sum, a label or a row's
number. Bytes start as zeros, as the status of a run must. So do large arrays, to stay unmapped.
"""

import ctypes
import threading
from contextlib import contextmanager
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from ..cards import H100, T4

CARDS = [H100, T4]
# Every kernel claims the most static shared memory that CUDA allows, so no launcher asks for more
# beside it than it would on a card.
_STATIC_SHARED = 48 * 1024
_LARGEST_FILLED = 2**22

state = SimpleNamespace(free_bytes=0, n_allocations=0, single_lines=set())
"""`single_lines` has the addresses of the arrays of one line that were uploaded."""
_current = threading.local()


def current_gpu():
    return getattr(_current, "gpu", 0)


class Device:
    def __init__(self, gpu):
        self.id, card = gpu, CARDS[gpu]
        self.compute_capability, self.mem_info = card.capability, (state.free_bytes, 2**36)
        self.attributes = card.attributes

    def __enter__(self):
        self._outer, _current.gpu = current_gpu(), self.id
        return self

    def __exit__(self, *_):
        _current.gpu = self._outer


class Stream:
    ptr = 0

    def __init__(self, non_blocking=False): ...
    def __enter__(self): ...
    def __exit__(self, *_): ...
    def synchronize(self): ...


class MemoryPointer(NamedTuple):
    ptr: int
    allocation: np.ndarray

    mem = property(lambda self: SimpleNamespace(ptr=self.allocation.ctypes.data))

    def __add__(self, offset):
        return MemoryPointer(self.ptr + offset, self.allocation)

    def memset_async(self, byte, size):
        """Leave the ones where they are, but let a run go on."""
        if self.allocation.nbytes % 32 == 0 and size == 4:
            ctypes.memset(self.ptr, byte, size)

    def copy_from_host_async(self, address, size, stream):
        ctypes.memmove(self.ptr, address, size)

    def copy_to_host_async(self, address, size, stream):
        ctypes.memmove(address, self.ptr, size)


class ndarray:  # noqa: N801
    """No subclass of NumPy's, so that host code cannot compute with it."""

    def __init__(self, shape, dtype, memptr):
        offset = memptr.ptr - memptr.allocation.ctypes.data
        self.host = np.ndarray(shape, dtype, memptr.allocation, offset)
        self._allocation, self._gpu = memptr.allocation, current_gpu()

    def __getattr__(self, name):
        if name in ("shape", "dtype", "strides", "ndim", "size", "itemsize", "nbytes", "flags"):
            return getattr(self.host, name)
        raise AttributeError(f"The stand-in for CuPy has no ndarray.{name} yet.")

    def _view(self, host):
        view = object.__new__(ndarray)
        vars(view).update(vars(self), host=host)
        return view

    data = property(lambda self: MemoryPointer(self.host.ctypes.data, self._allocation))
    device = property(lambda self: Device(self._gpu))
    T = property(lambda self: self._view(self.host.T))

    def __dlpack_device__(self):
        return 2, self._gpu

    def __len__(self):
        return len(self.host)

    def __getitem__(self, key):
        key = getattr(key, "host", key)
        is_gathered = isinstance(key, np.ndarray)
        return asarray(self.host[key]) if is_gathered else self._view(self.host[key])

    def __setitem__(self, key, value):
        self.host[getattr(key, "host", key)] = getattr(value, "host", value)

    def reshape(self, *shape):
        return self._view(self.host.reshape(*shape))

    def __array_ufunc__(self, ufunc, method, *_):
        return self.copy() if ufunc is np.sqrt else NotImplemented

    def astype(self, dtype, copy=True):
        return asarray(self.host, dtype)

    def view(self, dtype):
        return self._view(self.host.view(dtype))

    def copy(self):
        return asarray(self.host)

    def take(self, places):
        return asarray(self.host.take(places.host, mode="clip"))

    def set(self, source, stream=None):
        assert (source.shape, source.dtype) == (self.shape, self.dtype)
        self.host[...] = source
        if len(source) == 1 and source.nbytes == self._allocation.nbytes:
            state.single_lines.add(self.data.ptr)

    def get(self, out=None):
        out = np.empty_like(self.host, order="C") if out is None else out
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self.host
        return out


def _allocate(size):
    state.n_allocations += 1
    memory = np.zeros(size, np.uint8)
    state.single_lines.discard(memory.ctypes.data)
    return MemoryPointer(memory.ctypes.data, memory)


def _get_allocator():
    return getattr(_current, "allocator", _allocate)


@contextmanager
def _using_allocator(allocator):
    outer, _current.allocator = _get_allocator(), allocator
    try:
        yield
    finally:
        _current.allocator = outer


def empty(shape, dtype=float):
    pointer = _get_allocator()(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    array = ndarray(shape, dtype, pointer)
    if array.itemsize > 1 and array.nbytes <= _LARGEST_FILLED:
        pointer.allocation.view(dtype)[...] = 1
    return array


def ascontiguousarray(array):
    return array if array.flags.c_contiguous else array.copy()


def empty_like(array):
    return empty(array.shape, array.dtype)


def asarray(source, dtype=None):
    if isinstance(source, ndarray):
        is_as_wanted = dtype in (None, source.dtype) and source.device.id == current_gpu()
        return source if is_as_wanted else asarray(source.host, dtype)
    array = empty(source.shape, dtype or source.dtype)
    array.host[...] = source
    return array


class Module:
    def load(self, image):
        self._architecture = image.decode()

    def get_function(self, name):
        # What the driver gets as a function's address is a description of it.
        address = SimpleNamespace(entry=name, architecture=self._architecture, gpu=current_gpu())
        return SimpleNamespace(ptr=address)


# A program is the list of its options, and what it compiles to is the name of its architecture.
_nvrtc = SimpleNamespace(
    getVersion=lambda: (13, 0),
    getSupportedArchs=lambda: [int(card.capability) for card in CARDS],
    createProgram=lambda *source: [],
    addNameExpression=lambda program, entry: None,
    compileProgram=list.extend,
    getCUBIN=lambda program: program[-1].removeprefix("-arch=").encode(),
    getLoweredName=lambda program, entry: entry,
    getProgramLog=lambda program: "",
    destroyProgram=list.clear,
)


class _PinnedMemory(bytearray):
    ptr = property(lambda self: np.frombuffer(self, np.uint8).ctypes.data)


def _resident_blocks(function, threads, shared_bytes):
    return CARDS[function.gpu].resident_blocks(threads, shared_bytes)


def get_default_memory_pool():
    sizes = dict.fromkeys(["get_limit", "used_bytes", "total_bytes"], int)
    return SimpleNamespace(**sizes, malloc=_allocate, free_all_blocks=lambda stream=None: None)


__version__ = "14.0.0"
cuda = SimpleNamespace(
    Device=Device,
    Module=Module,
    MemoryPool=get_default_memory_pool,
    get_allocator=_get_allocator,
    using_allocator=_using_allocator,
    Stream=Stream,
    MemoryPointer=MemoryPointer,
    get_current_stream=Stream,
    alloc_pinned_memory=_PinnedMemory,
    memory=SimpleNamespace(OutOfMemoryError=MemoryError),
    runtime=SimpleNamespace(getDevice=current_gpu, getDeviceCount=lambda: len(CARDS)),
    nvrtc=_nvrtc,
    driver=SimpleNamespace(
        # An attribute's number is also its value.
        CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK=256,
        CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES=_STATIC_SHARED,
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES=None,
        funcGetAttribute=lambda attribute, function: attribute,
        funcSetAttribute=lambda function, attribute, value: None,
        occupancyMaxActiveBlocksPerMultiprocessor=_resident_blocks,
        launchKernel=None,  # the recorder's
    ),
)
