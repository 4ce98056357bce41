"""A slow card splits its work into more launches, which changes no result."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from sklearn_gpulock import KMeansLock, k_means, nearest_centers
from tests.estimators.helpers import assert_same_bits

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("n_features", "n_clusters", "kind"),
    [(3, 7, np.asarray), (40, 70, np.asarray), (256, 300, np.asarray), (40, 70, sparse.csr_array)],
)
def test_tied_rows_get_the_same_results_from_short_launches(
    monkeypatch, n_features, n_clusters, kind
):
    from sklearn_gpulock._cuda.runtime import compiler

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
    slow = compiler.current_card()._replace(terms_per_launch=700 * centers.size)
    monkeypatch.setattr(compiler, "_card", lambda gpu: slow)
    for found, right in zip(results(), expected, strict=True):
        assert_array_equal(found, right)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_a_slow_card_splits_the_queue_for_a_global_lock(monkeypatch, kind):
    from sklearn_gpulock._cuda.runtime import compiler, launch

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
    slow = compiler.current_card()._replace(terms_per_launch=2**22)
    monkeypatch.setattr(compiler, "_card", lambda gpu: slow)
    found, many = fit()
    assert many > 2 * few > 0
    assert_same_bits(found, expected)
