"""One iteration and every measure against the reference, over shapes, `m` and awkward data."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from sklearn_gpulock import FuzzyCMeansLock, metrics
from tests import fuzzy_reference
from tests.estimators.fuzzy_helpers import (
    assert_centers_near,
    assert_measured_right,
    groups,
    iterate,
    tolerance,
)
from tests.estimators.helpers import GUARDS, assert_same_bits, uneven_weights


def plain(X, centers):
    return X, centers


def fortran(X, centers):
    return np.asfortranarray(X), centers


def offset(X, centers):
    return X + 3e4, centers + 3e4


def tiny(X, centers):
    return X * 1e-18, centers * 1e-18


def huge(X, centers):
    return X * 1e18, centers * 1e18


def far_apart(X, centers):
    """Two copies of the groups, so far apart that no origin is near both."""
    for values in (X, centers):
        values[::2] += 3e4
        values[1::2] -= 3e4
    return X, centers


def outlier(X, centers):
    X[5] = 1e9
    return X, centers


def outlier_with_center(X, centers):
    X[5] = centers[1] = 1e9
    return X, centers


def rows_on_centers(X, centers):
    """Some rows are on a centre, and some a few float32 roundings away from one."""
    X[: len(centers)] = centers
    X[-len(centers) :] = centers * (1 + 1e-6)
    return X, centers


def coinciding(X, centers):
    X[:4] = centers[-1] = centers[0]
    return X, centers


def far_off_center(X, centers):
    centers[1] += 1e3
    return X, centers


def faint_features(X, centers):
    """As in sentence embeddings, of which a few features are all but constant."""
    for values in (X, centers):
        values[:, :3] *= [1e-9, 1e-33, 0]
    return X, centers


def crowded(X, centers):
    """Most rows are almost equally far from several centres."""
    return X, centers[0] + (centers - centers[0]) / 200


def outlying_centers(X, centers):
    """No row is nearest to these, and for an m near 1 their weights are beyond any float."""
    centers[::3] *= 3
    return X, centers


class Case(NamedTuple):
    twist: object
    n_rows: int
    n_features: int
    n_clusters: int
    m: float
    decades: int | None = None
    noise: float | None = None
    """The share of the rows that are beyond the noise distance."""

    def __str__(self):
        sizes = f"{self.n_rows}x{self.n_features}-k{self.n_clusters}-m{self.m}"
        extras = ("-weighted" if self.decades else "") + ("-noise" if self.noise else "")
        return f"{self.twist.__name__}-{sizes}{extras}"

    def noise_distance(self, X, centers):
        return self.noise and float(np.quantile(cdist(X, centers).min(axis=1), 1 - self.noise))

    def build(self, dtype):
        X, centers = self.twist(*groups(self.n_rows, self.n_features, self.n_clusters))
        weights = self.decades and uneven_weights(self.n_rows, self.decades)
        return X.astype(dtype), centers.astype(dtype), weights


CASES = [
    Case(plain, 1, 1, 1, 2),
    Case(plain, 1237, 1, 3, 1.3, 12),
    Case(plain, 70_001, 3, 3, 2),
    Case(plain, 1237, 3, 300, 3),
    Case(plain, 1237, 17, 70, 50, 12),
    Case(plain, 1237, 3, 70, 200),
    Case(plain, 701, 200, 1, 3, 2),
    Case(plain, 503, 300, 300, 2, 12),
    Case(fortran, 1237, 17, 3, 2, 2),
    Case(fortran, 701, 200, 70, 1.3),
    Case(offset, 1237, 3, 70, 1.001),
    Case(offset, 1237, 40, 300, 2),
    Case(tiny, 1237, 3, 3, 3),
    Case(tiny, 1237, 40, 70, 1.3, 12),
    Case(huge, 1237, 1, 70, 2),
    Case(huge, 701, 300, 3, 50),
    Case(far_apart, 1237, 3, 70, 2, 2),
    Case(far_apart, 701, 200, 70, 1.001),
    Case(outlier, 1237, 17, 3, 1.3),
    Case(outlier, 1237, 40, 70, 2),
    Case(outlier_with_center, 1237, 3, 3, 3),
    Case(outlier_with_center, 701, 200, 70, 2),
    Case(rows_on_centers, 1237, 3, 70, 50),
    Case(rows_on_centers, 1237, 40, 70, 3, 2),
    Case(coinciding, 1237, 17, 3, 1.001),
    Case(coinciding, 701, 300, 70, 2),
    Case(far_off_center, 70_001, 3, 3, 1.001, 12),
    Case(far_off_center, 1237, 17, 3, 50),
    Case(far_off_center, 1237, 40, 70, 1.3),
    Case(faint_features, 1237, 40, 70, 2),
    Case(faint_features, 701, 200, 300, 1.006),
    Case(crowded, 5003, 40, 70, 1.006),
    Case(crowded, 701, 200, 300, 1.05, 12),
    Case(outlying_centers, 5003, 40, 70, 1.0002, 2),
    Case(outlying_centers, 701, 200, 300, 1.006),
    Case(rows_on_centers, 1237, 40, 70, 1.02, 12),
    Case(plain, 1237, 3, 3, 2, noise=0.1),
    Case(offset, 1237, 3, 70, 1.01, 2, noise=0.5),
    Case(tiny, 1237, 40, 70, 1.3, noise=0.9),
    Case(rows_on_centers, 701, 200, 300, 2, 12, noise=0.3),
    Case(crowded, 1237, 40, 70, 1.006, noise=0.5),
    Case(outlier, 1237, 17, 3, 50, noise=0.1),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_one_iteration_and_its_measures(device, dtype, case):
    X, centers, weights = case.build(dtype)
    before, noise = X.copy(), case.noise_distance(X, centers)
    model = iterate(centers, X, device, weights, m=case.m, noise_distance=noise)
    assert_centers_near(model, fuzzy_reference.update(X, centers, case.m, weights, noise), X)
    expected, allowed = assert_measured_right(model, X, weights), tolerance(model, X)
    assert_array_equal(model.labels_, model.predict(X))
    score = model.score(X, sample_weight=weights)
    assert_allclose(score, -expected.objective, rtol=allowed.objective)

    # The twists describe the starting centres, so it is those that test the other kernels.
    model.cluster_centers_ = centers
    expected = fuzzy_reference.measure(X, centers, case.m, None, noise)
    assert_allclose(model.predict_proba(X), expected.memberships, rtol=0, atol=allowed.membership)
    assert_allclose(model.score(X), -expected.objective, rtol=allowed.objective)
    near = {"rtol": allowed.membership, "atol": allowed.membership}
    assert_allclose(metrics.neg_partition_entropy(model, X), -expected.entropy / len(X), **near)
    if case.n_clusters > 1:
        silhouette = metrics.simplified_silhouette(model, X)
        assert_allclose(silhouette, expected.silhouette / len(X), **near)
    assert_array_equal(X, before)


@pytest.mark.parametrize("m", [2, 1.006])
def test_faint_features_are_as_accurate_as_the_others(device, m):
    X, centers, _ = Case(faint_features, 1237, 40, 70, m).build(np.float32)
    errors = iterate(centers, X, device, m=m).cluster_centers_ - fuzzy_reference.update(
        X, centers, m
    )
    assert (np.abs(errors) <= 1e-4 * X.std(axis=0, dtype=np.float64)).all()


@pytest.mark.parametrize(
    ("narrow", "case"),
    [
        (np.uint8, Case(plain, 5003, 3, 3, 2)),
        (np.uint8, Case(plain, 1237, 40, 70, 1.3, 2, noise=0.2)),
        (np.int8, Case(fortran, 701, 200, 70, 1.006)),
        (np.float16, Case(plain, 701, 200, 70, 2)),
        (np.int16, Case(plain, 1237, 3, 300, 3)),
    ],
    ids=str,
)
def test_narrow_rows(device, narrow, case):
    X, centers, weights = case.build(np.float32)
    shift = 128 if narrow == np.uint8 else 0
    X, centers = (16 * X + shift).astype(narrow), 16 * centers + shift
    noise = case.noise_distance(X, centers)
    model = iterate(centers, X, device, weights, m=case.m, noise_distance=noise)
    assert_centers_near(model, fuzzy_reference.update(X, centers, case.m, weights, noise), X)
    assert_measured_right(model, X, weights)
    assert_array_equal(model.labels_, model.predict(X))


def test_memberships_of_narrow_rows_in_centers_that_float32_cannot_hold(device):
    X = np.arange(30_000, 30_004, dtype=np.uint16)[:, np.newaxis]
    model = FuzzyCMeansLock(m=1.2, device=device)
    model.cluster_centers_ = centers = np.array([[30_000.4009], [30_001.6009]])
    expected = fuzzy_reference.measure(X, centers, 1.2).memberships
    assert_allclose(model.predict_proba(X), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("m", [1.5, 1.006])
def test_narrow_rows_by_cosine(device, shape, m):
    X, centers = groups(1237, *shape)
    X = X.astype(np.float16)
    model = iterate(centers, X, device, m=m, metric="cosine")
    units = normalize(X.astype(np.float64))
    expected = normalize(fuzzy_reference.update(units, normalize(centers), m))
    assert_allclose(model.cluster_centers_, expected, rtol=0, atol=2e-5)
    assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1, rtol=1e-14)
    expected = fuzzy_reference.measure(units, model.cluster_centers_, m).memberships
    assert_allclose(model.predict_proba(X), expected, rtol=0, atol=1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize(("n_features", "m"), [(40, 2), (200, 2), (40, 1.006)])
@pytest.mark.parametrize("stored", [np.float16, np.int8])
def test_narrow_rows_that_are_split_a_batch_at_a_time(monkeypatch, n_features, m, stored):
    monkeypatch.setattr("sklearn_gpulock._cuda.fuzzy.tensor_cores.sums._SPLIT_BYTES", 2**18)
    X, centers = groups(9001, n_features, 70)
    unit = 127 / np.abs(X).max() if stored == np.int8 else 1
    X, centers = (X * unit).astype(stored), (centers * unit).astype(np.float32)
    centers[::3] *= 3
    assert_centers_near(iterate(centers, X, "cuda", m=m), fuzzy_reference.update(X, centers, m), X)


@pytest.mark.parametrize(("strategy", "lock_type"), GUARDS)
@pytest.mark.parametrize(
    ("case", "dtype"),
    [
        pytest.param(Case(plain, 50_021, 3, 3, 2), np.float32, id="contended"),
        pytest.param(Case(plain, 2003, 40, 70, 1.3, 12), np.float64, id="several-words"),
        pytest.param(Case(plain, 701, 200, 300, 1.3), np.float32, id="too-big-for-shared-memory"),
    ],
)
def test_every_strategy_is_right_and_repeats(device, strategy, lock_type, case, dtype):
    X, centers, weights = case.build(dtype)
    settings = {"m": case.m, "max_iter": 2, "lock_strategy": strategy, "lock_type": lock_type}
    model = iterate(centers, X, device, weights, **settings)
    assert model.plan_.lock_strategy == (None if device == "cpu" else strategy)
    for _ in range(2):
        centers = fuzzy_reference.update(X, centers.astype(dtype), case.m, weights)
    assert_centers_near(model, centers, X)

    again = iterate(model.init, X, device, weights, **settings)
    assert_same_bits(again, model)
    assert again.objective_ == model.objective_
