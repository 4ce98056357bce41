"""Time fits of many shapes under every named choice, for `cost_model.py` to learn from.

    python examples/benchmarks/cost_timings.py timings.json [training] ["held out"] [workload]

All take five minutes. Shapes are drawn at random, and the model never learns from held-out ones.
"""

import json
import math
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import cupy
import numpy as np
from common import ITERATIONS, WORKLOADS, card_name, load
from scipy import sparse
from workloads import Shape, first_centers, mixture

from sklearn_gpulock import FuzzyCMeansLock, KMeansLock
from sklearn_gpulock._algorithms.objectives import HARD, FuzzyObjective
from sklearn_gpulock._core.strategies import STRATEGIES
from sklearn_gpulock._cuda.runtime import compiler
from sklearn_gpulock._execution.machine import describe_problem, this_machine
from sklearn_gpulock._planning import plan

N_TRAINING, N_SPARSE, N_HELD_OUT = 100, 24, 48
FEATURES = (2, 3, 4, 8, 12, 16, 24, 32, 50, 64, 100, 128, 256, 512)
# The CPU is timed up to so many values x clusters. Beyond that it takes many times the GPU's time.
MOST_CPU_WORK, MOST_BATCHED_ROWS = 4e7, 500_000
RESTARTS = 6
# A choice is timed again, up to four times, while it has taken less than this, and a second
# time up to ten times this.
SECONDS_EACH = 0.03


def draw_case(rng, is_sparse=False):
    def log_uniform(low, high):
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    n, k, d = log_uniform(100, 4e6), log_uniform(2, 1000), int(rng.choice(FEATURES))
    if is_sparse:
        n, k, d = log_uniform(100, 1e5), log_uniform(2, 64), log_uniform(100, 20_000)
    is_fuzzy = rng.random() < 0.4
    if n < 10 * k or (not is_sparse and (n * d > 1e8 or n * d * k > (3e9 if is_fuzzy else 3e10))):
        return draw_case(rng, is_sparse)
    return {
        "shape": (n, d, k),
        "stored": log_uniform(5, 50) if is_sparse else None,
        "dtype": str(rng.choice(["float32", "float64"], p=[0.65, 0.35])),
        "m": 2.0 if is_fuzzy else None,
        "max_iter": int(rng.choice([2, 8, ITERATIONS], p=[0.2, 0.2, 0.6])),
        "is_seeded": bool(k <= 64 and rng.random() < 0.3),
        "is_on_gpu": bool(not is_sparse and rng.random() < 0.35),
    }


def large_sparse_cases():
    """Without these, the weights of terms that only matter at size would be fitted to noise."""
    shapes = [(400_000, 2000, 3), (200_000, 50_000, 16), (200_000, 500, 100)]
    plain = {"stored": 40, "dtype": "float32", "is_on_gpu": False}
    return [
        {**plain, "shape": shape, "m": m, "max_iter": 2 if is_seeded else 8, "is_seeded": is_seeded}
        for shape in shapes
        for m in (None, 2.0)
        for is_seeded in (False, True)
    ]


def draw_cases():
    training, held_out = np.random.default_rng(0), np.random.default_rng(1)
    cases = [draw_case(training, index < N_SPARSE) for index in range(N_SPARSE + N_TRAINING)]
    cases = [{**case, "role": "training"} for case in cases + large_sparse_cases()]
    cases += [{**draw_case(held_out, index < 4), "role": "held out"} for index in range(N_HELD_OUT)]
    plain = {
        "stored": None,
        "dtype": "float32",
        "m": None,
        "max_iter": ITERATIONS,
        "role": "workload",
    }
    return cases + [
        {**plain, "name": name, "is_seeded": False, "is_on_gpu": True} for name in WORKLOADS
    ]


def data_for(case):
    """Return the rows, and a set of starting centres for each restart."""
    if "name" in case:
        X, centers = load(case["name"])
        return X, [centers]
    n, d, k = shape = Shape(*case["shape"])
    if case["stored"]:
        rng, each = np.random.default_rng(0), case["stored"]
        words = rng.integers(d // each, size=(n, each)) + d // each * np.arange(each)
        parts = (
            rng.random(words.size).astype(case["dtype"]),
            words.ravel(),
            each * np.arange(n + 1),
        )
        X = sparse.csr_array(parts, shape=(n, d))
        return X, [first_centers(X, k, seed).toarray() for seed in range(RESTARTS)]
    X = mixture(shape, xp=cupy).astype(case["dtype"])
    starts = [first_centers(X, k, seed).get() for seed in range(RESTARTS)]
    return X if case["is_on_gpu"] else X.get(), starts


def model_for(case, starts, **choice):
    def next_start(X, n_clusters, random_state):
        return starts[random_state.randint(len(starts))]

    init = "k-means++" if case["is_seeded"] else starts[0] if "n_init" not in choice else next_start
    settings = {"init": init, "max_iter": case["max_iter"], "tol": 0, "random_state": 0, **choice}
    estimator = KMeansLock if case["m"] is None else FuzzyCMeansLock
    return estimator(starts[0].shape[0], **settings)


def least_seconds(model, X, most_repeats=5):
    """A fit that had to load a kernel, and perhaps to compile it, does not count."""
    times = []
    while len(times) < most_repeats and sum(times) < SECONDS_EACH * (10 if len(times) < 2 else 1):
        with mock.patch.object(compiler, "_load_entry", wraps=compiler._load_entry) as load_entry:
            start = time.perf_counter()
            model.fit(X)
            times += [] if load_entry.called else [time.perf_counter() - start]
    return min(times)


def has_restarts(case):
    return case["role"] != "workload" and case["shape"][0] <= (
        MOST_BATCHED_ROWS // 5 if case["stored"] else MOST_BATCHED_ROWS
    )


def forcing_max_batch(count):
    def decide(*_):
        return count, None, False, ""

    return mock.patch.object(plan, "_fit_in_memory", decide)


def compile_kernels(case):
    if case["stored"]:  # its kernels are the same at any size
        case = {**case, "shape": (1000, *case["shape"][1:])}
    X, starts = data_for(case)
    for name in STRATEGIES:
        model_for(case, starts, lock_strategy=name).set_params(max_iter=1).fit(X)
    if has_restarts(case):
        model_for(case, starts, lock_strategy="atomic", n_init=2).set_params(max_iter=1).fit(X)


def measure(case):
    X, starts = data_for(case)
    models = {name: model_for(case, starts, lock_strategy=name) for name in STRATEGIES}
    objective = HARD if case["m"] is None else FuzzyObjective(case["m"])
    problem = describe_problem(
        X,
        X.dtype,
        n_clusters=starts[0].shape[0],
        objective=objective.name,
        stores_distances=objective.stores_distances,
        max_iter=case["max_iter"],
        init="k-means++" if case["is_seeded"] else None,
    )
    seconds = {name: least_seconds(model, X) for name, model in models.items()}
    # A second round, because the host's speed drifts. Hopeless choices are spared it.
    for name in [name for name in seconds if seconds[name] < 2 * min(seconds.values())]:
        seconds[name] = min(seconds[name], least_seconds(models[name], X, 3))
    if not case["is_on_gpu"] and problem.n_values * problem.n_clusters <= MOST_CPU_WORK:
        seconds["cpu"] = least_seconds(model_for(case, starts, device="cpu"), X)

    restarts = {}
    for name, count in {"alone": 1, "batched": RESTARTS}.items() if has_restarts(case) else ():
        with forcing_max_batch(count):
            model = model_for(case, starts, lock_strategy="atomic", n_init=RESTARTS)
            restarts[name] = least_seconds(model, X, 3)
    about = {"role": case["role"], "name": case.get("name"), "n_iter": models["atomic"].n_iter_}
    return {**about, "problem": problem._asdict(), "seconds": seconds, "restarts": restarts}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    machine, roles = this_machine(), sys.argv[2:]
    cases = [case for case in draw_cases() if case["role"] in roles or not roles]
    with forcing_max_batch(RESTARTS), ThreadPoolExecutor(machine.cores) as pool:
        list(pool.map(compile_kernels, cases))
    print("compiled", flush=True)
    hardware = {"card": card_name(), "gpu": machine.describe(0), "cores": machine.cores}
    timings = {**hardware, "n_restarts": RESTARTS, "cases": []}
    for case in cases:
        timings["cases"].append(measure(case))
        Path(sys.argv[1]).write_text(json.dumps(timings), "utf-8")
