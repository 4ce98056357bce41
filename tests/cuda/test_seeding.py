"""Screened k-means++ picks the rows that plain float64 does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_gpulock import KMeansLock, fit_many, kmeans_plusplus
from tests import reference
from tests.awkward import awkward, every_kind
from tests.estimators.helpers import assert_same_bits, uneven_weights

pytestmark = pytest.mark.gpu


def plain_picks(X, k, weights):
    rng, weights = np.random.RandomState(0), np.ones(len(X)) if weights is None else weights
    picks = [rng.choice(len(X), p=weights / weights.sum())]
    closest = reference.squared_distances(X, X[picks])
    for _ in range(k - 1):
        running = np.cumsum(weights * closest[:, 0])
        drawn = running.searchsorted(rng.uniform(size=2 + int(np.log(k))) * running[-1])
        left = np.minimum(closest, reference.squared_distances(X, X[drawn]))
        potentials = weights @ left
        best = np.argmax(potentials <= potentials.min() * (1 + 2.0**-40))
        picks.append(drawn[best])
        closest = left[:, [best]]
    return picks


def assert_plain_picks(X, k, weights=None):
    _, picks = kmeans_plusplus(X, k, sample_weight=weights, random_state=0, device="cuda")
    assert_array_equal(picks, plain_picks(X, k, weights))


@every_kind
@pytest.mark.parametrize("is_weighted", [False, True])
def test_awkward_rows(kind, dtype, is_weighted):
    X = awkward(kind, 3001, 40, dtype)
    assert_plain_picks(X, 150, uneven_weights(len(X)) if is_weighted else None)


@pytest.mark.parametrize(("d", "order"), [(25, "C"), (33, "F"), (200, "C"), (1100, "C")])
def test_any_width_and_order(d, order):
    assert_plain_picks(np.asarray(awkward("plain", 1001, d, np.float32), order=order), 30)


@pytest.mark.parametrize(("dtype", "d"), [(np.uint8, 40), (np.int8, 33), (np.uint8, 2**16)])
def test_bytes_at_both_ends_of_their_range(dtype, d):
    """The longest rows' squared distances come close to 2 ** 32."""
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    is_high = rng.random((60, d)) < rng.random((60, 1)) ** 0.5 * 1.4 - 0.4
    assert_plain_picks(np.where(is_high, limits.max, limits.min).astype(dtype), 20)


def test_fits_that_are_seeded_together():
    X = awkward("plain", 5000, 40, np.float32)
    together, alone = (
        [KMeansLock(k, random_state=k, device=device) for k in (3, 20, 21, 70)]
        for device in ("cuda", "cpu")
    )
    for model, expected in zip(fit_many(together, X), alone, strict=True):
        assert_same_bits(model, expected.fit(X))
