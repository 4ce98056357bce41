"""Calls of the public estimators that between them reach every kernel and every packed struct."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sklearn_gpulock import (
    FuzzyCMeansLock,
    KMeansLock,
    fit_many,
    k_means,
    kmeans_plusplus,
    metrics,
    nearest_centers,
)
from sklearn_gpulock._core.results import Status
from sklearn_gpulock._core.strategies import LOCK_TYPES, STRATEGIES
from tests.blocks.helpers import Sliced

from . import fake_cupy


def fit(model, X, weights):
    model.fit(X, sample_weight=weights)


def fit_several(model, X, weights):
    each = [model.get_params() | {"n_clusters": model.n_clusters + more} for more in range(3)]
    fit_many([type(model)(**parameters) for parameters in each], X, weights)


def fit_in_parts(model, X, weights):
    model.partial_fit(X, sample_weight=weights).partial_fit(X, sample_weight=weights)


def seed(model, X, weights):
    for n_trials in (1, 16, 40):
        kmeans_plusplus(X, model.n_clusters, n_local_trials=n_trials, device=model.device)


def _sets_like(X, n_sets):
    if isinstance(X, np.ndarray):
        return X * np.arange(1, n_sets + 1, dtype=X.dtype)[:, np.newaxis, np.newaxis]
    with X.device:
        return fake_cupy.empty((n_sets, *X.shape), X.dtype)


def fit_sets(model, X, weights, n_sets=3):
    if weights is not None and model.init == "random":
        weights = np.outer(np.linspace(1, 2, n_sets), weights)
    k_means(_sets_like(X, n_sets), sample_weight=weights, **model.get_params())


def fit_many_sets(model, X, weights):
    fit_sets(model, X, weights, n_sets=40)


def fit_hundreds_of_sets(model, X, weights):
    fit_sets(model, X, weights, n_sets=530)


def fit_sets_from_gpu(model, X, weights):
    with X.device:
        centers = fake_cupy.empty((3, model.n_clusters, X.shape[1]), X.dtype)
    fit_sets(model.set_params(init=centers), X, weights)


def search_sets(model, X, weights):
    centers = _sets_like(np.ones((model.n_clusters, X.shape[1]), X.dtype), 3)
    for n_nearest in (1, 3):
        nearest_centers(_sets_like(X, 3), centers, n_nearest, device=model.device)


def find_several(model, X, weights):
    for n_nearest in (1, 8, 64):
        nearest_centers(X, np.eye(model.n_clusters, X.shape[1]), n_nearest, device=model.device)


def predict_with_prices(model, X, weights):
    model.cluster_centers_ = np.eye(model.n_clusters, X.shape[1], dtype=X.dtype)
    model.center_prices_ = np.arange(model.n_clusters)
    model.predict(X)


def predict(model, X, weights, spread=1.0):
    centers = spread * np.random.default_rng(0).normal(size=(model.n_clusters, X.shape[1]))
    model.cluster_centers_ = centers.astype(X.dtype)
    model.predict(X)
    model.transform(X)
    model.score(X, sample_weight=weights)
    if isinstance(model, FuzzyCMeansLock) and model.n_clusters > 1:
        model.predict_proba(X)
        metrics.neg_partition_entropy(model, X)
        metrics.simplified_silhouette(model, X)


def label_and_transform(model, X, weights):
    dtype = np.float32 if X.dtype == np.float32 else np.float64  # as a fit leaves them
    model.cluster_centers_ = np.random.default_rng(0).random((model.n_clusters, X.shape[1]), dtype)
    model.predict(X)
    model.transform(X[:10_000])


def predict_collapsed(model, X, weights):
    predict(model, X, weights, np.where(np.arange(model.n_clusters) < 2, 1, 1e-6)[:, np.newaxis])


def predict_on_a_line(model, X, weights):
    model.cluster_centers_ = np.linspace(0, np.ones(X.shape[1]), model.n_clusters, dtype=X.dtype)
    model.predict(X)


def predict_coinciding(model, X, weights):
    predict(model, X, weights, (np.arange(model.n_clusters) % 2)[:, np.newaxis])


class Job(NamedTuple):
    """`rows` is "C" or "F" for dense ones on the host, "csr", or "gpu" or "gpu F" if unread."""

    estimator: type
    shape: tuple = (600, 40, 70)
    """Rows, features and clusters."""
    parameters: dict = {}  # noqa: RUF012
    dtype: type = np.float32
    rows: str = "C"
    is_weighted: bool = False
    call: object = fit
    free_bytes: int = 2**36
    first_status: Status = Status.RUNNING
    """What the first update reports."""

    def run(self, gpu):
        *shape, n_clusters = self.shape
        defaults = {"init": "random", "n_init": 1, "max_iter": 2, "random_state": 0}
        model = self.estimator(n_clusters, device=f"cuda:{gpu}", **defaults | self.parameters)
        weights = np.geomspace(1e-6, 1e6, shape[0]) if self.is_weighted else None
        fake_cupy.state.free_bytes = self.free_bytes
        self.call(model, self._make_rows(shape, gpu), weights)

    def _make_rows(self, shape, gpu):
        if self.rows.startswith("gpu"):
            with fake_cupy.Device(gpu):
                is_by_row = self.rows == "gpu"
                X = fake_cupy.empty(shape if is_by_row else shape[::-1], self.dtype)
            return X if is_by_row else X.T
        X = np.random.default_rng(0).random(shape, np.float32)
        if self.rows == "disk":
            return Sliced(X)
        if self.rows == "csr":
            return sparse.csr_array(X * (X > 0.7), dtype=self.dtype)
        return (4 * X).astype(self.dtype, order=self.rows)


ESTIMATORS, REALS = (KMeansLock, FuzzyCMeansLock), (np.float32, np.float64)
# On either side of where the launchers change kernels, and tables that need slices.
_SHAPES = [(600, 1, 1), (600, 3, 7), (600, 8, 300), (600, 17, 3), (600, 40, 70), (600, 64, 256)]
_SHAPES += [(600, 128, 20), (1200, 192, 1001), (300, 513, 130), (40, 9000, 3)]
_LARGE_SHAPES = [(3_000_000, 2, 5), (1_000_000, 64, 256), (200_000, 256, 4096)]

STRATEGY_JOBS = [
    Job(estimator, shape, {"lock_strategy": strategy, "lock_type": lock}, dtype, rows, is_weighted)
    for strategy in STRATEGIES
    for lock in (LOCK_TYPES if STRATEGIES[strategy].lock_per else ["spin"])
    for estimator, shape, dtype, rows, is_weighted in [
        (KMeansLock, (600, 3, 7), np.float32, "C", False),
        (KMeansLock, (1200, 40, 1001), np.float32, "F", False),
        (KMeansLock, (40, 9000, 3), np.float64, "C", True),
        (KMeansLock, (600, 40, 70), np.float32, "csr", False),
        (FuzzyCMeansLock, (600, 40, 70), np.float32, "C", False),
    ]
]


def _of_each_estimator(estimator):
    for shape, dtype, call in product(_SHAPES, REALS, (fit, predict)):
        yield Job(estimator, shape, dtype=dtype, call=call)
    for shape, rows in product(_LARGE_SHAPES, ("gpu", "gpu F")):
        yield Job(estimator, shape, rows=rows)
    for rows, dtype, call in product(("F", "csr"), REALS, (fit, predict)):
        yield Job(estimator, parameters={"metric": "cosine"}, dtype=dtype, rows=rows, call=call)
        yield Job(estimator, (600, 3, 7), dtype=dtype, rows=rows, is_weighted=True, call=call)
    for init, rows in product(("k-means++", "k-means||", "hierarchical"), ("C", "csr")):
        yield Job(estimator, (600, 5, 4), {"init": init}, rows=rows)
    for shape, rows in [((600, 3, 7), "C"), ((600, 80, 70), "C"), ((600, 40, 7), "csr")]:
        yield Job(estimator, shape, {"init": "k-means++"}, rows=rows, call=fit_several)
        yield Job(estimator, shape, {"n_init": 5}, rows=rows)
        yield Job(estimator, shape, rows=rows, call=fit_in_parts)
    for dtype in (np.float16, np.uint8):
        yield Job(estimator, dtype=dtype)
        yield Job(estimator, parameters={"metric": "cosine", "init": "k-means++"}, dtype=dtype)
    yield Job(estimator, call=predict_collapsed)
    yield Job(estimator, call=predict_coinciding)
    yield Job(estimator, (70_000, 32, 40), rows="F")  # through pinned buffers
    yield Job(estimator, (70_000, 32, 40), free_bytes=2**23)  # streamed
    for free_bytes in (2**36, 2**23):
        yield Job(estimator, (70_000, 32, 40), rows="disk", free_bytes=free_bytes)


SET_JOBS = [
    Job(KMeansLock, shape, {"init": init, "n_init": 2}, is_weighted=is_weighted, call=fit_sets)
    for shape, init, is_weighted in product(_SHAPES[1:5:3], ("random", "k-means++"), (False, True))
]

JOBS = [
    *STRATEGY_JOBS,
    *SET_JOBS,
    *(Job(KMeansLock, parameters={"lock_strategy": name}, call=fit_sets) for name in STRATEGIES),
    *(Job(KMeansLock, shape, call=search_sets) for shape in _SHAPES[1:5:3]),
    Job(KMeansLock, parameters={"metric": "cosine"}, dtype=np.float16, call=fit_sets),
    Job(KMeansLock, first_status=Status.EMPTY_CLUSTER, call=fit_sets),
    Job(KMeansLock, rows="gpu", call=fit_sets_from_gpu),
    Job(
        KMeansLock,
        (64, 2, 4),
        {"max_iter": 1, "lock_strategy": "atomic"},
        call=fit_hundreds_of_sets,
    ),
    Job(KMeansLock, (2**19, 3, 7), {"metric": "cosine"}, rows="gpu", call=fit_sets),  # long grids
    Job(KMeansLock, first_status=Status.EMPTY_CLUSTER),
    Job(KMeansLock, first_status=Status.LABELS_SETTLED),
    Job(KMeansLock, (600, 40, 20), call=seed),
    *(Job(KMeansLock, shape, dtype=np.int8, call=predict) for shape in _SHAPES[1:5:3]),
    Job(KMeansLock, (600, 1100, 4096), call=label_and_transform),  # a row's recheck is split
    Job(KMeansLock, (40_000, 256, 4096), rows="gpu", call=predict_on_a_line),
    *(Job(KMeansLock, (600, 40, 600), rows=rows, call=find_several) for rows in ("C", "csr")),
    *(Job(KMeansLock, rows=rows, call=predict_with_prices) for rows in ("C", "csr")),
    *(Job(KMeansLock, shape, {"max_iter": 60}, rows="gpu") for shape in _LARGE_SHAPES),  # pruned
    # With 32 lanes, this table and the lists of moves would take every byte that an H100 has.
    Job(KMeansLock, (600, 128, 156), {"lock_strategy": "atomic"}),
    *(job for estimator in ESTIMATORS for job in _of_each_estimator(estimator)),
    *(Job(FuzzyCMeansLock, shape, {"m": m}) for shape, m in product(_SHAPES[1::3], (1.01, 1.5))),
    Job(FuzzyCMeansLock, (1200, 192, 1001), {"m": 1.01}),
    Job(FuzzyCMeansLock, (2_000_000, 64, 256), dtype=np.uint8, rows="gpu"),  # split in batches
    *(
        Job(FuzzyCMeansLock, parameters={"noise_distance": 5, "init": init}, rows=rows)
        for init, rows in [("k-means++", "C"), ("k-means||", "csr")]
    ),
]

SET_PAIRS = [[job, job._replace(call=fit_many_sets)] for job in SET_JOBS]

# One job for few and for many iterations. The planner counts 20 at most, so it plans both alike.
ITERATION_PAIRS = [
    [
        Job(estimator, shape, {"max_iter": max_iter, "n_init": n_init}, rows=rows)
        for max_iter in (20, 80)
    ]
    for estimator, n_init in product(ESTIMATORS, (1, 3))
    for shape, rows in [((600, 3, 7), "C"), ((600, 80, 70), "C"), ((600, 40, 7), "csr")]
]

# Default fits and predictions, with the features and clusters of the benchmarks.
_COMMON_SHAPES = [(32, 10), (3, 16), (16, 64), (64, 256), (128, 1024), (192, 512), (768, 4096)]
_COMMON_ROWS = [
    *product(_COMMON_SHAPES, (np.float32, np.float64)),
    *product([(384, 2048), (768, 4096)], [np.float16]),
    *product([(3, 16), (192, 512)], [np.uint8]),
]
_LONG_ENOUGH_TO_PRUNE = {"init": "k-means++", "max_iter": 60}
COMMON_JOBS = [
    Job(estimator, (300_000, *shape), _LONG_ENOUGH_TO_PRUNE, dtype, rows="gpu", call=call)
    for shape, dtype in _COMMON_ROWS
    for estimator, call in product(ESTIMATORS, (fit, label_and_transform))
]
