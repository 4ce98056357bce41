"""Large copies between host and GPU, by several threads through pinned buffers.

The driver stages a copy from ordinary memory on one thread, at a fraction of the bus's speed.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import cupy
import joblib
import numpy as np

from .._engine.protocols import Array, DeviceArray

LEAST_BYTES = 2**23
"""A smaller copy is over before the threads have started."""

_PIECE_BYTES = 2**22
_MOST_THREADS = 8


def upload(source: Array, target: DeviceArray) -> None:
    """Copy a matrix or vector of any layout to a C-ordered one on the current GPU."""

    if source.flags.c_contiguous:  # a line may be far longer than a piece
        source, target = source.reshape(-1), target.reshape(-1)

    def send(pieces: list[slice], buffers: list[Array], stream: cupy.cuda.Stream) -> None:
        for turn, piece in enumerate(pieces):
            buffer = buffers[turn % 2][: piece.stop - piece.start]
            np.copyto(buffer, source[piece])
            stream.synchronize()  # the other buffer is about to be refilled
            target[piece].data.copy_from_host_async(buffer.ctypes.data, buffer.nbytes, stream)

    _in_pieces(target, send)


def download(source: DeviceArray, target: Array) -> None:
    """Copy a C-ordered array from the current GPU."""

    def fetch(pieces: list[slice], buffers: list[Array], stream: cupy.cuda.Stream) -> None:
        for piece in pieces:
            buffer = buffers[0][: piece.stop - piece.start]
            source[piece].data.copy_to_host_async(buffer.ctypes.data, buffer.nbytes, stream)
            stream.synchronize()
            np.copyto(target[piece], buffer)

    _in_pieces(source, fetch)


def _in_pieces(
    on_gpu: DeviceArray, copy: Callable[[list[slice], list[Array], cupy.cuda.Stream], None]
) -> None:
    n_lines = len(on_gpu)
    lines = max(1, _PIECE_BYTES * n_lines // on_gpu.nbytes)
    pieces = [slice(start, min(start + lines, n_lines)) for start in range(0, n_lines, lines)]
    n_threads = min(_usable_threads(), len(pieces))
    like, gpu = on_gpu[:lines], on_gpu.device.id

    def work(thread: int) -> None:
        with cupy.cuda.Device(gpu):
            stream = cupy.cuda.Stream(non_blocking=True)
            pinned = [cupy.cuda.alloc_pinned_memory(like.nbytes) for _ in range(2)]
            buffers = [np.frombuffer(each, like.dtype, like.size) for each in pinned]
            try:
                copy(pieces[thread::n_threads], [b.reshape(like.shape) for b in buffers], stream)
            finally:
                stream.synchronize()  # the buffers return to CuPy's pool

    # Queued kernels may still write the array, or use the memory that it has taken over.
    cupy.cuda.get_current_stream().synchronize()
    with ThreadPoolExecutor(n_threads, "sklearn_gpulock") as pool:
        list(pool.map(work, range(n_threads)))


@cache
def _usable_threads() -> int:
    return min(_MOST_THREADS, int(joblib.cpu_count()))
