"""A slow card splits its work into more launches, which changes no result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_gpulock import FuzzyCMeansLock, KMeansLock, k_means, nearest_centers
from tests import reference
from tests.estimators.helpers import assert_same_bits, with_centers

pytestmark = pytest.mark.gpu


def slow_down(monkeypatch, terms_per_launch, most_steps=None, **card):
    from sklearn_gpulock._cuda.runtime import compiler, launch

    slow = compiler.current_card()._replace(terms_per_launch=terms_per_launch, **card)
    monkeypatch.setattr(compiler, "_card", lambda gpu: slow)
    if most_steps:
        monkeypatch.setattr(launch, "_MOST_STEPS", most_steps)


@pytest.mark.parametrize(
    ("n_features", "n_clusters", "kind"),
    [(3, 7, np.asarray), (40, 70, np.asarray), (256, 300, np.asarray), (40, 70, sparse.csr_array)],
)
def test_tied_rows_get_the_same_results_from_short_launches(
    monkeypatch, n_features, n_clusters, kind
):
    X = kind(np.random.default_rng(0).integers(2, size=(9001, n_features)).astype(np.float32))
    centers = np.random.default_rng(1).integers(3, size=(n_clusters, n_features)).astype(X.dtype)

    def results():
        model = KMeansLock(n_clusters, init="random", n_init=3, max_iter=4, random_state=0)
        model.set_params(device="cuda").fit(X)
        fitted = [model.cluster_centers_, model.labels_, model.predict(X), model.transform(X)]
        if kind is np.asarray:
            sets = X[:9000].reshape(15, 600, -1)
            fitted += k_means(sets, n_clusters, max_iter=3, random_state=0, device="cuda")[:2]
        return *fitted, *nearest_centers(X, centers, 3, device="cuda")

    expected = results()
    slow_down(monkeypatch, 700 * centers.size, most_steps=5 * n_features)
    for found, right in zip(results(), expected, strict=True):
        assert_array_equal(found, right)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("n_features", "n_clusters"), [(8, 200), (16, 100), (61, 97), (130, 1100), (24, 4200)]
)
def test_a_row_that_is_split_among_launches_finds_its_nearest_centers(
    monkeypatch, kind, n_features, n_clusters
):
    # The centres differ only in the order of their values, so for a row of zeros rounding decides.
    rng = np.random.default_rng(0)
    centers = rng.permuted(np.tile(rng.random(n_features), (n_clusters, 1)), axis=1)
    X = rng.random((300, n_features)) * (rng.random((300, n_features)) < 0.2)
    X *= 10.0 ** rng.integers(-18, 1, (300, 1))
    order = reference.squared_distances(X, centers).argsort(axis=1, kind="stable")

    slow_down(monkeypatch, 2**18, most_steps=1)
    assert_array_equal(with_centers(centers, "cuda").predict(kind(X)), order[:, 0])
    for n_nearest in (2, 45):
        _, found = nearest_centers(kind(X), centers, n_nearest, device="cuda")
        assert_array_equal(found, order[:, :n_nearest])


@pytest.mark.parametrize("share", [0.1, 1])
def test_sparse_distances_that_cancel_are_measured_in_short_launches(monkeypatch, dtype, share):
    rng = np.random.default_rng(0)
    X = rng.random((1500, 203), dtype) * (rng.random((1500, 203)) < 0.05) / 1000
    centers = rng.random((37, 203), dtype) * (rng.random((37, 203)) < share)
    X[::3, :2] = centers[:, :2] = [2**40, 9]
    squared = reference.squared_distances(X, centers)

    slow_down(monkeypatch, 2**20, multiprocessors=2)
    model, close = with_centers(centers, "cuda"), sparse.csr_array(X[::3])
    assert_array_equal(model.predict(sparse.csr_array(X)), squared.argmin(axis=1))
    assert_allclose(model.transform(sparse.csr_array(X)), np.sqrt(squared), rtol=1e-6)
    assert model.score(close) == pytest.approx(-squared[::3].min(axis=1).sum(), rel=1e-12)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("estimator", "init"),
    [
        (KMeansLock, "k-means++"),
        (KMeansLock, "k-means||"),
        (KMeansLock, np.arange(9.0)[:, np.newaxis] * np.ones(60)),  # empty clusters
        (FuzzyCMeansLock, "k-means++"),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_passes_over_segments_can_be_split(monkeypatch, kind, estimator, init):
    X = np.random.default_rng(0).random((3001, 60))
    X[X < 0.8] = 0

    def fit():
        return estimator(9, init=init, max_iter=3, random_state=0, device="cuda").fit(kind(X))

    expected = fit()
    slow_down(monkeypatch, 2**14, multiprocessors=2)
    found = fit()
    assert_array_equal(found.labels_, expected.labels_)
    assert_allclose(found.cluster_centers_, expected.cluster_centers_, rtol=1e-9)
    assert found.inertia_ == pytest.approx(expected.inertia_, rel=1e-9)


def test_launches_of_sparse_rows_are_sized_for_the_longest(monkeypatch):
    from sklearn_gpulock._cuda.rows.sparse import SparseMatrix, terms_per_value

    X = np.zeros((5000, 100))
    X[1000:1500] = 1
    slow_down(monkeypatch, 4000 * terms_per_value(3), multiprocessors=2)
    assert SparseMatrix(sparse.csr_array(X), X.dtype).most_expanded(3) == 40


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_a_slow_card_splits_the_queue_for_a_global_lock(monkeypatch, kind):
    from sklearn_gpulock._cuda.runtime import launch

    X = np.random.default_rng(0).random((9001, 40), np.float32)
    X[X < 0.7] = 0
    queued, queue = [], launch.Launch.__call__

    def counted(self):
        queued.append(self.kernel.expression.startswith("accumulate<"))
        queue(self)

    def fit():
        queued.clear()
        model = KMeansLock(7, init=X[:7], max_iter=1, lock_strategy="global_cluster", device="cuda")
        return model.fit(kind(X)), sum(queued)

    monkeypatch.setattr(launch.Launch, "__call__", counted)
    expected, few = fit()
    slow_down(monkeypatch, 2**22)
    found, many = fit()
    assert many > 2 * few > 0
    assert_same_bits(found, expected)
