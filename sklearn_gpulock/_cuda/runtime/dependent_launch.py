"""Programmatic dependent launch, for which CuPy has no call.

The GPU starts such a kernel while it is still finishing the one before, which saves 2 microseconds
each time. The kernel must first wait, as the entries in `runtime/runs.cuh` do on Hopper.
"""

import ctypes
import os
import struct
from collections.abc import Callable
from functools import cache, partial
from typing import Any

_PROGRAMMATIC_STREAM_SERIALIZATION = 6
# The driver's `CUlaunchAttribute`: its kind, and a value of 64 bytes.
_ATTRIBUTE = (ctypes.c_uint64 * 9)(_PROGRAMMATIC_STREAM_SERIALIZATION, 1)
# Its `CUlaunchConfig`: the grid, the block, the shared bytes, the stream and some attributes.
_CONFIG = struct.Struct("7IPPI0P")


def prepare(
    function: int, shape: tuple[int, ...], stream: int, arguments: int
) -> Callable[[], Any]:
    """Return a call that queues the kernel, and returns the driver's status."""
    config = _CONFIG.pack(*shape, stream, ctypes.addressof(_ATTRIBUTE), 1)
    return partial(_launch_kernel_ex(), config, function, arguments, None)


@cache
def _launch_kernel_ex() -> Any:
    launch = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1").cuLaunchKernelEx
    launch.argtypes = [ctypes.c_void_p] * 4
    return launch
