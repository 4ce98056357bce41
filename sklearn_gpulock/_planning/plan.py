"""Where a job runs and how, as a pure function of the problem and the hardware."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from . import costs
from .footprint import (
    Streaming,
    further_run_bytes,
    largest_array_bytes,
    plan_streaming,
    resident_bytes,
    usual_run_bytes,
)
from .problem import Gpu, Machine, NoUsableGpuError, Problem

# Starting CUDA takes a second. So a GPU must be more than barely faster, and is not even considered
# for so few values x clusters.
_LEAST_GAIN, _TOY_WORK = 1.1, 2**15
# In seconds. The CPU is not timed on longer jobs, as it never comes close on them.
_LONGEST_ON_CPU = 1.0
_BATCH_BYTES = 2**28
# Each streamed run takes a turn at every block, and adds its totals to what the host holds.
_MOST_STREAMED_RUNS = 32
# Batching is not timed on more rows, as one run of them fills a GPU.
_MOST_BATCHED_ROWS = 2**19


@dataclass(frozen=True)
class Plan:
    """What ran.

    Attributes
    ----------
    device : str
        `"cpu"` or `"cuda:N"`.
    lock_strategy : str or None
        How GPU threads shared the centre sums, or None on the CPU.
    reason : str
        Why, in a sentence.
    """

    device: str
    lock_strategy: str | None
    reason: str


class Placement(NamedTuple):
    plan: Plan
    max_batch: int = 1
    """How many restarts, or fits of one `fit_many`, share a batch."""
    streaming: Streaming | None = None
    init: str | None = None
    """The seeding that runs in place of the one that was asked for."""
    for_workers: tuple[Problem, str, str] | None = None
    """On Dask, the problem, `device` and `lock_strategy` that each worker places for itself."""
    borrows: bool = False
    """Whether the job must take its memory from the library that `Machine.lends` asked."""


def place(problem: Problem, device: str, lock_strategy: str, machine: Machine) -> Placement:
    """Resolve `device` and `lock_strategy`, and decide on streaming and batching."""
    if device == "cpu":
        return _on_cpu("The CPU was asked for.")
    reason = _reason_for_gpu(problem, device, lock_strategy)
    on_cpu = 0.0 if reason else costs.cpu_seconds(problem, machine.cores)
    if not reason and _is_too_small(problem, on_cpu):
        return _on_cpu(f"The problem is too small to gain from a GPU: about {_ms(on_cpu)} in all.")

    try:
        number = machine.find_gpu(int(device[5:]) if ":" in device else problem.home_gpu)
    except NoUsableGpuError as error:
        if device != "auto":
            raise
        return _on_cpu(str(error))
    fastest, on_gpu, batching_pays = _predict(problem, machine.describe(number))
    if not reason:
        if on_cpu <= min(on_gpu, _LONGEST_ON_CPU):
            return _on_cpu(f"The CPU should take {_ms(on_cpu)} a run, and the GPU {_ms(on_gpu)}.")
        reason = f"The GPU should take {_ms(on_gpu)} a run, and the CPU {_ms(on_cpu)}"
    if lock_strategy == "auto":
        lock_strategy = fastest
        reason += f"; {fastest!r} is predicted to be the fastest way to share the sums"

    max_batch, streaming, borrows, how = _fit_in_memory(problem, number, batching_pays, machine)
    if max_batch > 1 and problem.n_init > 1:
        how += "; restarts are batched"
    plan = Plan(f"cuda:{number}", lock_strategy, f"{reason}{how}.")
    return Placement(plan, max_batch, streaming, borrows=borrows)


def _on_cpu(reason: str) -> Placement:
    return Placement(Plan("cpu", None, reason))


def _is_too_small(problem: Problem, on_cpu: float) -> bool:
    if problem.n_rows * problem.n_features * problem.n_clusters <= _TOY_WORK:
        return True
    return on_cpu <= min(_LEAST_GAIN * costs.least_gpu_seconds(problem), _LONGEST_ON_CPU)


def _reason_for_gpu(problem: Problem, device: str, lock_strategy: str) -> str | None:
    if device != "auto":
        return "The GPU was asked for"
    if problem.home_gpu is not None:
        return "The data is already on the GPU"
    return None if lock_strategy == "auto" else "A named lock strategy runs on the GPU"


@lru_cache(maxsize=256)
def _predict(problem: Problem, gpu: Gpu) -> tuple[str, float, bool]:
    """Return the fastest strategy, its time, and whether runs gain from batching."""
    seconds = costs.gpu_seconds(problem, gpu)
    fastest = min(seconds, key=seconds.__getitem__)
    alone, batched = costs.restart_seconds(problem, gpu)
    return fastest, seconds[fastest], batched < alone and problem.n_rows <= _MOST_BATCHED_ROWS


@lru_cache(maxsize=256)
def _wishes(problem: Problem, gpu: int, batching_pays: bool) -> tuple[int, int, int]:
    """Return the bytes of one run and of each further one, and how many of those are wanted."""
    further_runs = 0
    if batching_pays and problem.max_iter > 0:
        further_runs = _BATCH_BYTES // usual_run_bytes(problem)
    return resident_bytes(problem, gpu), further_run_bytes(problem), further_runs


def _fit_in_memory(
    problem: Problem, gpu: int, batching_pays: bool, machine: Machine
) -> tuple[int, Streaming | None, bool, str]:
    """Return how many runs to batch, how to stream, whether to borrow, and a clause about it."""
    needed, per_run, further_runs = _wishes(problem, gpu, batching_pays)
    wanted = needed + further_runs * per_run
    if (room := machine.room(gpu, wanted)) < needed:
        if machine.lends(gpu, wanted, largest_array_bytes(problem, gpu)):
            return 1 + further_runs, None, True, "; the memory is borrowed from PyTorch's cache"
        machine.release_caches(gpu, wanted)
        # An allocator that refuses the further runs may yet grant one.
        room = max(machine.room(gpu, wanted), machine.room(gpu, needed))
    if room >= needed:
        return 1 + (room - needed) // per_run, None, False, ""
    streaming = plan_streaming(problem, gpu, room)
    clause = (
        f"; the rows are streamed in blocks of {streaming.block_rows:,}, as the job needs "
        f"{needed / 1e6:,.0f} MB and {room / 1e6:,.0f} MB are free; {machine.describe_holders(gpu)}"
    )
    # The copy is the cost, and batched runs share it.
    return _MOST_STREAMED_RUNS, streaming, False, clause


def _ms(seconds: float) -> str:
    return f"{float(f'{1e3 * seconds:.2g}'):,.10g} ms"
