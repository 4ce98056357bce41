"""The short cuts of a batch on the CPU, each against the sets' own fits."""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_gpulock._cpu.sets.seeding import SetSeeding
from sklearn_gpulock._cpu.sets.sweep import SetSweep
from tests.estimators.test_batches import check_fits


def weights_for(X, is_weighted):
    rng = np.random.default_rng(1)
    return rng.uniform(1, 9, X.shape[:2]) * (rng.random(X.shape[:2]) < 0.9) if is_weighted else None


def counting(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("n_clusters", [1, 2, 9, 40])
def test_one_feature_with_ties_and_equal_centres(dtype, n_clusters, is_weighted):
    X = np.random.default_rng(0).integers(-12, 12, (6, 301, 1)).astype(dtype)
    with counting(SetSweep, "sweep") as unsorted:
        check_fits(X, n_clusters, weights_for(X, is_weighted), X[:, :n_clusters], device="cpu")
    assert not unsorted.called


def test_a_row_on_a_border_takes_the_lower_number():
    X = np.tile([0.0, 1, 2], (2, 50))[:, :, np.newaxis]
    init = np.array([[0.0, 2], [2, 0]])[:, :, np.newaxis]
    centers = check_fits(X, 2, init=init, device="cpu")[0]
    assert_array_equal(centers[:, :, 0], [[0.5, 2], [1.5, 0]])


@pytest.mark.parametrize("close", [[1e-20, 2e-20], [-0.5, 0.5]], ids=["at first", "later"])
def test_one_feature_with_centres_that_tie_by_rounding(close):
    X = np.random.default_rng(0).uniform(5, 9, (3, 200, 1))
    X[1, :2, 0] = -1e-14, 1e-14
    with counting(SetSweep, "sweep") as unsorted:
        check_fits(X, 4, init=np.array([[*close, 20.0, 8]]).T, tol=0, device="cpu")
    assert unsorted.called


@pytest.mark.parametrize("n_features", [2, 5])
def test_earlier_labels_are_confirmed_among_ties(dtype, n_features):
    X = np.random.default_rng(0).integers(0, 12, (5, 2100, n_features)).astype(dtype)
    check_fits(X, 64, init=X[:, :64], max_iter=8, device="cpu")


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("gap", "precisions"), [(0, ["float32"]), (1e5, ["float32", "float64"])])
def test_seeding_turns_to_float64_for_groups_far_apart(gap, precisions, is_weighted):
    X = np.random.default_rng(0).normal(size=(4, 333, 3))
    X[:, ::2] += gap
    with counting(SetSeeding, "_prepare") as prepare:
        check_fits(X, 20, weights_for(X, is_weighted), max_iter=1, device="cpu")
    assert [call.args[1].name for call in prepare.call_args_list] == precisions
