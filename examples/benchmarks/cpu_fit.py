"""Time a whole fit on the CPU beside scikit-learn's: 20 iterations from the same centres.

Run `python examples/benchmarks/cpu_fit.py`. Set `OMP_NUM_THREADS` to use fewer cores.
"""

import argparse
import time
from typing import Any

from sklearn.cluster import KMeans
from workloads import Shape, first_centers, mixture

from sklearn_gpulock import KMeansLock

SHAPES = [Shape(500_000, 3, 16), Shape(200_000, 32, 64), Shape(50_000, 128, 256)]
# BLAS and OpenMP threads spin for a while after their work, which would slow the next contender.
PAUSE_SECONDS = 0.2


def best_times(models: list[Any], X: Any, repeats: int) -> list[float]:
    """Take turns, so that other load on the machine falls on all models alike."""
    best = [float("inf")] * len(models)
    for _ in range(repeats):
        for index, model in enumerate(models):
            time.sleep(PAUSE_SECONDS)
            start = time.perf_counter()
            model.fit(X)
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="fits per model; the best counts")
    repeats = parser.parse_args().repeats

    print("| Rows | Features | Clusters | dtype | KMeansLock, ms | KMeans, ms | Ratio |")
    print("|---|---|---|---|---|---|---|")
    for dtype in ("float32", "float64"):
        for shape in SHAPES:
            n_rows, n_features, n_clusters = shape
            X = mixture(shape).astype(dtype)
            settings: dict[str, Any] = {
                "init": first_centers(X, n_clusters),
                "max_iter": 20,
                "tol": 0,
            }
            models = [
                KMeansLock(n_clusters, device="cpu", **settings),
                KMeans(n_clusters, **settings),
            ]
            ours, theirs = best_times(models, X, repeats)
            print(
                f"| {n_rows:,} | {n_features} | {n_clusters} | {dtype} "
                f"| {1e3 * ours:.0f} | {1e3 * theirs:.0f} | {ours / theirs:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
