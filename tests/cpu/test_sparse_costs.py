"""Sparse rows get the exact costs of dense ones, in tiles and only as they are fetched."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone

from sklearn_gpulock import KMeansLock
from sklearn_gpulock._cpu.assign import lazy_costs
from sklearn_gpulock._cpu.rows import sparse as sparse_rows
from sklearn_gpulock._cpu.rows.sparse import SparseOwnDistances
from sklearn_gpulock._cpu.rows.stored import stored_rows
from sklearn_gpulock._cpu.runtime.threads import Workers
from tests import reference
from tests.estimators.helpers import assert_same_bits

from .test_storage import documents, with_long_indices


def scattered(shape, density, dtype=np.float64, seed=0):
    """Values of many magnitudes, so that a sum in any other order has other bits."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape) * 2.0 ** rng.integers(-8, 8, shape)
    return (values * (rng.random(shape) < density)).astype(dtype)


@pytest.mark.parametrize("storage", [sparse.csr_array, with_long_indices])
@pytest.mark.parametrize("density", [0, 0.01, 0.3])
def test_tiles_add_in_feature_order(dtype, storage, density):
    X = scattered((700, 1500), density, dtype)
    centers = scattered((5, 1500), np.array([[1], [0.7], [0.7], [0.01], [0]]), dtype, seed=1)
    labels = np.random.default_rng(0).permutation(np.arange(5).repeat([513, 131, 3, 40, 13]))
    X[::50], X[1::50] = 0, centers[labels[1::50]] * (density > 0)
    expected = reference.squared_distances(X, centers)[np.arange(len(X)), labels]
    with mock.patch.object(
        sparse_rows, "squared_by_tiles", wraps=sparse_rows.squared_by_tiles
    ) as by_tiles:
        assert_array_equal(SparseOwnDistances(centers).exact(storage(X), labels), expected)
    assert set(by_tiles.call_args.args[1]) == {0, 1}


@pytest.mark.parametrize(("most_kept", "n_measured"), [(16, [20, 100]), (0, [20, 120, 120])])
def test_costs_are_measured_when_fetched_and_kept_if_they_fit(monkeypatch, most_kept, n_measured):
    monkeypatch.setattr(lazy_costs, "_MOST_KEPT_EACH", most_kept)
    X, centers, prices = scattered((60, 50), 0.2), scattered((7, 50), 1, seed=1), np.arange(7.0)
    rows, labels = np.arange(60)[:, np.newaxis], np.arange(120).reshape(60, 2) % 7
    expected = (reference.squared_distances(X, centers) + prices)[rows, labels]
    pairs = lazy_costs.PairDistances(stored_rows(sparse.csr_array(X)), Workers(1), centers)
    costs = lazy_costs.LazyCosts(pairs, prices, rows, labels)
    with mock.patch.object(
        SparseOwnDistances, "exact", autospec=True, side_effect=SparseOwnDistances.exact
    ) as exact:
        assert_array_equal(np.asarray(costs[::3][:, 1]), expected[::3, 1])
        for _ in range(2):
            assert_array_equal(np.asarray(costs), expected)
    assert [len(call.args[2]) for call in exact.call_args_list] == n_measured


@pytest.mark.parametrize(("metric", "n_clusters"), [("euclidean", 3), ("cosine", 6)])
def test_size_bounds_on_documents_give_the_bits_of_dense_rows(dtype, metric, n_clusters):
    X = documents(900, 600, 8, dtype).toarray()
    X[::20], X[1::9] = 0, X[1]
    bounds = {"size_min": 800 // n_clusters, "size_max": 930 // n_clusters}
    model = KMeansLock(n_clusters, metric=metric, max_iter=3, random_state=0, device="cpu")
    expected = clone(model.set_params(**bounds)).fit(X)
    assert expected.center_prices_.any()
    assert_same_bits(model.fit(sparse.csr_array(X)), expected)
    assert_array_equal(model.center_prices_, expected.center_prices_)
    assert_array_equal(model.predict(sparse.csr_array(X)), expected.predict(X))
