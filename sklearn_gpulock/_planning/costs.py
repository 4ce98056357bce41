"""Predicts how long a job takes, as a weighted sum of terms that each count one kind of work.

The weights in `costs.json` are fitted to timings by `examples/benchmarks/cost_model.py`. Terms are
divided by the properties of the hardware that does the work, and no card is known by name.
"""

import json
import math
from functools import cache
from operator import mul
from pathlib import Path

from .._core.strategies import STRATEGIES
from .problem import Gpu, Problem

COEFFICIENTS_FILE = Path(__file__).with_name("costs.json")
# When a fit will stop is not known. Planning for a short one favours what starts cheaply.
_EXPECTED_ITERATIONS = 20
# NumPy shares out no smaller job, and gains less than linearly from more threads than these.
_VALUES_PER_THREAD, _MOST_THREADS = 2**19, 8

Terms = dict[str, float]


def family(problem: Problem) -> str:
    """Name the set of weights that a problem uses."""
    storage = "dense" if problem.n_nonzero is None else "sparse"
    return f"{storage} {problem.objective}"


def cpu_terms(problem: Problem, cores: int) -> Terms:
    n, d, k = problem.n_rows, problem.n_features, problem.n_clusters
    values, sweeps, rounds = problem.n_values, _sweeps(problem), _seeding_rounds(problem)
    threads = math.sqrt(min(cores, _MOST_THREADS, 1 + (values + n * k) / _VALUES_PER_THREAD))
    return {
        "start": 1,
        "features": d,
        "first values": values / threads,
        "first scores": n * k / threads,
        "sweeps": sweeps,
        "rows": sweeps * n / threads,
        "values": sweeps * values / threads,
        "scores": sweeps * n * k / threads,
        "products": sweeps * values * k / threads,
        "centres": sweeps * k * d,
        "seeding rounds": rounds,
        "seeding rows": rounds * n / threads,
        "seeding values": rounds * values / threads,
    }


def host_terms(problem: Problem) -> Terms:
    """The part of a job on a GPU that is the same on any card."""
    return {
        "start": 1,
        "features": problem.n_features,
        "centres": problem.n_features * problem.n_clusters,
        "upload": problem.stored_bytes if problem.home_gpu is None else 0,
        "sweeps": _sweeps(problem),
        "seeding rounds": _seeding_rounds(problem),
    }


def kernel_terms(problem: Problem, gpu: Gpu) -> Terms:
    n, d, k = problem.n_rows, problem.n_features, problem.n_clusters
    sweeps, rate = _sweeps(problem), gpu.multiprocessors * gpu.cycles_per_second
    products = sweeps * problem.n_values * k / rate
    reading = problem.n_values * problem.itemsize / gpu.bytes_per_second
    return {
        "reading": sweeps * reading,
        "rows": sweeps * n / rate,
        "scores": sweeps * n * k / rate,
        "products": products,
        "narrow products": products * (d < 6),
        "float64 products": products * (problem.itemsize == 8),
        "one row's products": sweeps * problem.n_values / n * k / gpu.cycles_per_second,
        "seeding": _seeding_rounds(problem) * reading,
    }


def sum_terms(problem: Problem, gpu: Gpu) -> Terms:
    """The work on the centre sums, which each strategy weighs in its own way."""
    n, k, sweeps = problem.n_rows, problem.n_clusters, _sweeps(problem)
    words, rate = problem.itemsize // 4, gpu.multiprocessors * gpu.cycles_per_second
    cells = words * k * (problem.n_features + 1)
    slices = math.ceil(16 * cells / gpu.shared_per_block)
    blocks = min(3 * gpu.multiprocessors, 1 + n / 512)
    values = problem.n_values
    if problem.objective == "fuzzy" and problem.n_nonzero is None:  # it adds up partial means
        n = min(n, k * gpu.multiprocessors)
        values = n * problem.n_features
    moving = sweeps * words * values / gpu.bytes_per_second
    return {
        "launches": sweeps,
        "rows": sweeps * n / rate,
        "moves": moving,
        "moves to a large table": moving * (slices > 1),
        "slices": sweeps * n * slices / rate,
        "tables": sweeps * cells * max(1, blocks / slices) / gpu.bytes_per_second,
        "queue": sweeps * blocks / gpu.cycles_per_second,
        "runs": sweeps * min(n, k * blocks) / rate,
    }


def cpu_seconds(problem: Problem, cores: int) -> float:
    """Few fuzzy fits are quick enough to time on the CPU, and none is quicker than k-means."""
    terms, hard = cpu_terms(problem, cores), problem._replace(objective="k-means")
    return max(_weigh(problem, "cpu", terms), _weigh(hard, "cpu", terms))


def least_gpu_seconds(problem: Problem) -> float:
    """What no card can beat, which is known without starting CUDA."""
    return _weigh(problem, "host", host_terms(problem))


def gpu_seconds(problem: Problem, gpu: Gpu) -> dict[str, float]:
    """Return the time of one run under each strategy."""
    shared = least_gpu_seconds(problem) + _weigh(problem, "kernels", kernel_terms(problem, gpu))
    sums = sum_terms(problem, gpu)
    return {name: shared + _weigh(problem, name, sums) for name in STRATEGIES}


def restart_terms(problem: Problem, gpu: Gpu) -> Terms:
    return host_terms(problem._replace(home_gpu=0)) | kernel_terms(problem, gpu)


def restart_seconds(problem: Problem, gpu: Gpu) -> tuple[float, float]:
    """Return what a further run on the GPU adds, alone and in a batch."""
    terms = restart_terms(problem, gpu)
    return _weigh(problem, "alone", terms), _weigh(problem, "batched", terms)


def _sweeps(problem: Problem) -> int:
    return min(problem.max_iter, _EXPECTED_ITERATIONS) + 1


def _seeding_rounds(problem: Problem) -> int:
    return {"k-means++": problem.n_clusters, "k-means||": 40}.get(problem.init or "", 0)


def _weigh(problem: Problem, part: str, terms: Terms) -> float:
    weights = _coefficients()[family(problem)][part]
    return sum(map(mul, weights.values(), map(terms.__getitem__, weights)))


@cache
def _coefficients() -> dict[str, dict[str, Terms]]:
    return json.loads(COEFFICIENTS_FILE.read_text("utf-8"))
