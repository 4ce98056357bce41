"""Plans a job and opens its rows on the chosen device. CuPy is imported only if that is a GPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

from .._blocks.dataset import BlockDataset
from .._blocks.protocols import Reading
from .._blocks.streamed import StreamedBlocks
from .._core.arrays import Array
from .._core.disk import DiskRows
from .._core.protocols import Dataset, Fit
from .._cpu import open_rows as open_cpu_rows
from .._cuda import memory, pytorch_cache
from .._planning.footprint import Streaming
from .._planning.plan import Placement, place
from .._planning.problem import NoUsableGpuError, Problem
from .arrays import is_lazy, rows_to_host
from .machine import describe_problem, gpu_of, this_machine


def place_problem(rows: Any, problem: Problem, device: str, lock_strategy: str) -> Placement:
    if is_lazy(rows):
        from .workers import place_on_workers

        return place_on_workers(rows, problem, device, lock_strategy)
    machine = this_machine()._replace(lends=memory.pytorch_lends)
    return place(problem, device, lock_strategy, machine)


def open_for_prediction(
    rows: Any, weights: Any, centers: Array, is_spherical: bool, device: str
) -> AbstractContextManager[Dataset]:
    """Place as for a fit, except that a fitted model predicts anywhere."""
    problem = describe_problem(rows, centers.dtype, len(centers), is_spherical=is_spherical)
    try:
        placement = place_problem(rows, problem, device, "auto")
    except NoUsableGpuError:
        placement = place_problem(rows, problem, "auto", "auto")
    return open_dataset(placement, rows, weights, centers.dtype, is_spherical)


def open_dataset(
    placement: Placement, rows: Any, weights: Any, dtype: Any, is_spherical: bool
) -> AbstractContextManager[Dataset]:
    reading = Reading(dtype, is_spherical)
    if placement.for_workers is not None:
        from .workers import open_on_workers

        return open_on_workers(placement.for_workers, rows, weights, reading)
    if is_lazy(weights):
        weights = weights.compute()
    if (gpu := gpu_of(placement.plan)) is None:
        if isinstance(rows, DiskRows):
            blocks = StreamedBlocks(rows, weights, reading, rows, open_cpu_rows, rows_to_host)
            return nullcontext(BlockDataset(blocks))
        return open_cpu_rows(rows_to_host(rows), weights, dtype, is_spherical)
    if placement.streaming is not None:
        return _open_streamed(rows, weights, reading, gpu, placement.streaming)
    from .._cuda.opening import open_rows as open_gpu_rows

    opening = open_gpu_rows(rows, weights, dtype, is_spherical, gpu)
    return _open_borrowing(opening) if placement.borrows else opening


def compiling_ahead(
    placement: Placement, data: Dataset, fit: Fit, init: str | None
) -> AbstractContextManager[None]:
    """Return a context in which a GPU that holds all rows compiles a fit's kernels side by side."""
    if gpu_of(placement.plan) is None or isinstance(data, BlockDataset):
        return nullcontext()
    from .._cuda.dry_run import dry_run
    from .._cuda.runtime import compile_ahead

    return compile_ahead.compiling_ahead(partial(dry_run, data, fit, init))


@contextmanager
def _open_borrowing(opening: AbstractContextManager[Dataset]) -> Iterator[Dataset]:
    with pytorch_cache.borrowing(), opening as data:
        yield data


@contextmanager
def _open_streamed(
    rows: Any, weights: Array | None, reading: Reading, gpu: int, streaming: Streaming
) -> Iterator[Dataset]:
    from .._cuda.opening import open_rows as open_gpu_rows
    from .._cuda.prefetch import open_prefetcher

    with open_prefetcher(rows, gpu, streaming) as prefetcher:
        open_block = partial(open_gpu_rows, gpu=gpu)
        yield BlockDataset(
            StreamedBlocks(rows, weights, reading, prefetcher, open_block, rows_to_host)
        )
