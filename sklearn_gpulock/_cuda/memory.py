"""How much of a GPU's memory a job can have, and who holds the rest. It imports without CuPy."""

import sys
from contextlib import AbstractContextManager
from typing import Any

# The driver needs room of its own, for kernels that it has yet to load.
_DRIVER_BYTES = 2**28
# These cannot be asked what they hold without starting them, nor be made to give it back.
_RESERVERS = {
    "jax": "JAX, unless XLA_PYTHON_CLIENT_PREALLOCATE=false is set",
    "tensorflow": "TensorFlow, unless TF_FORCE_GPU_ALLOW_GROWTH=true is set",
    "rmm": "RMM, unless cupy.cuda.set_allocator is given its rmm_cupy_allocator",
}


def room(gpu: int, wanted: int) -> int:
    """Return how many of the wanted bytes are free, and within the limit of CuPy's pool."""
    import cupy

    pool = cupy.get_default_memory_pool()
    with cupy.cuda.Device(gpu) as device:
        if limit := pool.get_limit():
            wanted = min(wanted, limit - pool.used_bytes())
        if (in_pool := pool.free_bytes()) < wanted:  # asking the driver is slow
            free = device.mem_info[0]
            free += in_pool - min(_DRIVER_BYTES, free // 4)
            if free < wanted and not _another_allocator_grants(wanted):
                wanted = free
    return max(wanted, 0)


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


def pytorch_lends(gpu: int, size: int) -> bool:
    """Say whether a job can take so many bytes from PyTorch's cache, which is slow to empty."""
    import cupy

    torch = _torch_on_cuda()
    if not torch or cupy.get_default_memory_pool().get_limit():
        return False
    with cupy.cuda.Device(gpu) as device:
        is_cached = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu) >= size
        if not is_cached or device.mem_info[0] < _DRIVER_BYTES // 2:
            return False
        with borrowing_from_pytorch():
            return _another_allocator_grants(size)  # the cache may be in small pieces


def borrowing_from_pytorch() -> AbstractContextManager[None]:
    """Have PyTorch allocate this thread's CuPy arrays."""
    import cupy

    cuda = _torch_on_cuda().cuda

    def allocate(size: int, gpu: int) -> int:
        try:
            return int(cuda.caching_allocator_alloc(size, gpu, cupy.cuda.get_current_stream().ptr))
        except cuda.OutOfMemoryError:
            raise cupy.cuda.memory.OutOfMemoryError(size, cuda.memory_allocated(gpu)) from None

    allocator = cupy.cuda.PythonFunctionAllocator(
        allocate, lambda address, gpu: cuda.caching_allocator_delete(address)
    )
    context: AbstractContextManager[None] = cupy.cuda.using_allocator(allocator.malloc)
    return context


def release_caches() -> None:
    """Have PyTorch give back what no tensor uses, as it does itself when it runs short."""
    if torch := _torch_on_cuda():
        torch.cuda.empty_cache()


def describe_holders(gpu: int) -> str:
    """Say in a clause who holds the most memory, and how to get it back."""
    import cupy

    pool, torch = cupy.get_default_memory_pool(), _torch_on_cuda()
    with cupy.cuda.Device(gpu) as device:
        (free, total), limit = device.mem_info, pool.get_limit()
        if limit and limit - pool.total_bytes() < free:
            return f"CuPy's pool is limited to {_megabytes(limit)}, which its set_limit can raise"
        in_arrays, in_pool = pool.used_bytes(), pool.total_bytes()
    in_tensors = torch.cuda.memory_reserved(gpu) if torch else 0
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


def _torch_on_cuda() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"
