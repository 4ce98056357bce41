"""A run gets the same bits in any batch as it does alone."""

from contextlib import ExitStack

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from sklearn_gpulock import KMeansLock, fit_many
from sklearn_gpulock._algorithms import driver
from sklearn_gpulock._algorithms.objectives import HARD, FuzzyObjective
from sklearn_gpulock._algorithms.set_up import gather_statistics
from sklearn_gpulock._core.protocols import Fit, Start
from sklearn_gpulock._core.results import Clustering
from sklearn_gpulock._core.strategies import STRATEGIES
from sklearn_gpulock._execution import placement
from sklearn_gpulock._planning.plan import Placement, Plan
from tests.estimators.helpers import assert_same_bits, blobs, uneven_weights

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# The arguments of one kernel could describe 32 runs at most.
N_RUNS = 40


def batches_of(work, max_batch):
    """Call `work` whatever the cost model says, and list each batch's centres and progress."""
    place, iterate, batches = placement.place, driver.iterate, []

    def record(*arguments):
        runs = iterate(*arguments)
        batches.append([(run.centers(), run.progress) for run in runs])
        return runs

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(placement, "place", lambda *job: place(*job)._replace(max_batch=max_batch))
        patch.setattr(driver, "iterate", record)
        work()
    return batches


def test_many_restarts_in_one_batch(device, shape, estimator_class):
    d, k = shape
    X = blobs(300, d, k, np.float32)
    merged = estimator_class(k, init="random", n_init=N_RUNS, max_iter=8, random_state=0)
    alone = clone(merged.set_params(device=device))
    together = batches_of(lambda: merged.fit(X), N_RUNS)
    one_by_one = batches_of(lambda: alone.fit(X), 1)

    assert {len(batch) for batch in together} == {N_RUNS}
    # A fuzzy run follows a hard one, so it makes every second batch.
    for stage, batch in enumerate(together):
        np.testing.assert_equal(batch, [run for (run,) in one_by_one[stage :: len(together)]])
    assert len({centers.tobytes() for centers, _ in together[-1]}) == N_RUNS
    assert_same_bits(merged, alone)


def test_many_fits_in_one_batch(device, shape, estimator_class):
    d, k = shape
    X, weights = blobs(300, d, k, np.float32), uneven_weights(300)
    models = [
        estimator_class(1 + 3 * seed % k, max_iter=2 + seed % 7, random_state=seed, device=device)
        for seed in range(N_RUNS)
    ]
    batches = batches_of(lambda: fit_many(models, X, weights), N_RUNS)
    assert {len(batch) for batch in batches} == {N_RUNS}
    for model in models:
        alone = clone(model).fit(X, sample_weight=weights)
        assert_same_bits(model, alone)
        assert model.inertia_ == alone.inertia_


def test_runs_with_their_own_rows_and_clusters(device, dtype, shape, estimator_class):
    """Each strategy has a run on each data set, so launches merge that differ in every size."""
    d, k = shape
    far_and_small = 1e3 + blobs(k + 9, d, k, dtype, seed=1) / 8
    problems = [
        (blobs(700, d, k, dtype), None, k),
        (far_and_small, None, 2),
        (blobs(2100, d, k, dtype, seed=2), uneven_weights(2100), k // 2),
    ]
    objective = HARD if estimator_class is KMeansLock else FuzzyObjective(2.0)
    where = Placement(Plan("cpu" if device == "cpu" else "cuda:0", None, ""))
    starts, expected = [], []
    with ExitStack() as opened:
        for X, weights, fewest in problems:
            data = opened.enter_context(placement.open_dataset(where, X, weights, X.dtype, False))
            statistics = gather_statistics(data)
            for place, strategy in enumerate(STRATEGIES):
                centers, max_iter = X[: fewest + place % 3].copy(), 2 + place
                centers[-1] += 100 * (place % 2)  # an empty cluster pauses only its own run
                fit = Fit(objective, len(centers), statistics, max_iter, lock_strategy=strategy)
                starts.append(Start(data, fit, centers))
                alone = estimator_class(len(centers), init=centers, max_iter=max_iter, tol=0)
                alone.set_params(lock_strategy=strategy, device=device)
                expected.append(alone.fit(X, sample_weight=weights))

        for run, alone in zip(driver.iterate(starts), expected, strict=True):
            assert_array_equal(run.centers(), alone.cluster_centers_, strict=True)
            assert run.progress.n_iter == alone.n_iter_
            result = Clustering(run.centers(), run.progress, run.data.weights.total)
            result = objective.finish(run.data, objective.evaluate(run.data, result, run), run.fit)
            assert_array_equal(run.data.to_host(result.labels), alone.labels_, strict=True)
            assert result.quality().inertia == alone.inertia_
