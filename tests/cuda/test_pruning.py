"""Pruning skips rows, and changes no label."""

import math

import numpy as np
import pytest

from tests import reference
from tests.awkward import awkward, every_kind
from tests.estimators.helpers import assert_same_bits, fit_from, uneven_weights

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


@pytest.fixture
def trials(monkeypatch):
    """Prune any fit from its second iteration on. The result collects the assigners that did."""
    from sklearn_gpulock._cuda.assign.pruning import policy

    assigners = []

    def decide(self, n_iter, n_left):
        if n_iter and self.active is None:
            self._next_decision = 0
            self.active = self.trial_at(n_iter, math.inf)
            assigners.append(self.active)
            if self.active:
                self.active.reset()
        return n_left if n_iter else 1

    for name in ("_LEAST_ROW_WORK", "_LEAST_SWEEP_WORK", "_LEAST_WORK_FOR_MOVERS"):
        monkeypatch.setattr(policy, name, 0)
    monkeypatch.setattr(policy.Pruning, "decide", decide)
    return assigners


def assert_as_on_the_cpu(X, k, weights=None, **parameters):
    model, expected = (fit_from(X[:k], X, each, weights, **parameters) for each in ("cuda", "cpu"))
    assert_same_bits(model, expected)
    return model


@every_kind
@pytest.mark.parametrize("k", [70, 1100], ids=["no movers", "movers"])
def test_labels_are_those_of_float64(trials, kind, dtype, k):
    X = awkward(kind, 5001, 40, dtype)
    reference.assert_consistent(assert_as_on_the_cpu(X, k, max_iter=30), X)
    assert trials


@pytest.mark.usefixtures("products")
@pytest.mark.parametrize(("d", "k"), [(17, 64), (100, 300), (190, 1100), (300, 1100), (40, 4200)])
def test_every_shape_of_screen_skips_rows(trials, d, k):
    X = awkward("uneven features", 30_001, d, np.float32)
    assert_as_on_the_cpu(X, k, max_iter=30)
    n_sweeps, n_screened = trials[0].counts()
    assert len(X) <= n_screened < 0.9 * n_sweeps * len(X)


def test_batches_of_rows_with_weights_and_relocations(trials, monkeypatch):
    from sklearn_gpulock._cuda.assign.screen import labelling

    monkeypatch.setattr(labelling, "SCREEN_WORK", 2**27)
    X = awkward("plain", 12_001, 40, np.float32)
    X[:1100:3] = X[0]
    assert_as_on_the_cpu(X, 1100, uneven_weights(len(X)), metric="cosine")
    assert trials


def test_a_fit_goes_on_without_room_for_the_bounds(trials, monkeypatch):
    import cupy

    from sklearn_gpulock._cuda.assign.pruning import policy

    def refuse(*_):
        raise cupy.cuda.memory.OutOfMemoryError(1, 0)

    monkeypatch.setattr(policy, "PrunedAssigner", refuse)
    assert_as_on_the_cpu(awkward("plain", 3000, 40, np.float32), 70)
    assert set(trials) == {None}


@pytest.mark.parametrize("kind", ["ties", "uneven features"])
def test_trials_that_begin_and_end_by_themselves(kind, monkeypatch):
    from sklearn_gpulock._cuda.assign.pruning import policy

    X = awkward(kind, 400_000, 128, np.float32)
    pruned = fit_from(X[:2048], X, "cuda", max_iter=100)
    monkeypatch.setattr(policy.Pruning, "of", lambda *_: None)
    assert_same_bits(pruned, fit_from(X[:2048], X, "cuda", max_iter=100))
