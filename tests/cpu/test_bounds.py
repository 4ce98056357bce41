"""Rows are skipped while their label must hold, and never after it has changed."""

from contextlib import contextmanager

import numpy as np
import pytest
from scipy import sparse

from sklearn_gpulock import KMeansLock
from sklearn_gpulock._core.scaling import Sample
from sklearn_gpulock._cpu import open_rows
from sklearn_gpulock._cpu.assign import bounds, labeller, losses, ranker
from sklearn_gpulock._cpu.assign.ranking import MANY_CENTERS
from sklearn_gpulock._cpu.assign.screen import Screen
from sklearn_gpulock._cpu.runtime import threads
from tests import reference
from tests.cpu.test_screen import OUTLIERS, SCALES, near_ties


@pytest.fixture(autouse=True)
def always_skip(monkeypatch):
    """Ranking a whole share again would hide a gap that is too large."""
    monkeypatch.setattr(ranker, "_MOST_PICKED", 1)
    monkeypatch.setattr(labeller.Labeller, "_bounds_pay", lambda *_: True)
    monkeypatch.setattr(losses, "_ROWS_PER_CENTER", 0)
    monkeypatch.setattr(losses, "_PAUSE", 1)
    monkeypatch.setattr(bounds, "_MOST_LEFT", 1)


@pytest.fixture(params=["ranking", "confirming", "movers"])
def any_renewal(request, monkeypatch):
    monkeypatch.setattr(bounds, "_CONFIRMING_SAVES", 10**9 if request.param == "confirming" else 0)
    if request.param == "movers":
        monkeypatch.setattr(ranker, "_FEATURES_TO_KEEP", 0)
        monkeypatch.setattr(ranker, "_CENTERS_TO_KEEP", 0)
        monkeypatch.setattr(ranker, "_MOST_PICKED", 1e-9)
        monkeypatch.setattr(ranker, "_LEAST_SAVING", -1)


@contextmanager
def open_search(X, centers):
    with open_rows(X, None) as data:
        data.set_scaling(Sample(centers).scaling(), data.max_abs()())
        yield data.search


def assert_exact_along(X, path):
    for rows in (X, sparse.csr_array(X)):
        with open_search(rows, path[0]) as search:
            for centers in path:
                np.testing.assert_array_equal(search.nearest(centers), reference.labels(X, centers))


@pytest.mark.parametrize("offset", [0, 3e4])
@pytest.mark.parametrize("n_features", [1, 3, 40])
def test_steps_of_every_size(dtype, n_features, offset):
    rng = np.random.default_rng(0)
    for scale in SCALES[dtype]:
        X, centers = near_ties(n_features, dtype, scale, offset)
        steps = [rng.normal(0, size * scale, centers.shape) for size in np.logspace(-16, 0, 17)]
        assert_exact_along(X, list((centers + np.cumsum(steps, axis=0)).astype(dtype)))


@pytest.mark.parametrize("speeds", [(1, 1), (1, 0), (0, 1), (-1, -3)])
def test_a_border_that_sweeps_along_a_line(dtype, speeds):
    """Here the triangle inequality is an equality, and each step ends in a tie."""
    X = np.arange(-512, 512, dtype=dtype)[:, np.newaxis] / 1024
    step = np.array(speeds, dtype)[:, np.newaxis] / 512
    assert_exact_along(X, [np.array([[-1], [1]], dtype) + count * step for count in range(60)])


def test_a_step_below_a_gaps_rounding_still_wears_it_down():
    X = np.linspace(0, 1e-2, 1000)[:, np.newaxis]
    centers = np.array([[-1.0], [1e3]])
    with open_search(X, centers) as search:
        search.nearest(centers)
        before = search.labeller._bounds._gaps.copy()
        search.nearest(centers + 1e-9)
        assert (search.labeller._bounds._gaps < before).all()


def test_a_centre_that_returns_from_afar(any_renewal, dtype):
    X, centers = near_ties(5, dtype)
    for outlier in OUTLIERS[dtype]:
        for n_near in (0, 1, 8):
            far = centers.copy()
            far[n_near:, 0] = outlier
            assert_exact_along(X, [centers, far, centers, far, far, centers])


def test_the_last_near_centre_leaves(any_renewal):
    """The screen then scores every centre 0, though only that one has changed."""
    X = np.random.default_rng(0).normal(size=(100, 1)).astype(np.float32)
    path = [np.array([[first], [1e18], [2e18]], np.float32) for first in (0, 0.1, 0.2, 1e30, 0)]
    with open_search(X, X) as search:
        for centers in path:
            np.testing.assert_array_equal(search.nearest(centers), reference.labels(X, centers))


@pytest.mark.parametrize("n_centers", [60, MANY_CENTERS + 90])
def test_a_few_centres_or_most_move(monkeypatch, dtype, n_centers):
    """Kept ranks outlast steps that pick out stale rows. Centres land on rows and each other."""
    monkeypatch.setattr(threads, "_SPAN_ROWS", 400)
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (700, 32)).astype(dtype)
    path = [X[:n_centers] + dtype(0.5)]
    for moving, share in [(1, 1), (0.1, 0.5), (1, 1e-4), (0.05, 1), (0.88, 1), (0.02, 1)] * 2:
        shares = share * (rng.random((n_centers, 1)) < moving)
        targets = X[rng.integers(0, len(X), n_centers)]
        path.append((path[-1] + shares * (targets - path[-1])).astype(dtype))
    with open_search(X, path[0]) as search:
        for centers in path:
            np.testing.assert_array_equal(search.nearest(centers), reference.labels(X, centers))


def passes_in_last_step(monkeypatch, X, path):
    """Count scores, with the package's own choices."""
    monkeypatch.undo()
    sizes, scores = [], Screen.scores
    with open_search(X, path[0]) as search:
        for centers in path[:-1]:
            search.nearest(centers)
        monkeypatch.setattr(
            Screen, "scores", lambda s, x: sizes.append(len(s) * len(x)) or scores(s, x)
        )
        np.testing.assert_array_equal(search.nearest(path[-1]), reference.labels(X, path[-1]))
    return sum(sizes) / (len(X) * len(path[-1]))


@pytest.mark.parametrize(("offset", "step", "most"), [(0, 0.2, 0.2), (3e4, 0.01, 1.5)])
def test_few_scores_follow_when_few_centres_move(monkeypatch, offset, step, most):
    """In the second case only float64 gives gaps, and ranking all rows would lose them."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 64)) + rng.choice([-offset, offset], (2000, 1))
    path = [X[:MANY_CENTERS], X[-MANY_CENTERS:], X[-MANY_CENTERS:].copy()]
    path[-1][:3] += rng.normal(0, step, (3, 64))
    assert passes_in_last_step(monkeypatch, X, path) < most


def test_a_fit_is_the_same_without_bounds(monkeypatch, dtype):
    X = np.random.default_rng(0).normal(size=(30_000, 5)).astype(dtype)
    results = []
    for pays in (True, False):
        monkeypatch.setattr(labeller.Labeller, "_bounds_pay", lambda *_, pays=pays: pays)
        model = KMeansLock(40, n_init=2, max_iter=30, random_state=0, device="cpu").fit(X)
        results.append((model.cluster_centers_, model.labels_, model.n_iter_))
    np.testing.assert_equal(*results)


def test_the_number_of_centres_may_change(dtype):
    X = np.random.default_rng(0).normal(size=(2000, 4)).astype(dtype)
    many = X[:MANY_CENTERS]
    assert_exact_along(X, [X[:5], X[:1], X[1:2], many, many + dtype(0.01), X[:5]])


def share_screened_in_last_step(monkeypatch, X, path):
    counts, scores = [], Screen.scores
    with open_search(X, path[0]) as search:
        for centers in path[:-1]:
            search.nearest(centers)
        monkeypatch.setattr(Screen, "scores", lambda s, x: counts.append(len(x)) or scores(s, x))
        np.testing.assert_array_equal(search.nearest(path[-1]), reference.labels(X, path[-1]))
    return sum(counts) / len(X)


def test_settled_rows_are_not_screened_again(monkeypatch):
    X = np.random.default_rng(0).normal(size=(5000, 4))
    assert 0 < share_screened_in_last_step(monkeypatch, X, [X[:20], X[:20] + 1e-3]) < 0.05


def test_a_far_centre_wears_down_no_gap(monkeypatch):
    X = np.random.default_rng(0).normal(size=(5000, 4))
    path = [np.vstack([X[:20], np.full(4, far)]) for far in (100, 50)]
    assert share_screened_in_last_step(monkeypatch, X, path) < 0.1


def test_clusters_too_tight_for_float32_are_skipped(monkeypatch, dtype):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(5000, 4)) + rng.choice([-3e4, 3e4], (5000, 1))).astype(dtype)
    assert share_screened_in_last_step(monkeypatch, X, [X[:20]] * 2 + [X[:20] + dtype(0.002)]) < 0.3


@pytest.mark.parametrize("offset", [0, 3e4])
@pytest.mark.parametrize("n_features", [1, 2, 12])
def test_centres_that_cross_groups_of_every_width(any_renewal, dtype, n_features, offset):
    """Centres come into a row's reach from far outside it, by steps small and large."""
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 6, 600)
    X = rng.normal(size=(600, n_features)) * 10.0 ** -(groups[:, np.newaxis] % 3)
    X = (X + rng.normal(offset, 5, (6, n_features))[groups]).astype(dtype)
    X[-50:] = X[:50]
    path = [X[:16]]
    for _ in range(40):
        shares = rng.choice([0, 1e-3, 0.2, 1], (16, 1), p=[0.5, 0.4, 0.07, 0.03])
        path.append((path[-1] + shares * (rng.permutation(X)[:16] - path[-1])).astype(dtype))
    assert_exact_along(X, path)


def test_the_caller_may_overwrite_labels_and_centres():
    X, centers = near_ties(3, np.float64)
    with open_search(X, centers) as search:
        search.nearest(centers)[:] = 0
        np.testing.assert_array_equal(search.nearest(centers), reference.labels(X, centers))
        centers += 0.1
        np.testing.assert_array_equal(search.nearest(centers), reference.labels(X, centers))


def test_an_interruption_leaves_no_stale_bounds(monkeypatch):
    renew = bounds.Bounds._renew

    def interrupt(*args):
        renew(*args)
        raise KeyboardInterrupt

    X, centers = near_ties(3, np.float64)
    with open_search(X, centers) as search:
        search.nearest(centers)
        with monkeypatch.context() as patch:
            patch.setattr(bounds.Bounds, "_renew", interrupt)
            with pytest.raises(KeyboardInterrupt):
                search.nearest(centers[::-1].copy())
        np.testing.assert_array_equal(search.nearest(centers), reference.labels(X, centers))
