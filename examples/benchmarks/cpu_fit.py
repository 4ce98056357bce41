"""Time fits on the CPU beside scikit-learn's: default ones, 20 iterations, and tiny ones.

Run `python examples/benchmarks/cpu_fit.py`. Set `OMP_NUM_THREADS` to use fewer cores. With
one thread, CPU time is counted, which other load on the machine disturbs less.
"""

import argparse
import os
import time
from collections.abc import Iterator
from typing import Any

from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris, load_wine
from workloads import Shape, first_centers, mixture, patches

from sklearn_gpulock import KMeansLock

SHAPES = [
    Shape(500_000, 3, 16),
    Shape(300_000, 16, 64),
    Shape(100_000, 32, 10),
    Shape(100_000, 64, 128),
    Shape(50_000, 128, 256),
    Shape(30_000, 384, 256),
]
PATCH_STEP, PATCH_CLUSTERS = 8, 128
TINY_REPEATS = 30
# BLAS and OpenMP threads spin for a while after their work, which would slow the next contender.
PAUSE_SECONDS = 0.1
CLOCK = time.process_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter


def large_cases() -> Iterator[tuple[str, Any, int]]:
    for shape in SHAPES:
        yield "mixture", mixture(shape), shape.n_clusters
    yield "patches", patches()[::PATCH_STEP].copy(), PATCH_CLUSTERS


def tiny_cases() -> Iterator[tuple[str, Any, int]]:
    yield "iris", load_iris().data, 3
    yield "wine", load_wine().data, 3
    yield "mixture", mixture(Shape(500, 8, 8)), 8
    yield "digits", load_digits().data[:500], 10
    yield "digits", load_digits().data, 10


def compare(X: Any, n_clusters: int, turns: int, repeats: int = 1, **settings: Any) -> str:
    """Return table cells of the best times. Take turns, so that other load falls on both alike."""
    ours, theirs = KMeansLock(n_clusters, device="cpu", **settings), KMeans(n_clusters, **settings)
    best = dict.fromkeys([ours, theirs], float("inf"))
    for model in [ours, theirs] * turns:
        time.sleep(PAUSE_SECONDS)
        for _ in range(repeats):
            start = CLOCK()
            model.fit(X)
            best[model] = min(best[model], 1e3 * (CLOCK() - start))
    times = " | ".join(f"{each:,.0f}" if each > 10 else f"{each:.2f}" for each in best.values())
    return f"{times} | {best[theirs] / best[ours]:.2f} | {ours.n_iter_}, {theirs.n_iter_}"


def describe(name: str, X: Any, n_clusters: int) -> str:
    return f"{name}, {X.shape[0]:,} x {X.shape[1]}, k={n_clusters}"


def print_heading(title: str) -> None:
    print(f"\n| {title} | KMeansLock, ms | KMeans, ms | Speed-up | Iterations |")
    print("|---|---|---|---|---|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--quick", action="store_true", help="under a minute on 16 cores")
    options = parser.parse_args()
    turns = 2 if options.quick else 5
    cases = [(name, X.astype(options.dtype), k) for name, X, k in large_cases()]

    print_heading("20 iterations")
    for name, X, k in cases:
        cells = compare(X, k, turns, init=first_centers(X, k), max_iter=20, tol=0)
        print(f"| {describe(name, X, k)} | {cells} |", flush=True)
    print_heading("Default fit")
    for name, X, k in cases:
        print(
            f"| {describe(name, X, k)} | {compare(X, k, turns // 2, random_state=0)} |", flush=True
        )
    print_heading("Tiny default fit")
    for name, X, k in tiny_cases():
        cells = compare(X, k, turns, TINY_REPEATS, random_state=0)
        print(f"| {describe(name, X, k)} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
