"""Plans a job and opens its rows on the chosen device. CuPy is imported only if that is a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from scipy import sparse

from .._cpu import open_rows as open_cpu_rows
from .._cuda.discovery import find_gpu
from .._engine.plan import NoUsableGpuError, Plan, Problem, make_plan
from .._engine.protocols import Array, Source
from .inputs import home_gpu, to_host


def plan_fit(rows: Any, n_clusters: int, device: str, lock_strategy: str) -> Plan:
    n_rows, n_features = rows.shape
    problem = Problem(n_rows, n_features, n_clusters, sparse.issparse(rows), home_gpu(rows))
    return make_plan(problem, device, lock_strategy, find_gpu)


def plan_prediction(rows: Any, n_clusters: int, device: str) -> Plan:
    """Plan as for a fit, except that a fitted model predicts anywhere."""
    try:
        return plan_fit(rows, n_clusters, "cpu" if sparse.issparse(rows) else device, "auto")
    except NoUsableGpuError:
        return plan_fit(rows, n_clusters, "auto", "auto")


@contextmanager
def open_source(
    plan: Plan, rows: Any, weights: Array | None, lock_type: str = "spin"
) -> Iterator[Source]:
    if plan.lock_strategy is None:
        with open_cpu_rows(to_host(rows), weights) as source:
            yield source
    else:
        from .._cuda.source import open_rows as open_gpu_rows

        gpu = int(plan.device.removeprefix("cuda:"))
        with open_gpu_rows(rows, weights, gpu, plan.lock_strategy, lock_type) as source:
            yield source
