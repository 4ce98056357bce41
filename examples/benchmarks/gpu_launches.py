"""Time each launch on rows for which every centre ties, and print the longest of each call.

python examples/benchmarks/gpu_launches.py [--sparse-features 5000]

docs/contributing.md says how to run it with the launches of a slower card.
"""

import argparse
import warnings
from functools import partial
from unittest import mock

import cupy
import numpy as np
from awkward import sparse_rows
from common import card_name
from scipy import sparse
from tables import print_header, print_row
from workloads import Shape

from sklearn_gpulock import FuzzyCMeansLock, KMeansLock, nearest_centers
from sklearn_gpulock._cuda.runtime.launch import Launch

SHAPES = [Shape(32_000_000, 3, 256), Shape(2_000_000, 64, 256), Shape(100_000, 768, 4096)]


def longest_launch(call):
    timed, launch_itself = [], Launch.__call__

    def between_events(launch):
        start, end = cupy.cuda.Event(), cupy.cuda.Event()
        start.record()
        launch_itself(launch)
        end.record()
        timed.append((start, end, launch.kernel.expression.partition("<")[0]))

    with mock.patch.object(Launch, "__call__", between_events):
        call()
    cupy.cuda.runtime.deviceSynchronize()
    return max((cupy.cuda.get_elapsed_time(start, end), name) for start, end, name in timed)


def calls(X, shape):
    """The rows are next to the origin, and the centres on a sphere around it."""
    centers = np.random.default_rng(0).normal(size=(shape.n_clusters, shape.n_features))
    if sparse.issparse(X):  # float64 scores tell the rounded lengths of other centres apart
        centers = np.sign(centers)
    centers = (centers / np.linalg.norm(centers, axis=1, keepdims=True)).astype(np.float32)
    given = {"n_clusters": len(centers), "init": centers, "max_iter": 1, "device": "cuda"}
    model = KMeansLock(**given)
    model.cluster_centers_ = centers
    return {
        "predict": partial(model.predict, X),
        "nearest 4": partial(nearest_centers, X, centers, 4, device="cuda"),
        "fit": partial(KMeansLock(**given).fit, X),
        "fit under locks": partial(KMeansLock(**given, lock_strategy="global_cluster").fit, X),
        "fuzzy fit": partial(FuzzyCMeansLock(**given).fit, X),
    }


def tied_rows(sparse_features):
    for shape in SHAPES:
        yield shape, 1e-9 * cupy.random.default_rng(0).random(shape[:2], np.float32)
    shape = Shape(50_000, sparse_features, 100)
    yield shape, 1e-30 * sparse_rows(*shape[:2], per_row=10).astype(np.float32)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sparse-features", type=int, default=5_000)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(card_name())
    print_header("Rows, features, clusters", "Call", "Longest launch, ms", "Kernel")
    for shape, X in tied_rows(arguments.sparse_features):
        for name, call in calls(X, shape).items():
            print_row(", ".join(map(str, shape)), name, *longest_launch(call))
