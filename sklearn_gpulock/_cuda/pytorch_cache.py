"""The GPU memory that PyTorch keeps but no tensor uses. It never imports or starts PyTorch.

PyTorch takes memory from the driver in segments, and cuts them into blocks. It can give back only
whole segments, and hands out a block only on the stream of its segment.
"""

import sys
import threading
from contextlib import AbstractContextManager, ExitStack, suppress
from operator import itemgetter
from typing import Any

# Any other is private, to a CUDA graph for instance.
_DEFAULT_POOL = (0, 0)


def reserved_bytes(gpu: int) -> int:
    """Return what PyTorch holds. An allocator that was plugged into it cannot be asked."""
    cuda = _started_cuda()
    if not cuda or cuda.get_allocator_backend() == "pluggable":
        return 0
    return int(cuda.memory_reserved(gpu))


def has_room(gpu: int, stream: int, size: int, largest_array: int) -> bool:
    """A trial would be quicker, but PyTorch empties its whole cache before it refuses.

    An array is refused only once each free block has less than `largest_array` left.
    """
    spare = [
        block["size"] - largest_array
        for segment in _large_segments(gpu)
        if segment["stream"] == stream
        for block in segment["blocks"]
        if block["state"] == "inactive" and block["size"] >= largest_array
    ]
    return bool(spare) and sum(spare) + largest_array >= size


def borrowing() -> AbstractContextManager[None]:
    """Have PyTorch allocate this thread's CuPy arrays."""
    import cupy

    cuda = _started_cuda()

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


def release_all() -> None:
    """Have PyTorch give back what no tensor uses, as it does itself when it runs short."""
    if cuda := _started_cuda():
        cuda.empty_cache()


def release(gpu: int, size: int) -> None:
    """Have PyTorch give back about so many bytes, as giving back all can take longer than a fit.

    It has no call for that, so the other segments are allocated while its cache is emptied.
    Another thread would find them missing, so beside one that may be at work this gives back all.
    """
    if not (cuda := _started_cuda()):
        return
    with ExitStack() as held:
        with suppress(cuda.OutOfMemoryError):  # its settings may round a size up
            for segment in _unused_beyond(gpu, size) if _is_only_thread() else []:
                address = cuda.caching_allocator_alloc(
                    segment["total_size"], gpu, segment["stream"]
                )
                held.callback(cuda.caching_allocator_delete, address)
        cuda.empty_cache()


def _unused_beyond(gpu: int, size: int) -> list[dict[str, Any]]:
    """Return the unused segments, less the fewest that make up `size`."""
    unused = [segment for segment in _large_segments(gpu) if not segment["active_size"]]
    unused.sort(key=itemgetter("total_size"))
    while unused and size > 0:
        size -= unused.pop()["total_size"]
    return unused


def _large_segments(gpu: int) -> list[dict[str, Any]]:
    """Return those that serve ordinary requests of over 1 MiB. Other back ends list none."""
    cuda = _started_cuda()
    if not cuda or cuda.get_allocator_backend() != "native":
        return []
    kind = itemgetter("device", "segment_type", "segment_pool_id")
    return [each for each in cuda.memory_snapshot() if kind(each) == (gpu, "large", _DEFAULT_POOL)]


def _is_only_thread() -> bool:
    """Daemons do not count, as notebooks and progress bars leave them. Nor do our idle helpers."""
    others = set(threading.enumerate()) - {threading.current_thread()}
    return all(each.daemon or each.name.startswith("sklearn_gpulock") for each in others)


def _started_cuda() -> Any:
    torch = sys.modules.get("torch")
    return torch.cuda if torch and torch.cuda.is_initialized() else None
