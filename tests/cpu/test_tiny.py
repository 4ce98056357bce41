"""Tiny problems go without a screen, and get the same labels and picks."""

import numpy as np
import pytest

from sklearn_gpulock import KMeansLock
from sklearn_gpulock._cpu.distances import table
from tests.cpu.test_bounds import assert_exact_along
from tests.cpu.test_screen import OUTLIERS, SCALES, near_ties
from tests.cpu.test_seeding import assert_plain_picks, hard_rows
from tests.estimators.helpers import assert_same_bits


@pytest.fixture(autouse=True)
def nothing_is_tiny():
    """Leave the threshold as it is."""
    assert table._TINY_STEPS >= 400 * 9 * 44


@pytest.mark.parametrize("offset", [0, 3e4])
@pytest.mark.parametrize("n_features", [1, 3, 40])
def test_labels_of_near_ties(dtype, n_features, offset):
    for scale in SCALES[dtype]:
        X, centers = near_ties(n_features, dtype, scale, offset)
        assert_exact_along(X, [centers])


@pytest.mark.parametrize("offset", [0, 3e4])
def test_a_few_near_ties_among_screened_rows(dtype, offset):
    ties, centers = near_ties(40, dtype, offset=offset)
    clear = centers[:2].repeat(200, axis=0)
    X = np.vstack([clear, ties[:100], clear])
    assert len(X) * centers.size > table._TINY_STEPS
    assert_exact_along(X, [centers])


@pytest.mark.parametrize("weights", [None, np.geomspace(1e-6, 1e6, 300)])
@pytest.mark.parametrize(("n_features", "n_clusters"), [(2, 5), (60, 12)])
def test_a_fit_has_the_bits_of_a_screened_one(monkeypatch, dtype, n_features, n_clusters, weights):
    X = np.random.default_rng(0).normal(size=(300, n_features)).astype(dtype)
    model, expected = (KMeansLock(n_clusters, random_state=0, device="cpu") for _ in "ab")
    model.fit(X, sample_weight=weights)
    monkeypatch.setattr(table, "_TINY_STEPS", 0)
    assert_same_bits(model, expected.fit(X, sample_weight=weights))


def test_labels_beside_outliers(dtype):
    for outlier in OUTLIERS[dtype]:
        X, centers = near_ties(5, dtype)
        X[-20:, 0], centers[0, 0] = outlier * np.linspace(-1, 1, 20), outlier
        assert_exact_along(X, [centers])


@pytest.mark.filterwarnings("ignore:The values and weights span")
def test_picks_on_hard_rows(dtype):
    rng = np.random.default_rng(0)
    for X in [*hard_rows(dtype), np.repeat(np.eye(3, dtype=dtype), 9, axis=0)]:
        for weights in (None, rng.integers(0, 3, len(X)) * 10 ** rng.uniform(-12, 0, len(X))):
            assert_plain_picks(X, X, weights, rng.random((15, 5)))
