"""Where rounds stall, successive shortest paths find the labels within size bounds."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import normalize

from sklearn_gpulock import KMeansLock
from sklearn_gpulock._algorithms.size_bounds import iterations, labelling
from sklearn_gpulock._algorithms.size_bounds.rounds import Rounds
from sklearn_gpulock._algorithms.size_bounds.transport import host_rows, solver
from sklearn_gpulock._execution import placement
from tests.blocks.test_streamed import streamed
from tests.estimators.helpers import assert_same_bits, blobs, mostly_zeros
from tests.estimators.kmeans.test_size_bounds import (
    BOUNDS,
    HARD_ROWS,
    assert_borne_out_by_prices,
    assert_optimal,
    half_identical,
    lopsided,
)

pytestmark = pytest.mark.filterwarnings("ignore:Number of distinct clusters")


@pytest.fixture
def from_the_start(monkeypatch):
    monkeypatch.setattr(labelling, "transport_ns", lambda *shape: -1)


@pytest.fixture
def alone(from_the_start, monkeypatch):
    """A flow would otherwise mend wrong labels unseen."""
    monkeypatch.setattr(Rounds, "_mend", mock.Mock(side_effect=AssertionError))


@pytest.mark.parametrize("bounds", BOUNDS.values(), ids=BOUNDS)
@pytest.mark.parametrize("X", HARD_ROWS.values(), ids=HARD_ROWS)
def test_no_labels_within_the_bounds_are_better(device, alone, X, bounds):
    model = KMeansLock(12, size_min=bounds[0], size_max=bounds[1], max_iter=2, random_state=0)
    assert_optimal(model.set_params(tol=0, device=device).fit(X), X)


@pytest.mark.parametrize("bounds", [(4, 4), (3, None), (None, 5)], ids=str)
def test_more_clusters_than_a_search_starts_with(alone, bounds):
    X = np.random.default_rng(0).standard_cauchy((240, 2))
    model = KMeansLock(60, size_min=bounds[0], size_max=bounds[1], max_iter=2, random_state=0)
    assert_optimal(model.set_params(device="cpu").fit(X), X)


def test_rows_cross_between_groups_that_the_first_arcs_do_not_join(alone):
    X = np.random.default_rng(0).normal(size=(240, 2)) + np.repeat([[0], [100]], [130, 110], 0)
    model = KMeansLock(60, init=X[100:160], size_max=4, max_iter=1, device="cpu")
    with mock.patch.object(iterations, "spread_centers", return_value=None):
        assert_optimal(model.fit(X), X)


def test_rounds_go_on_alone_with_too_many_clusters(monkeypatch):
    monkeypatch.setattr(solver, "_USUAL_LABELLINGS", 0)
    monkeypatch.setattr(solver, "_LEAST_NS", 0)
    model = KMeansLock(12, size_max=20, max_iter=2, random_state=0, device="cpu")
    for most_clusters in (11, 12):
        monkeypatch.setattr(solver, "_MOST_CLUSTERS", most_clusters)
        with mock.patch.object(labelling, "Transport", wraps=labelling.Transport) as transport:
            assert_optimal(model.fit(X := half_identical(240)), X)
        assert transport.called == (most_clusters == 12)


def test_rows_whose_hashes_collide_are_parted(from_the_start, monkeypatch):
    monkeypatch.setattr(host_rows, "_hashes", lambda block: block[:, 0] > 1)
    X = lopsided()
    assert_optimal(KMeansLock(8, size_max=31, max_iter=2, random_state=0, device="cpu").fit(X), X)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_every_device_and_storage_gives_the_same_bits(device, dtype, metric, alone, monkeypatch):
    X = mostly_zeros(3, dtype)
    model = KMeansLock(9, init=blobs(9, 3), metric=metric, max_iter=3, device="cpu")
    expected = clone(model.set_params(size_min=25, size_max=47)).fit(X)
    counted = X.any(axis=1) | (metric != "cosine")
    rows = normalize(X) if metric == "cosine" else X
    assert_optimal(expected, rows[counted], expected.labels_[counted])

    def assert_same(rows):
        assert_same_bits(model.set_params(device=device).fit(rows), expected)
        assert_array_equal(model.center_prices_, expected.center_prices_)

    monkeypatch.setattr(host_rows, "_MOST_KEPT_VALUES", 0)
    monkeypatch.setattr(host_rows, "_BLOCK_VALUES", 100)
    assert_same(X)
    assert_same(sparse.csr_array(X))
    open_whole = placement.open_dataset  # for the search among the centres
    with streamed((150, 250)), mock.patch.object(placement, "open_dataset", open_whole):
        assert_same(X)
        assert_same(sparse.csr_array(X))


@pytest.mark.parametrize(
    ("X", "is_taken"),
    [
        (half_identical(6000), True),
        (np.random.default_rng(0).standard_t(0.9, (6000, 6)), True),
        (lopsided(6000), False),
    ],
    ids=["half identical", "heavy tails", "ordinary"],
)
def test_it_takes_over_only_where_rounds_stall(device, X, is_taken):
    model = KMeansLock(40, size_min=135, size_max=165, max_iter=2, random_state=0, device=device)
    with mock.patch.object(labelling, "Transport", wraps=labelling.Transport) as transport:
        assert_borne_out_by_prices(model.fit(X), X)
    assert transport.called == is_taken
