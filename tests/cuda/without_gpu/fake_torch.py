"""A stand-in for PyTorch's caching allocator, which shares a GPU with the stand-in for CuPy."""

import sys
from dataclasses import dataclass
from types import SimpleNamespace

from . import fake_cupy


@dataclass(eq=False)
class Segment:
    """It has a block for tensors, one for at most one further allocation, and a free one."""

    size: int
    in_tensors: int = 0
    allocated: int = 0
    gpu: int = 0
    stream: int = 0
    pool: tuple = (0, 0)

    free = property(lambda self: self.size - self.in_tensors - self.allocated)

    def described(self):
        active = self.size - self.free
        blocks = [("active_allocated", active), ("inactive", self.free)]
        return {
            "device": self.gpu,
            "stream": self.stream,
            "segment_type": "large" if self.size > 2**21 else "small",
            "segment_pool_id": self.pool,
            "total_size": self.size,
            "active_size": active,
            "blocks": [{"state": state, "size": size} for state, size in blocks if size],
        }


class Cuda:
    class OutOfMemoryError(RuntimeError): ...

    def __init__(self, segments, backend):
        self.segments, self.backend = list(segments), backend
        self.rounding = 0
        """What is added to each request."""

    def is_initialized(self):
        return True

    def get_allocator_backend(self):
        return self.backend

    def memory_reserved(self, gpu):
        if self.backend == "pluggable":
            raise RuntimeError("no statistics")
        return sum(each.size for each in self.segments if each.gpu == gpu)

    def memory_allocated(self, gpu):
        return self.memory_reserved(gpu) - sum(s.free for s in self.segments if s.gpu == gpu)

    def memory_snapshot(self):
        if self.backend != "native":
            raise RuntimeError("no snapshots")
        return [each.described() for each in self.segments]

    def caching_allocator_alloc(self, size, gpu, stream):
        """Take the best fit, or else empty the cache and fail."""
        size += self.rounding
        usable = [s for s in self.segments if (s.gpu, s.stream, s.pool) == (gpu, stream, (0, 0))]
        if not (fitting := [s for s in usable if s.free >= size and not s.allocated]):
            self.empty_cache()
            raise self.OutOfMemoryError
        best = min(fitting, key=lambda each: each.free)
        best.allocated = size
        return id(best)

    def caching_allocator_delete(self, address):
        (segment,) = (each for each in self.segments if id(each) == address and each.allocated)
        segment.allocated = 0

    def empty_cache(self):
        for segment in [s for s in self.segments if s.free == s.size and s.pool == (0, 0)]:
            self.segments.remove(segment)
            fake_cupy.state.free_bytes += segment.size * (segment.gpu == 0)


def load(monkeypatch, segments, backend="native"):
    cuda = Cuda(segments, backend)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    return cuda
