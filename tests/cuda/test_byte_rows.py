"""`transform` of rows that hold bytes, by integer products."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests import reference
from tests.estimators.helpers import with_centers

pytestmark = pytest.mark.gpu
every_byte = pytest.mark.parametrize("byte", [np.uint8, np.int8])


@pytest.fixture
def kernels(monkeypatch):
    """Work in several batches. The result collects the kernels that were asked for."""
    from sklearn_gpulock._cuda.distances import byte_rows, transform

    asked, kernel = [], byte_rows._kernel
    monkeypatch.setattr(
        byte_rows, "_kernel", lambda *given: asked.append(given[0]) or kernel(*given)
    )
    monkeypatch.setattr(transform, "_STAGED_BYTES", 2**16)
    return asked


def rows_and_centers(byte, n, d, k):
    """The centres are at every distance from a row, from 1e-12 on."""
    rng, limits = np.random.default_rng(0), np.iinfo(byte)
    X = rng.integers(limits.min, limits.max, (n, d), byte, endpoint=True)
    X[0], X[1], X[2] = limits.min, limits.max, 0
    gaps = rng.permutation(np.geomspace(1e-12, 100, k))[:, np.newaxis] * rng.normal(size=(k, d))
    return X, np.clip(X[:k] + gaps, limits.min, limits.max)


def exact_distance(row, center):
    squared = sum((int(x) - Fraction(c)) ** 2 for x, c in zip(row, center, strict=True))
    return math.isqrt(int(squared * 2**400)) / 2**200


@every_byte
@pytest.mark.parametrize(
    ("d", "k"), [(1, 1), (2, 7), (3, 16), (4, 998), (5, 2), (17, 3), (32, 40), (100, 301), (513, 9)]
)
def test_distances_match_float64(kernels, byte, d, k):
    X, centers = rows_and_centers(byte, 1001, d, k)
    expected = np.sqrt(reference.squared_distances(X.astype(float), centers))
    assert_allclose(with_centers(centers, "cuda").transform(X), expected, rtol=1e-14)
    assert kernels[-1].endswith("byte_distances")


@every_byte
@pytest.mark.parametrize("d", [1, 5])
def test_distances_are_within_the_stated_error(kernels, byte, d):
    X, centers = rows_and_centers(byte, 100, d, 60)
    expected = [[exact_distance(row, center) for center in centers] for row in X]
    assert_allclose(with_centers(centers, "cuda").transform(X), expected, rtol=(d + 16) * 2**-54)
    assert kernels[-1].endswith("byte_distances")


@every_byte
def test_short_distances_are_exact(kernels, byte):
    X = np.arange(np.iinfo(byte).min, np.iinfo(byte).max + 1).astype(byte)[:, np.newaxis]
    centers = np.arange(int(X.min()), int(X.max()) + 0.1, 0.125)[:, np.newaxis]
    assert_array_equal(with_centers(centers, "cuda").transform(X), abs(X - centers.T))
    assert kernels[-1].endswith("byte_distances")


@every_byte
@pytest.mark.parametrize("d", [2**14, 2**14 + 1])
def test_the_longest_rows_do_not_overflow(byte, d):
    X, centers = rows_and_centers(byte, 5, d, 3)
    centers = np.vstack([centers, X[:2], X[0] + 0.499, X[1] - 0.499])
    expected = np.linalg.norm(X[:, np.newaxis] - centers, axis=2)
    assert_allclose(with_centers(centers, "cuda").transform(X), expected, rtol=1e-12)


@every_byte
@pytest.mark.parametrize("d", [3, 7, 40])
def test_any_copy_of_bytes_gets_their_bits(kernels, byte, d):
    import cupy

    X, centers = rows_and_centers(byte, 300, d, 20)
    model = with_centers(centers, "cuda")
    expected = model.transform(X)
    for dtype in (np.float16, np.int16, np.float32, np.float64, np.int64):
        assert_array_equal(model.transform(X.astype(dtype)), expected)
    assert_array_equal(model.transform(cupy.asfortranarray(cupy.asarray(X))).get(), expected)


def test_bytes_that_fit_both_ranges_get_the_same_bits(kernels):
    X, centers = rows_and_centers(np.uint8, 300, 9, 20)
    for shift in (0, -1):
        model = with_centers(centers / 2 + shift, "cuda")
        assert_array_equal(model.transform(X // 2), model.transform((X // 2).astype(np.int8)))
    assert kernels.count("find_other_values") == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("value", [0.5, 1e-40, -1, 256])
def test_one_other_value_is_noticed(kernels, dtype, value):
    X, centers = rows_and_centers(np.uint8, 300, 19, 20)
    X, centers[0] = X.astype(dtype), 0
    X[-1] = [0] * 18 + [value]
    expected = np.sqrt(reference.squared_distances(X.astype(float), centers))
    assert_allclose(with_centers(centers, "cuda").transform(X), expected, rtol=1e-14)
    assert set(kernels) <= {"find_other_values"}


@pytest.mark.parametrize("value", [-1e-9, 255.001, 1e6])
def test_a_centre_beyond_the_range_of_the_bytes(kernels, value):
    X, centers = rows_and_centers(np.uint8, 300, 19, 20)
    centers[-1, -1] = value
    expected = np.sqrt(reference.squared_distances(X.astype(float), centers))
    assert_allclose(with_centers(centers, "cuda").transform(X), expected, rtol=1e-14)
    assert set(kernels) <= {"find_other_values"}
