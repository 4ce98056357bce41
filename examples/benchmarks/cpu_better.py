"""Compare refinement with bkmeans, and size bounds with k-means-constrained, on the CPU.

pip install bkmeans k-means-constrained pillow
python examples/benchmarks/cpu_better.py
"""

import time
import warnings
from functools import partial

import numpy as np
from awkward import sparse_rows
from bkmeans import BKMeans
from k_means_constrained import KMeansConstrained
from scipy import sparse
from sklearn.datasets import load_digits, load_sample_images
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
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


def documents(n_rows, n_words, n_topics=40):
    """TF-IDF rows of 20 to 140 words by Zipf's law, of which 30% are their topic's."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(3, n_topics + 3)
    topics = rng.choice(n_topics, n_rows, p=shares / shares.sum())
    rows = np.arange(n_rows).repeat(rng.integers(20, 140, n_rows))
    words = (n_words ** rng.random(len(rows))).astype(int) - 1
    of_topic = np.array([rng.permutation(n_words) for _ in range(n_topics)])
    words = np.where(rng.random(len(rows)) < 0.3, of_topic[topics[rows], words], words)
    counts = sparse.csr_array((np.ones(len(rows)), (rows, words)), shape=(n_rows, n_words))
    return TfidfTransformer().fit_transform(counts)


def sparse_size_bounds():
    sets = [
        ("random", sparse_rows(5000, 2000, 20), 30, "euclidean"),
        ("TF-IDF", documents(5000, 10_000), 20, "cosine"),
        ("TF-IDF", documents(5000, 10_000), 100, "cosine"),
        ("TF-IDF", documents(20_000, 50_000), 20, "cosine"),
    ]
    print_header("Sparse rows x features, clusters", "With bounds, s", "Without")
    for name, X, k, metric in sets:
        (n, d), free = X.shape, partial(Ours, k, max_iter=20, metric=metric)
        times = (means(model, X, 1)[0] for model in (partial(free, **within_a_tenth(n, k)), free))
        print_row(f"{name}, {n:,} x {d:,}, {k}", *times)


if __name__ == "__main__":
    Ours(2, size_max=2).fit([[0.0], [1], [2], [9]])  # imports what a fit needs
    size_bounds()
    refinement()
    awkward_rows()
    sparse_size_bounds()
