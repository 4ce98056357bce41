"""Compare refinement with bkmeans, and size bounds with k-means-constrained, on the CPU.

pip install bkmeans k-means-constrained pillow
python examples/benchmarks/cpu_better.py
"""

import time
import warnings
from functools import partial

import numpy as np
from bkmeans import BKMeans
from k_means_constrained import KMeansConstrained
from sklearn.datasets import load_digits, load_sample_images
from sklearn.exceptions import ConvergenceWarning
from tables import print_header, print_row
from workloads import Shape, mixture, patches, within_a_tenth

from sklearn_gpulock import KMeansLock

Ours = partial(KMeansLock, device="cpu")


def means(make_model, X, n_seeds):
    """Return the mean seconds and the mean inertia of fits from so many seeds."""
    start = time.perf_counter()
    inertias = [make_model(random_state=seed).fit(X).inertia_ for seed in range(n_seeds)]
    return (time.perf_counter() - start) / n_seeds, np.mean(inertias)


def refinement():
    colours = load_sample_images().images[0].reshape(-1, 3)[::10].astype(np.float32)
    sets = [("digits", load_digits().data, 100), ("patches", patches()[::32].copy(), 128)]
    print_header("Data, clusters", "Seconds", "bkmeans", "Inertia, times its", "Times n_init=10's")
    for name, X, k in [*sets, ("colours", colours, 256)]:
        kinds = (partial(Ours, refine=True), BKMeans, partial(Ours, n_init=10))
        models = [partial(kind, n_clusters=k) for kind in kinds]
        times, (ours, *others) = zip(*(means(model, X, 5) for model in models), strict=True)
        ratios = (f"{ours / other:.4f}" for other in others)
        print_row(f"{name}, {len(X):,} x {X.shape[1]}, {k}", *times[:2], *ratios)


def size_bounds():
    X, k = mixture(Shape(30_000, 16, 100)), 100
    settings = within_a_tenth(len(X), k) | {"max_iter": 20, "n_init": 1}
    ours, theirs = (means(partial(kind, k, **settings), X, 2) for kind in (Ours, KMeansConstrained))
    print_header("Seconds", "k-means-constrained", "Speed-up", "Inertia, times its")
    print_row(ours[0], theirs[0], theirs[0] / ours[0], f"{ours[1] / theirs[1]:.4f}")


def awkward_rows():
    """Size bounds on heavy tails and on identical rows, beside ordinary rows of the same shape."""

    def with_half_close(X, spread):
        return np.vstack([X[::2], X[1] + spread * X[1::2]])

    kinds = {
        "half identical": partial(with_half_close, spread=0),
        "half within 1e-6": partial(with_half_close, spread=1e-6),
        "Cauchy": lambda X: np.random.default_rng(0).standard_cauchy(X.shape),
    }
    warnings.filterwarnings("ignore", "A few far rows", ConvergenceWarning)
    print_header("Rows x features, clusters", "Ordinary, s", *kinds)
    for n, d, k in [(5000, 3, 50), (10_000, 8, 100), (100_000, 8, 100)]:
        X = mixture(Shape(n, d, k)).astype(np.float64)
        model = partial(Ours, k, max_iter=20, **within_a_tenth(n, k))
        sets = [X, *(make(X) for make in kinds.values())]
        print_row(f"{n:,} x {d}, {k}", *(means(model, rows, 1)[0] for rows in sets))


if __name__ == "__main__":
    Ours(2, size_max=2).fit([[0.0], [1], [2], [9]])  # imports what a fit needs
    size_bounds()
    refinement()
    awkward_rows()
