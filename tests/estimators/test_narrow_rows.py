"""K-means on rows of 16 bits or fewer gives the bits that it gives on their float64 copy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gpulock import KMeansLock
from sklearn_gpulock._estimators.inputs import check_rows
from tests import reference
from tests.estimators.helpers import (
    GUARDS,
    assert_same_bits,
    blobs,
    fit_from,
    uneven_weights,
    with_centers,
)

NAMES = ["float16", "bfloat16", "int8", "uint8", "int16", "uint16"]


def narrow(name, n_features):
    """Return rows of a dtype, that use much of its range."""
    X = blobs(1500, n_features)
    X[11] = 0
    if name == "bfloat16":
        return X.astype(pytest.importorskip("ml_dtypes").bfloat16)
    if name == "float16":
        return X.astype(name)
    limits = np.iinfo(name)
    return np.interp(X, (X.min(), X.max()), (limits.min, limits.max)).astype(name)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_fit_and_its_predictions(device, name, shape, metric):
    X, parameters = narrow(name, shape[0]), {"random_state": 0, "metric": metric, "max_iter": 8}
    wide = X.astype(np.float64)
    model = KMeansLock(shape[1], device=device, **parameters).fit(X)
    expected = KMeansLock(shape[1], device="cpu", **parameters).fit(wide)
    assert_same_bits(model, expected)
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-12)
    assert_array_equal(model.predict(X), expected.labels_)
    assert_array_equal(model.predict(X[:3]), expected.labels_[:3])
    assert_allclose(distances := model.transform(X), expected.transform(wide), 1e-9, 1e-12)
    assert distances.dtype == np.float64


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_nan_is_refused(device, name):
    X = narrow(name, 3)
    X[700, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        KMeansLock(3, device=device).fit(X)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("row", [700, -1])
def test_transform_refuses_what_is_not_finite(device, name, value, word, row):
    X = narrow(name, 3)[1:]
    model = with_centers(X[:3].astype(np.float64), device)
    X[row, -1] = value
    with pytest.raises(ValueError, match=word):
        model.transform(X)


@pytest.mark.gpu
@pytest.mark.parametrize(("strategy", "lock_type"), GUARDS)
def test_every_strategy_with_weights(strategy, lock_type):
    X, guard = narrow("float16", 40), {"lock_strategy": strategy, "lock_type": lock_type}
    wide, weights = X.astype(np.float64), uneven_weights(len(X))
    model = fit_from(wide[:70], X, "cuda", weights, **guard)
    assert_same_bits(model, fit_from(wide[:70], wide, "cpu", weights))


@pytest.mark.parametrize("name", NAMES[:5])
@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_tensors_are_read_as_they_are_stored(name, place):
    torch = pytest.importorskip("torch")
    wide = narrow(name, 40).astype(np.float64)
    X = torch.from_numpy(wide).to(place, getattr(torch, name))
    for rows, values in [(X, wide), (X.T.contiguous().T, wide), (X[::2, 1:], wide[::2, 1:])]:
        assert check_rows(KMeansLock(), rows, reset=True).itemsize == X.element_size()
        model = KMeansLock(20, random_state=0).fit(rows)
        model.labels_ = np.asarray(torch.as_tensor(model.labels_).cpu())
        assert_same_bits(model, KMeansLock(20, random_state=0, device="cpu").fit(values))


@pytest.mark.gpu
def test_jax_bfloat16():
    X = narrow("bfloat16", 40)
    model = KMeansLock(20, random_state=0).fit(pytest.importorskip("jax.numpy").asarray(X))
    model.labels_ = np.asarray(model.labels_)
    assert_same_bits(model, KMeansLock(20, random_state=0).fit(X.astype(np.float64)))


@pytest.mark.parametrize("n_features", [7, 40, 200])
@pytest.mark.parametrize("radius", [1e-5, 1e-3, 0.1])
def test_bytes_among_centers_whose_order_float32_would_change(device, n_features, radius):
    rng = np.random.default_rng(0)
    X = rng.integers(128, 256, (300, n_features), np.uint8)
    steps = rng.normal(size=(8 * len(X), n_features))
    lengths = radius * rng.uniform(1, 1 + 1e-5, (len(steps), 1))
    centers = X.repeat(8, axis=0) + lengths * steps / np.linalg.norm(steps, axis=1, keepdims=True)
    expected = reference.labels(X, centers)
    assert (reference.labels(X, centers.astype(np.float32)) != expected).any()
    assert_array_equal(with_centers(centers, device).predict(X), expected)
