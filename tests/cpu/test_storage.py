"""How the rows are stored changes neither the result nor, by much, the memory it takes."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

from sklearn_gpulock import KMeansLock
from tests import reference


def documents(n_rows, n_terms, terms_per_row, dtype=np.float64):
    """Unit rows with few terms in common, so that many are equally far from all centres."""
    rng = np.random.default_rng(0)
    rows = np.arange(n_rows).repeat(terms_per_row)
    entries = (rng.integers(1, 4, len(rows)), (rows, rng.integers(0, n_terms, len(rows))))
    return normalize(sparse.csr_array(entries, shape=(n_rows, n_terms), dtype=dtype))


def unaligned(X):
    copy = np.ndarray(X.shape, X.dtype, bytearray(X.nbytes + 1), offset=1)
    copy[:] = X
    return copy


def with_stored_zeros(X):
    stored = sparse.csr_matrix(np.where(np.eye(*X.shape), 1, X))
    stored.data = X[stored.nonzero()]
    return stored


def with_long_indices(X):
    stored = sparse.csr_array(X)
    stored.indices, stored.indptr = stored.indices.astype(np.int64), stored.indptr.astype(np.int64)
    return stored


def strided(X):
    return np.repeat(X[::-1], 2, axis=1)[::-1, ::2]


def peak_bytes(work):
    with threadpool_limits(2):  # each thread has its own chunk
        tracemalloc.start()
        try:
            work()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize(
    "store", [np.asfortranarray, strided, unaligned, with_stored_zeros, with_long_indices]
)
@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("weighted", [False, True])
def test_storage_does_not_change_the_result(dtype, store, offset, weighted):
    X = documents(300, 120, 3, dtype).toarray()
    X[:, 7] += offset
    X[5] = 0
    weights = np.random.default_rng(1).integers(0, 4, len(X)) / 3 if weighted else None
    # Equal starting centres leave clusters empty, so that rows are relocated.
    for init in ("k-means++", X[[0, 1, 1, 1, 2, 3]]):
        expected, model = (
            KMeansLock(6, init=init, random_state=0, device="cpu").fit(rows, sample_weight=weights)
            for rows in (X, store(X))
        )
        np.testing.assert_array_equal(model.cluster_centers_, expected.cluster_centers_)
        assert model.n_iter_ == expected.n_iter_
        reference.assert_consistent(model, X, weights)

    distances = np.sqrt(reference.squared_distances(X, model.cluster_centers_))
    tolerance = 1e-6 if dtype == np.float32 else 1e-12
    np.testing.assert_allclose(model.transform(store(X)), distances, rtol=tolerance)


def test_wide_sparse_rows_stay_sparse():
    X = documents(20_000, 100_000, 5)  # 16 GB if dense
    model = KMeansLock(4, max_iter=2, random_state=0, device="cpu")
    assert peak_bytes(lambda: model.fit_transform(X)) < 100e6
    some = X[:20].toarray()
    np.testing.assert_array_equal(
        model.labels_[:20], reference.labels(some, model.cluster_centers_)
    )


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_memory_map_is_not_copied(tmp_path, order):
    X = np.random.default_rng(0).random((100_000, 128), np.float32) + 100
    np.save(tmp_path / "rows.npy", np.asarray(X, order=order))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    model = KMeansLock(4, max_iter=2, random_state=0, device="cpu")
    assert peak_bytes(lambda: model.fit(mapped)) < X.nbytes / 2
