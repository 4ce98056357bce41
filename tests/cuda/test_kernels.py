"""Shapes that reach the rarer paths of the kernels, each checked against the CPU's bits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gpulock import FuzzyCMeansLock
from sklearn_gpulock._algorithms.set_up import describe_on_host
from sklearn_gpulock._core.row_formats import row_format
from sklearn_gpulock._core.scaling import sample_rows
from tests import fuzzy_reference, reference
from tests.estimators.fuzzy_helpers import assert_centers_near, groups, iterate
from tests.estimators.helpers import (
    GUARDS,
    assert_same_bits,
    blobs,
    fit_from,
    uneven_weights,
    update_once,
    with_centers,
)

pytestmark = pytest.mark.gpu

every_guard = pytest.mark.parametrize(("strategy", "lock_type"), GUARDS)


@pytest.fixture(params=["packed on the way", "from a copy"])
def packing(request, monkeypatch):
    """Have `predict` label as a fit does too."""
    from sklearn_gpulock._cuda.assign.search import CudaSearch

    if request.param == "from a copy":
        monkeypatch.setattr(CudaSearch, "nearest_in_one_pass", lambda *_: None)


@pytest.mark.usefixtures("products", "packing")
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [
        (70_001, 13, 64),
        (300_001, 16, 64),
        (3001, 40, 9000),
        (50_001, 128, 1100),
        (999, 190, 130),
        (999, 188, 130),
        (20_001, 300, 700),
    ],
)
def test_the_screen_keeps_every_nearest_center(n, d, k):
    rng = np.random.default_rng(0)
    # Twins far apart in the list fold onto other bits, and rows between twins are near-ties.
    centers = rng.normal(size=(k, d)).astype(np.float32)
    centers[k // 2 :] = centers[: k - k // 2][::-1] + rng.normal(0, 1e-3, (k - k // 2, d))
    centers[-1] = centers[0]
    X = centers[rng.integers(k, size=n)] + rng.normal(0, 0.5, (n, d)).astype(np.float32)
    labels = with_centers(centers, "cuda").predict(X)
    assert_array_equal(labels, with_centers(centers, "cpu").predict(X))
    assert_array_equal(labels[:100], reference.labels(X[:100], centers))


@pytest.mark.usefixtures("products")
@pytest.mark.parametrize(("d", "k"), [(13, 64), (40, 200), (190, 130)])
def test_scores_of_either_sign_and_any_size(d, k):
    """Rows near the middle score above 0 for every centre, and far ones well below."""
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(k, d)).astype(np.float32)
    centers[1] *= 1e3
    sizes = np.where(rng.random(9000) < 0.6, 1, 10 ** rng.uniform(-12, 12, 9000))
    X = (rng.normal(size=(9000, d)) * sizes[:, np.newaxis]).astype(np.float32)
    X[:k], X[k : 2 * k] = centers, -centers
    for some in (centers, centers[2:]):
        assert_array_equal(with_centers(some, "cuda").predict(X), reference.labels(X, some))


@pytest.mark.usefixtures("packing")
def test_rare_rechecks_among_many_rows():
    """Only a warp whose earlier rows needed few rechecks takes the short cut of a grid."""
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(300, 40)).astype(np.float32)
    X = centers[rng.integers(300, size=400_000)] + rng.normal(0, 0.5, (400_000, 40)).astype(
        np.float32
    )
    first = rng.integers(300, size=len(X) // 20)
    second = np.minimum(first + rng.integers(1, 80, len(first)), 299)
    X[::20] = (centers[first] + centers[second]) / 2
    assert_array_equal(
        with_centers(centers, "cuda").predict(X), with_centers(centers, "cpu").predict(X)
    )


@pytest.mark.parametrize("k", [1, 7, 64, 65])
@pytest.mark.parametrize("d", [1, 3, 4])
def test_few_features_in_whole_and_broken_blocks(dtype, d, k):
    X = np.rint(4 * blobs(5003, d, k, dtype))  # with many ties
    centers = X[:k] + dtype(0.5)
    assert_array_equal(with_centers(centers, "cuda").predict(X), reference.labels(X, centers))


@pytest.mark.parametrize(("d", "k"), [(1, 1), (3, 5), (4, 16), (7, 33), (14, 63), (16, 64)])
def test_tables_from_centers_in_registers(dtype, d, k):
    import cupy

    X = blobs(70_001, d, k, dtype)
    model = FuzzyCMeansLock(k, device="cuda")
    model.cluster_centers_, model.n_features_in_ = X[:k].copy(), d
    distances = np.sqrt(reference.squared_distances(X, X[:k]))
    assert_allclose(model.transform(X), distances, rtol=1e-5)
    assert_array_equal(
        model.transform(cupy.asfortranarray(cupy.asarray(X))).get(), model.transform(X)
    )
    for m in (2, 1.3):
        expected = fuzzy_reference.measure(X, X[:k], m)
        assert_allclose(model.set_params(m=m).predict_proba(X), expected.memberships, atol=1e-5)
        assert_array_equal(model.predict_proba(X[k:]), model.predict_proba(X)[k:])
        assert k > 1 or (model.predict_proba(X) == 1).all()
        assert_allclose(-model.score(X), expected.objective, rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-25, 1e-9, 1e9, 1e17])
@pytest.mark.parametrize(("d", "k"), [(3, 5), (20, 33), (20, 100)])
def test_memberships_where_inverse_squares_leave_their_range(dtype, d, k, scale):
    """At 1e-9 and 1e9, a warp holds rows on either side of the limit."""
    rng = np.random.default_rng(0)
    X = (scale * rng.normal(size=(3000, d)) * 10 ** rng.uniform(-2, 1, (3000, 1))).astype(dtype)
    model = FuzzyCMeansLock(k, device="cuda")
    model.cluster_centers_, model.n_features_in_ = X[:k].copy(), d
    expected = fuzzy_reference.measure(X, X[:k], 2).memberships
    assert_allclose(model.predict_proba(X), expected, atol=1e-5)


@every_guard
@pytest.mark.parametrize(
    ("n", "d", "k"),
    [(60, 30_001, 3), (20_000, 3, 5000)],
    ids=["one-cluster-exceeds-shared-memory", "clusters-share-buckets"],
)
def test_tables_of_any_size(strategy, lock_type, n, d, k):
    X = blobs(n, d, k, np.float32)
    model = fit_from(X[:k], X, "cuda", max_iter=2, lock_strategy=strategy, lock_type=lock_type)
    assert_same_bits(model, fit_from(X[:k], X, "cpu", max_iter=2))


@every_guard
def test_a_thousand_sweeps_at_worst_contention_lose_no_update(strategy, lock_type):
    """All rows join one cluster, again and again, so its total must be 1,000 times the first."""
    import cupy

    from sklearn_gpulock._algorithms.objectives import HARD
    from sklearn_gpulock._algorithms.set_up import gather_statistics
    from sklearn_gpulock._core.protocols import Fit
    from sklearn_gpulock._cuda.accumulate.sweep import choose_accumulator
    from sklearn_gpulock._cuda.opening import open_rows
    from sklearn_gpulock._cuda.rows.matrix import DenseMatrix
    from sklearn_gpulock._cuda.runtime.progress import new_records

    X = blobs(150_000, 3, 1, np.float32)
    with open_rows(X, None, X.dtype, False, 0) as data:
        fit = Fit(HARD, 2, gather_statistics(data), lock_strategy=strategy, lock_type=lock_type)
        rows, grid = DenseMatrix(cupy.asarray(X)), fit.statistics.grid
        accumulator = choose_accumulator(rows, None, fit, grid, is_batched=False)
        labels, previous = (cupy.asarray(np.full(len(X), label, np.int32)) for label in (0, -1))
        for launch in accumulator.launches(labels, previous, new_records()) * 1000:
            launch()
        totals = accumulator.totals.get()
    assert_array_equal(totals[0], grid.row_digits(X, None).sum(axis=0) * 1000)  # both wrap alike
    assert not totals[1].any()


@pytest.mark.parametrize("layout", ["rows", "columns", "reversed"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("d", "k"), [(1, 2), (3, 1100), (17, 100), (40, 290), (40, 2000), (200, 7), (200, 500)]
)
def test_atomics_on_shared_tables_of_every_width(dtype, d, k, is_weighted, layout):
    import cupy

    X, weights = blobs(9001, d, k, dtype), uneven_weights(9001) if is_weighted else None
    on_gpu = {
        "rows": cupy.asarray(X),
        "columns": cupy.asfortranarray(cupy.asarray(X)),
        "reversed": cupy.asarray(X[::-1, ::-1].copy())[::-1, ::-1],
    }[layout]
    model = fit_from(X[:k], on_gpu, "cuda", weights, max_iter=3, lock_strategy="atomic")
    model.labels_ = model.labels_.get()
    assert_same_bits(model, fit_from(X[:k], X, "cpu", weights, max_iter=3))


@pytest.mark.parametrize("k", [255, 256])
def test_labels_on_both_sides_of_a_byte(k):
    X = blobs(3000, 3, k, np.float32)
    assert_same_bits(fit_from(X[:k], X, "cuda"), fit_from(X[:k], X, "cpu"))


@pytest.mark.parametrize("strategy", ["global_cluster", "atomic", "segmented"])
@pytest.mark.parametrize(("d", "k"), [(3, 7), (40, 70)])
def test_work_split_into_many_launches(monkeypatch, strategy, d, k):
    from sklearn_gpulock._cuda.accumulate import scatter, segments, table
    from sklearn_gpulock._cuda.assign import assigners
    from sklearn_gpulock._cuda.assign.screen import labelling

    monkeypatch.setattr(assigners, "_NARROW_WORK", 1500 * d * k)
    monkeypatch.setattr(labelling, "SCREEN_WORK", 1500 * d * k)
    monkeypatch.setattr(scatter, "_MOST_ROWS", 1111)
    monkeypatch.setattr(segments, "_MOST_ROWS", 1111)
    monkeypatch.setattr(table.TableAccumulator, "_rows_per_launch", lambda *_: 1111)
    X = blobs(5003, d, k, np.float32)
    model = fit_from(X[:k], X, "cuda", max_iter=4, lock_strategy=strategy)
    assert_same_bits(model, fit_from(X[:k], X, "cpu", max_iter=4))
    assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.usefixtures("products")
@pytest.mark.parametrize("m", [2, 1.3])
@pytest.mark.parametrize(
    ("n", "d", "k", "dtype"),
    [
        (1_200_001, 3, 17, np.float32),
        (40_001, 40, 70, np.float32),
        (9001, 200, 170, np.float32),
        (9001, 40, 70, np.float64),
    ],
    ids=["narrow", "fused", "stored", "float64"],
)
def test_fuzzy_totals_merged_over_many_launches(monkeypatch, m, n, d, k, dtype):
    from sklearn_gpulock._cuda.distances import transform
    from sklearn_gpulock._cuda.fuzzy import float64, narrow
    from sklearn_gpulock._cuda.fuzzy.tensor_cores import sums

    monkeypatch.setattr(narrow, "_MOST_STEPS", 30)
    monkeypatch.setattr(sums, "_MOST_TILES", 2)
    monkeypatch.setattr(float64, "rows_per_distance_launch", lambda *_: 2000)
    monkeypatch.setattr(transform, "_MOST_WORK", n // 3 * d * k)
    X, centers = (each.astype(dtype) for each in groups(n, d, k))
    model, expected = (iterate(centers, X, device, m=m) for device in ("cuda", "cpu"))
    assert_centers_near(model, expected.cluster_centers_, X)
    assert model.objective_ == pytest.approx(expected.objective_, rel=1e-5)


@pytest.mark.parametrize("layout", ["rows", "columns", "strided", "long rows"])
def test_large_copies_arrive_whole(layout):
    from sklearn_gpulock._cuda.runtime.transfer import download, to_current_gpu

    shape = (4, 1_200_001) if layout == "long rows" else (500_009, 22)
    X = np.random.default_rng(0).random(shape, np.float32)
    X = X if layout == "rows" else X[::-1, ::2] if layout == "strided" else np.asfortranarray(X)
    on_gpu = to_current_gpu(X)
    assert on_gpu.flags.c_contiguous
    assert_array_equal(on_gpu.get(), X)
    assert_array_equal(download(on_gpu), X)


@pytest.mark.parametrize("stored", [np.float32, np.float64, np.float16, np.uint8])
@pytest.mark.parametrize(("n", "d"), [(1, 1), (9, 3), (5000, 700)])
@pytest.mark.parametrize("is_spherical", [False, True])
def test_rows_are_described_as_on_the_host(stored, n, d, is_spherical):
    from sklearn_gpulock._cuda.opening import open_rows

    rng = np.random.default_rng(0)
    X = (1 + rng.exponential(8, (n, d)) * (rng.random((n, 1)) < 0.7)).astype(stored)
    with open_rows(X, None, row_format(X).working, is_spherical, 0) as data:
        found, expected = data.describe(sample_rows(n)), describe_on_host(data, sample_rows(n))
    assert_array_equal(found.scaling.origin, expected.scaling.origin, strict=True)
    assert found.scaling.scale == expected.scaling.scale
    assert_array_equal(found.spread, expected.spread)
    assert_array_equal(found.summary, expected.summary)


def test_column_order_on_the_gpu():
    import cupy

    X = blobs(100_000, 40, 70, np.float32)
    model = update_once(X[:70], cupy.asfortranarray(cupy.asarray(X)), "cuda")
    assert_array_equal(model.cluster_centers_, update_once(X[:70], X, "cpu").cluster_centers_)
