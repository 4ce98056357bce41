"""Time k-means on awkward shapes and data, against what a round neighbour's work predicts.

python examples/benchmarks/gpu_cliffs.py
"""

import cupy
from common import card_name, from_centers, median_ms, peak_megabytes
from tables import print_header, print_row
from workloads import Shape, first_centers, mixture

from sklearn_gpulock import KMeansLock

BASE = Shape(1_000_000, 128, 1024)


def fit_of(X, centers=None, n_clusters=BASE.n_clusters):
    centers = first_centers(X, n_clusters).get() if centers is None else centers
    model = from_centers(KMeansLock, centers)
    return lambda: model.fit(X)


def fit_of_shape(**changes):
    shape = BASE._replace(**changes)
    return fit_of(mixture(shape, xp=cupy), n_clusters=shape.n_clusters)


def cases():
    """Yield a name, a fit and its work relative to the base shape's."""
    for n_features in (100, 129, 1000):
        yield f"d={n_features:,}", fit_of_shape(n_features=n_features), n_features / BASE.n_features
    for n_clusters in (1000, 65_536):
        yield f"k={n_clusters:,}", fit_of_shape(n_clusters=n_clusters), n_clusters / BASE.n_clusters

    X = mixture(BASE, xp=cupy)
    centers = first_centers(X, BASE.n_clusters).get()
    yield "Fortran order", fit_of(cupy.asfortranarray(X), centers), 1
    yield "rows sorted by cluster", fit_of(X[fit_of(X)().labels_.argsort()], centers), 1
    crowded = X.copy()
    crowded[cupy.arange(len(X)) % 10 > 0] *= 0.05
    yield "nine rows in ten in one cluster", fit_of(crowded, X[::10][: len(centers)].get()), 1
    yield "ten times the rows", fit_of_shape(n_samples=10 * BASE.n_samples), 10


if __name__ == "__main__":
    base = fit_of_shape()
    base_ms, base_megabytes = median_ms(base), peak_megabytes(base)
    print(f"{card_name()}: {BASE} takes {base_ms:.1f} ms and {base_megabytes} MB beyond X")
    print_header("Change", "ms", "Times what its work predicts", "MB beyond X")
    for name, fit, work in cases():
        time = median_ms(fit, 3)
        print_row(name, time, time / (work * base_ms), peak_megabytes(fit))
