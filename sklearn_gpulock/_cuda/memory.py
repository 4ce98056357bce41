"""How much of a GPU's memory a job can have, and who holds the rest. It imports without CuPy."""

import sys
from typing import Any

from . import pytorch_cache

# The driver needs room of its own, for kernels that it has yet to load.
_DRIVER_BYTES = 2**28
# These cannot be asked what they hold without starting them, nor be made to give it back.
_RESERVERS = {
    "jax": "JAX, unless XLA_PYTHON_CLIENT_PREALLOCATE=false is set",
    "tensorflow": "TensorFlow, unless TF_FORCE_GPU_ALLOW_GROWTH=true is set",
    "rmm": "RMM, unless cupy.cuda.set_allocator is given its rmm_cupy_allocator",
}


def room(gpu: int, wanted: int) -> int:
    """Return how many of the wanted bytes are free, and within the limit of CuPy's pool.

    What the pool cannot give back does not count. Those are the gaps between arrays, which may each
    be too small, and which serve only the stream on which they were allocated.
    """
    import cupy

    with cupy.cuda.Device(gpu) as device:
        if _free_beyond_pool(device) >= wanted:
            return wanted
        cupy.get_default_memory_pool().free_all_blocks()
        free = _free_beyond_pool(device)
        return wanted if free >= wanted or _another_allocator_grants(wanted) else free


def _free_beyond_pool(device: Any) -> int:
    import cupy

    pool, free = cupy.get_default_memory_pool(), device.mem_info[0]
    free -= min(_DRIVER_BYTES, free // 4)
    if limit := pool.get_limit():
        free = min(free, limit - pool.total_bytes())
    return max(int(free), 0)


def _another_allocator_grants(size: int) -> bool:
    """CuPy may have been given an allocator, such as RMM's, whose free memory nothing reports."""
    import cupy

    if (allocate := cupy.cuda.get_allocator()) == cupy.get_default_memory_pool().malloc:
        return False
    try:
        allocate(size)
    except (MemoryError, RuntimeError):
        return False
    return True


def pytorch_lends(gpu: int, size: int, largest_array: int) -> bool:
    """Say whether a job can take so many bytes from PyTorch's cache, which is slow to empty."""
    import cupy

    if cupy.get_default_memory_pool().get_limit():
        return False
    with cupy.cuda.Device(gpu) as device:
        stream = cupy.cuda.get_current_stream().ptr
        is_cached = pytorch_cache.has_room(gpu, stream, size, largest_array)
        if not is_cached or device.mem_info[0] < _DRIVER_BYTES // 2:
            return False
        with pytorch_cache.borrowing():
            return _another_allocator_grants(
                largest_array
            )  # its settings may forbid cutting blocks


def release_caches(gpu: int, wanted: int) -> None:
    """Have PyTorch give back enough for `room` to find the wanted bytes, or else all it can."""
    pytorch_cache.release(gpu, wanted + _DRIVER_BYTES)
    if room(gpu, wanted) < wanted:
        pytorch_cache.release_all()


def describe_holders(gpu: int) -> str:
    """Say in a clause who holds the most memory, and how to get it back."""
    import cupy

    pool = cupy.get_default_memory_pool()
    with cupy.cuda.Device(gpu) as device:
        (free, total), limit = device.mem_info, pool.get_limit()
        if limit and limit - pool.total_bytes() < free:
            return f"CuPy's pool is limited to {_megabytes(limit)}, which its set_limit can raise"
        in_arrays, in_pool = pool.used_bytes(), pool.total_bytes()
    in_tensors = pytorch_cache.reserved_bytes(gpu)
    others = [reserver for name, reserver in _RESERVERS.items() if name in sys.modules]
    held = {
        "PyTorch's tensors, which del or .cpu() frees": in_tensors,
        "CuPy's arrays, which del frees": in_arrays,
        ", or ".join([*others, "the programs that nvidia-smi lists"]): (
            total - free - in_pool - in_tensors
        ),
    }
    holder = max(held, key=held.__getitem__)
    return f"of the GPU's {_megabytes(total)}, {_megabytes(held[holder])} are held by {holder}"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"
