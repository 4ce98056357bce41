"""Time a fuzzy fit on the CPU beside scikit-fuzzy's: float64, m=2, 20 iterations, the same start.

Run `python examples/benchmarks/cpu_fuzzy.py`. Set `OMP_NUM_THREADS` to use fewer cores.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import skfuzzy
from cpu_fit import SHAPES, best_times
from sklearn.exceptions import ConvergenceWarning
from workloads import first_centers, mixture

from sklearn_gpulock import FuzzyCMeansLock

ITERATIONS = 20


class ScikitFuzzy:
    """scikit-fuzzy starts from memberships. Making them from the centres is not timed."""

    def __init__(self, X: Any, centers: Any) -> None:
        self._start = skfuzzy.cmeans_predict(X.T, centers, 2.0, error=0, maxiter=1)[0]

    def fit(self, X: Any) -> None:
        result = skfuzzy.cmeans(X.T, len(self._start), 2.0, 0, ITERATIONS, init=self._start)
        self.cluster_centers_, self.n_iter_ = result[0], result[5]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="fits per model; the best counts")
    repeats = parser.parse_args().repeats
    warnings.simplefilter("ignore", ConvergenceWarning)

    print("| Rows | Features | Clusters | Ours, ms | scikit-fuzzy, ms | Speed-up | Centre gap |")
    print("|---|---|---|---|---|---|---|")
    for shape in SHAPES:
        n_rows, n_features, n_clusters = shape
        X = mixture(shape).astype(np.float64)
        start = first_centers(X, n_clusters)
        model = FuzzyCMeansLock(n_clusters, init=start, max_iter=ITERATIONS, tol=0, device="cpu")
        peer = ScikitFuzzy(X, start)
        ours, theirs = best_times([model, peer], X, repeats)
        assert model.n_iter_ == peer.n_iter_ == ITERATIONS
        gap = np.abs(model.cluster_centers_ - peer.cluster_centers_).max()
        print(
            f"| {n_rows:,} | {n_features} | {n_clusters} "
            f"| {1e3 * ours:.0f} | {1e3 * theirs:.0f} | {theirs / ours:.1f} | {gap:.0e} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
