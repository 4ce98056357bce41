"""Fuzzy c-means on the CPU: sparse rows, memory and the ends of the range of `m`."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_limits

from sklearn_gpulock import FuzzyCMeansLock, metrics
from tests import fuzzy_reference
from tests.estimators.fuzzy_helpers import assert_centers_near, groups, iterate
from tests.estimators.helpers import uneven_weights


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize(("d", "k", "m"), [(3, 7, 2), (40, 70, 1.3), (300, 3, 1.001)])
def test_sparse_rows_give_what_dense_ones_do(dtype, container, d, k, m):
    X, centers = (values.astype(dtype) for values in groups(4001, d, k))
    X[np.abs(X) < 1], X[7], centers[0], centers[1] = 0, 0, X[0], 1e3
    rows, weights = container(X), uneven_weights(len(X), 12)
    model = iterate(centers, rows, "auto", weights, m=m)
    assert_centers_near(model, fuzzy_reference.update(X, centers, m, weights), X)
    assert_array_equal(model.labels_, model.predict(X))
    assert_allclose(model.objective_, -model.score(X, sample_weight=weights), rtol=1e-10)
    assert_allclose(model.predict_proba(rows), model.predict_proba(X), rtol=0, atol=1e-7)
    for name in metrics.__all__:
        scorer = getattr(metrics, name)
        assert_allclose(scorer(model, rows), scorer(model, X), rtol=1e-8)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_no_matrix_of_rows_by_clusters_is_held(container):
    X, centers = groups(100_000, 3, 300)
    rows = container(X)
    with threadpool_limits(2):
        tracemalloc.start()
        try:
            model = iterate(centers, rows, "cpu")
            metrics.simplified_silhouette(model, rows)
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert peak < len(X) * len(centers)  # a byte each


@pytest.mark.parametrize("m", [1 + 1e-12, 1e4, 1e308])
def test_extreme_exponents(m):
    """Rows tie exactly here, which a tiny `m - 1` turns into a test of the distances' last bit."""
    rng = np.random.default_rng(0)
    X = rng.integers(-1, 2, (501, 17)) + rng.integers(2**39, size=17) / 2**40
    model = iterate(X[:7] + 1, X, "cpu", m=m)
    assert X.min() <= model.cluster_centers_.min() <= model.cluster_centers_.max() <= X.max()
    model.cluster_centers_ = X[:7]
    expected = fuzzy_reference.measure(X, X[:7], m).memberships
    assert_allclose(model.predict_proba(X), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("scale", [1e-250, 1e250])
def test_the_scale_of_the_weights_does_not_matter(scale):
    X, centers = groups(1237, 3, 7)
    weights = uneven_weights(len(X))
    model = iterate(centers, X, "cpu", weights * scale)
    assert_centers_near(model, fuzzy_reference.update(X, centers, 2, weights), X)


def test_centers_stay_exactly_on_repeated_rows():
    X = np.random.default_rng(0).normal(size=(3, 17)).repeat(501, axis=0)
    model = FuzzyCMeansLock(3, tol=0, random_state=0, device="cpu").fit(X)
    assert (model.n_iter_, model.objective_) == (1, 0)
