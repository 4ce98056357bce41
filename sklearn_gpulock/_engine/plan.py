"""Where a job runs and how its sums are guarded, as a pure function of problem and hardware."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

# Rows x features x clusters from which a warm GPU repays the upload and its launches.
_GPU_WORTHY_WORK = 2_000_000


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


class Problem(NamedTuple):
    n_rows: int
    n_features: int
    n_clusters: int
    is_sparse: bool = False
    home_gpu: int | None = None
    """The GPU that holds the data, if one does."""


class NoUsableGpuError(RuntimeError):
    """Its message names the cause and the cure."""


def make_plan(
    problem: Problem, device: str, lock_strategy: str, find_gpu: Callable[[int | None], int]
) -> Plan:
    """Resolve `device` and `lock_strategy`.

    `find_gpu` turns a wanted GPU, or None for the current one, into its number, or raises
    `NoUsableGpuError`. It starts CUDA, so it is called only when a GPU would be used.
    """
    if device == "cpu":
        return Plan("cpu", None, "The CPU was asked for.")
    if problem.is_sparse:
        if device != "auto":
            raise ValueError(
                f"Sparse input runs on the CPU only, but device={device!r}. "
                "Pass device='auto' or dense data."
            )
        return Plan("cpu", None, "Sparse input runs on the CPU.")

    wanted = problem.home_gpu
    if device != "auto":
        reason = "The GPU was asked for"
        if device != "cuda":
            wanted = int(device.removeprefix("cuda:"))
    elif problem.home_gpu is not None:
        reason = "The data is already on the GPU"
    elif lock_strategy != "auto":
        reason = "A named lock strategy runs on the GPU"
    elif problem.n_rows * problem.n_features * problem.n_clusters >= _GPU_WORTHY_WORK:
        reason = "The problem is large enough for the GPU"
    else:
        return Plan("cpu", None, "The problem is too small to gain from a GPU.")

    try:
        gpu = find_gpu(wanted)
    except NoUsableGpuError as error:
        if device != "auto":
            raise
        return Plan("cpu", None, str(error))
    if lock_strategy == "auto":
        lock_strategy = "atomic"
        reason += ", where atomics are expected to be the fastest way to share the sums"
    return Plan(f"cuda:{gpu}", lock_strategy, reason + ".")
