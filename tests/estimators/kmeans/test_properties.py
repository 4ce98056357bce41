"""Generated shapes, dtypes, offsets, weights and near-ties, against the float64 reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests import reference
from tests.estimators.helpers import blobs, uneven_weights, update_once, with_centers


@st.composite
def problems(draw):
    """Draw rows and centres. Some rows lie halfway between two centres, give or take rounding."""
    d = draw(st.sampled_from([1, 3, 17, 40, 200]))
    k = draw(st.integers(1, 9) | st.integers(10, 140))
    n = k + draw(st.integers(0, 300))
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    offset = draw(st.sampled_from([0, 1, -3e4, 1e6]))
    scale = draw(st.sampled_from([1, 1e-25, 1e-3, 255, 1e19]))
    seed = draw(st.integers(0, 1000))

    values = blobs(n + k, d, k, seed=seed)
    if draw(st.booleans()):
        values = values.round()  # exact ties, repeated rows and repeated centres
    X, centers = np.split(((values + offset) * scale).astype(dtype), [n])
    n_between = draw(st.integers(0, n))
    first, second = centers[np.random.default_rng(seed).integers(k, size=(2, n_between))]
    X[:n_between] = first / 2 + second / 2
    return X, centers


@settings(max_examples=100)
@given(problem=problems())
def test_predict_and_transform(device, problem):
    X, centers = problem
    model = with_centers(centers, device)
    squared = reference.squared_distances(X, centers)
    assert_array_equal(model.predict(X), squared.argmin(axis=1))
    assert_allclose(model.transform(X), np.sqrt(squared), rtol=1e-5)


@settings(max_examples=100)
@given(
    problem=problems(),
    n_rows=st.sampled_from([1, 2, 20]),
    dtype=st.sampled_from([np.float32, np.float64]),
    store=st.sampled_from([np.asarray, sparse.csr_array]),
)
def test_predict_on_a_few_rows(device, problem, n_rows, dtype, store):
    X, centers = problem
    X = (X[:n_rows] * np.array([1 + 2.0**-30])).astype(dtype)  # which float32 cannot hold
    model = with_centers(centers, device)
    assert_array_equal(model.predict(store(X)), reference.labels(X, centers))


@pytest.mark.parametrize("offset", [0, 1000])
def test_predict_on_one_long_row(dtype, offset):
    """Each row is halfway between two centres, but for rounding."""
    centers = (offset + np.random.default_rng(0).normal(size=(40, 300))).astype(dtype)
    X, model = (centers[:20] + centers[20:]) / 2, with_centers(centers, "cpu")
    labels = np.concatenate([model.predict(row[np.newaxis]) for row in X])
    assert_array_equal(labels, reference.labels(X, centers))


@settings(max_examples=25)
@given(problem=problems(), store=st.sampled_from([np.asarray, sparse.csr_array]))
def test_duplicated_rows_get_the_label_of_their_original(device, problem, store):
    X, centers = problem
    originals = np.random.default_rng(0).integers(len(X), size=600)
    labels = with_centers(centers, device).predict(store(X[originals]))
    assert_array_equal(labels, reference.labels(X, centers)[originals])


@settings(max_examples=100)
@given(problem=problems(), decades=st.sampled_from([None, 1, 12]))
def test_one_iteration(device, problem, decades):
    X, centers = problem
    weights = decades and uneven_weights(len(X), decades)
    model = update_once(centers, X, device, weights)
    members = reference.members_after_relocation(X, centers, weights)
    reference.assert_centers_are_means(model.cluster_centers_, X, members, weights)
    reference.assert_consistent(model, X, weights)
