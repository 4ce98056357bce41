"""Streaming as a user meets it: rows that do not fit under the limit of CuPy's memory pool."""

import gc
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from sklearn_gpulock import FuzzyCMeansLock, KMeansLock
from sklearn_gpulock._blocks import sweeps

from .helpers import assert_same_fit, blobs, fitted

pytestmark = pytest.mark.gpu

ROOM = 2**25


@pytest.fixture(scope="module")
def X():
    rows = blobs(400_000, 32, np.float32)
    rows[-1000:-900] = 0
    return rows


@contextmanager
def limited_memory():
    """Leave `ROOM` bytes free in the pool, and check that they are free again afterwards."""
    import cupy

    pool = cupy.get_default_memory_pool()
    gc.collect()
    pool.free_all_blocks()
    limit, used = pool.get_limit(), pool.used_bytes()
    pool.set_limit(pool.total_bytes() + ROOM)
    try:
        yield
    finally:
        pool.set_limit(limit)
    assert pool.used_bytes() <= used


def assert_streams_to_the_resident_fit(model, X, weights=None):
    expected = fitted(model, X, weights, device="cuda")
    with limited_memory():
        found = fitted(model, X, weights, device="cuda")
    assert "streamed" in found.plan_.reason
    assert "streamed" not in expected.plan_.reason
    assert_same_fit(found, expected)


@pytest.mark.parametrize("n_gaps", [3, 40], ids=["less than the job needs", "more"])
def test_gaps_between_the_users_arrays_are_not_counted_on(X, n_gaps):
    import cupy

    model = KMeansLock(9, init=X[:9], max_iter=3)
    expected = fitted(model, X, device="cuda")
    cupy.get_default_memory_pool().free_all_blocks()
    cupy.empty(n_gaps * ROOM, np.uint8)  # the pool keeps it, and cuts the next ones from it
    pairs = [[cupy.empty(size, np.uint8) for size in (ROOM - 2**20, 2**20)] for _ in range(n_gaps)]
    for pair in pairs:
        del pair[0]
    with limited_memory():
        found = fitted(model, X, device="cuda")
    assert "streamed" in found.plan_.reason
    assert_same_fit(found, expected)


def test_rows_that_are_pinned_where_they_lie_are_let_go_again(X, monkeypatch):
    import cupy

    from sklearn_gpulock._cuda import prefetch

    pin, outcomes = prefetch._pin, []
    monkeypatch.setattr(prefetch, "_LEAST_PINNED_BYTES", 0)
    monkeypatch.setattr(prefetch, "_pin", lambda rows: outcomes.append(pin(rows)) or outcomes[-1])
    X, model = X.copy()[3:], KMeansLock(7, init=X[:7], max_iter=5)
    assert_streams_to_the_resident_fit(model, X)
    cupy.cuda.runtime.hostRegister(X.ctypes.data, X.nbytes, 0)  # as another job might
    try:
        assert_streams_to_the_resident_fit(model, X)
    finally:
        cupy.cuda.runtime.hostUnregister(X.ctypes.data)
    assert outcomes == [True, False]


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "random"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_seed_gives_the_resident_fit(X, init, metric):
    model = KMeansLock(7, init=init, n_init=2, max_iter=5, metric=metric, random_state=0)
    assert_streams_to_the_resident_fit(model, X)


@pytest.mark.parametrize("kind", [KMeansLock, FuzzyCMeansLock])
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, np.float16, sparse.csr_array])
def test_weighted_rows_however_stored(X, kind, store):
    model = kind(5, init=X[:5] + 0.5, max_iter=3)
    assert_streams_to_the_resident_fit(model, store(X), np.arange(len(X)) // 50_000 % 3)


def test_a_memory_map_with_empty_clusters(X, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    model = KMeansLock(5, init=np.vstack([X[:3], np.full((2, 32), 1e3)]), max_iter=4)
    assert_streams_to_the_resident_fit(model, np.load(tmp_path / "rows.npy", mmap_mode="r"))


def test_gpu_rows_whose_workspace_does_not_fit(X):
    import cupy

    model, rows = KMeansLock(5, max_iter=3, random_state=0), cupy.asarray(X)
    with limited_memory():
        found = fitted(model, rows)
        found.labels_ = found.labels_.get()
    assert "streamed" in found.plan_.reason
    assert_same_fit(found, fitted(model, X))


def test_predictions_stream_though_a_block_of_distances_would_not_fit(X):
    model = fitted(FuzzyCMeansLock(200, m=1.2, init=X[:200], max_iter=1, device="cuda"), X)
    with limited_memory():
        labels, distances, score = model.predict(X), model.transform(X), model.score(X)
    assert_array_equal(labels, model.labels_)
    assert_allclose(distances[::97], model.transform(X[::97]), rtol=1e-5)
    assert score == pytest.approx(-model.objective_)


def test_nan_in_the_last_block_frees_the_memory(X):
    model, bad = KMeansLock(5, init=X[:5], max_iter=2, device="cuda"), X.copy()
    bad[-1, -1] = np.nan
    with limited_memory(), pytest.raises(ValueError, match="NaN") as caught:
        model.fit(bad)
    assert "feature 31" in str(caught.value)
    assert_streams_to_the_resident_fit(model, X)


@pytest.mark.parametrize("step", ["sums_under", "_add_each"], ids=["in_a_block", "between_blocks"])
def test_an_interrupt_frees_the_memory(X, step):
    model = KMeansLock(5, init=X[:5], max_iter=2, device="cuda")
    with (
        limited_memory(),
        mock.patch.object(sweeps, step, interrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        model.fit(X)
    assert not hasattr(model, "plan_")
    assert_streams_to_the_resident_fit(model, X)


def interrupt(*_):
    raise KeyboardInterrupt
