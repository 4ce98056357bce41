"""Time each launch on rows for which every centre ties, and print the longest of each call.

python examples/benchmarks/gpu_launches.py [workload ...]

docs/contributing.md says how to run it with the launches of a slower card.
"""

import sys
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

DENSE = {
    "narrow": Shape(32_000_000, 3, 256),
    "narrow_many_centers": Shape(300_000, 3, 262_144),
    "medium": Shape(2_000_000, 64, 256),
    "wide": Shape(100_000, 768, 4096),
    "wide_few_centers": Shape(500_000, 4096, 2),
    "wide_many_centers": Shape(40_000, 512, 32_768),
}
# With the values that a row stores.
SPARSE = {
    "sparse": (Shape(50_000, 5_000, 100), 10),
    "sparse_long_rows": (Shape(20_000, 5_000, 1000), 1000),
    "sparse_wide": (Shape(20_000, 130_000, 100), 10),
    "sparse_few_centers": (Shape(200_000, 130_000, 2), 10),
    "sparse_many_centers": (Shape(2_000, 130_000, 1000), 10),
    "sparse_hashed": (Shape(2_000, 2**20, 20), 10),
}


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


def on_a_sphere(shape):
    centers = np.random.default_rng(0).normal(size=(shape.n_clusters, shape.n_features))
    return (centers / np.linalg.norm(centers, axis=1, keepdims=True)).astype(np.float32)


def tied_dense(shape):
    """The rows are next to the origin, and the centres around it."""
    return 1e-9 * cupy.random.default_rng(0).random(shape[:2], np.float32), on_a_sphere(shape)


def tied_sparse(shape, per_row):
    """Likewise, but all share two values, beside whose squares every distance cancels."""
    shared, centers = np.float32([2**30, 1]), on_a_sphere(shape)
    centers[:, :2] = shared
    rest = 1e-9 * sparse_rows(shape.n_samples, shape.n_features - 2, per_row)
    columns = sparse.csr_array(np.tile(shared, (shape.n_samples, 1)))
    return sparse.hstack([columns, rest], "csr", np.float32), centers


def tied_rows(workload):
    return tied_dense(DENSE[workload]) if workload in DENSE else tied_sparse(*SPARSE[workload])


def calls(X, centers):
    given = {"n_clusters": len(centers), "init": centers, "max_iter": 1, "device": "cuda"}
    model = KMeansLock(**given)
    model.cluster_centers_ = centers
    return {
        "predict": partial(model.predict, X),
        "several nearest": partial(
            nearest_centers, X, centers, min(4, len(centers)), device="cuda"
        ),
        "transform": partial(model.transform, X[: 2**28 // len(centers)]),
        "fit": partial(KMeansLock(**given).fit, X),
        "fit under locks": partial(KMeansLock(**given, lock_strategy="global_cluster").fit, X),
        "fuzzy fit": partial(FuzzyCMeansLock(**given).fit, X),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(card_name())
    print_header("Workload", "Rows, features, clusters", "Call", "Longest launch, ms", "Kernel")
    for name in sys.argv[1:] or DENSE | SPARSE:
        X, centers = tied_rows(name)
        for call_name, call in calls(X, centers).items():
            shape = ", ".join(map(str, (*X.shape, len(centers))))
            print_row(name, shape, call_name, *longest_launch(call))
