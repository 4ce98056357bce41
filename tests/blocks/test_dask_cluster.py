"""A real cluster of two worker processes on the loopback interface."""

import logging
import os
import time
from contextlib import contextmanager
from itertools import count
from unittest import mock

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_gpulock import FuzzyCMeansLock, KMeansLock, fit_many
from sklearn_gpulock._algorithms.iteration import HostRunBatch
from sklearn_gpulock._blocks.dask import scheduling

from .helpers import assert_same_fit, blobs, fitted

pytestmark = pytest.mark.slow

X = blobs(4000, 8, np.float32)
WEIGHTS = np.arange(len(X)) % 5
CHUNKS = ((700, 0, 1300, 1, 999, 1000), 5)


@pytest.fixture(scope="module")
def _cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.CRITICAL,
    ) as cluster:
        yield cluster


@pytest.fixture
def client(_cluster):
    with Client(_cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


@contextmanager
def around_iterations(wrap):
    """Run each iteration of a fit inside `wrap(number)`."""
    advance, numbers = HostRunBatch.advance, count()

    def wrapped(*arguments):
        with wrap(next(numbers)):
            return advance(*arguments)

    with mock.patch.object(HostRunBatch, "advance", wrapped):
        yield


def wait_until(is_so):
    deadline = time.monotonic() + 20
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_workers_give_the_resident_fit(client, device):
    model = KMeansLock(6, init="k-means||", max_iter=5, random_state=0, device=device)
    rows = da.from_array(X, CHUNKS)
    found, expected = fitted(model, rows, da.from_array(WEIGHTS, 900)), fitted(model, X, WEIGHTS)
    assert_same_fit(found, expected)
    assert_allclose(found.transform(rows).compute(), expected.transform(X), rtol=1e-5)
    assert found.score(rows) == pytest.approx(expected.score(X))
    assert ("2 of 2 workers use a GPU" in found.plan_.reason) == (device == "cuda")


def test_traffic_per_iteration_grows_with_neither_rows_nor_blocks(client, device):
    def sent():
        counts = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
        return sum(counts.values())

    def bytes_per_iteration(n_blocks, block_rows):
        traffic = []

        @contextmanager
        def measure(_):
            before = sent()
            yield
            traffic.append(sent() - before)

        rows = da.random.default_rng(0).random((n_blocks * block_rows, 8), chunks=(block_rows, 8))
        with around_iterations(measure):
            fitted(KMeansLock(20, init=rows[:20], max_iter=5, tol=0, device=device), rows)
        return np.median(traffic)

    # One worker's totals go to the other, and their sum to the client. They have two words.
    totals = 20 * 2 * 9 * 8
    assert totals < bytes_per_iteration(4, 500) < 3 * totals
    assert totals < bytes_per_iteration(24, 2000) < 3 * totals


def test_the_scheduler_does_no_more_in_an_iteration_for_more_blocks(client):
    compute, sizes = scheduling._compute, []

    def note_and_compute(calls):
        sizes.append(len(dask.delayed(calls).dask))
        return compute(calls)

    with around_iterations(lambda _: mock.patch.object(scheduling, "_compute", note_and_compute)):
        fitted(KMeansLock(6, init=X[:6], max_iter=2, device="cpu"), da.from_array(X, (250, 8)))
    # For each of four threads a group and a task, then three merges, the function and the list.
    assert 0 < max(sizes) <= 13


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failed_fit_leaves_nothing_on_the_workers(client, device, failure):
    def interrupt(_):
        return mock.patch.object(scheduling, "_compute", press_control_c)

    def press_control_c(calls):
        raise KeyboardInterrupt

    bad = X.copy()
    bad[-1, -1] = np.nan if failure is ValueError else 0
    model = KMeansLock(3, init=X[:3], max_iter=2, device=device)
    with around_iterations(interrupt), pytest.raises(failure) as kept:
        model.fit(da.from_array(bad, CHUNKS))
    wait_until(lambda: not any(client.has_what().values()))
    if device == "cuda":
        wait_until(lambda: not any(client.run(_used_gpu_bytes).values()))
    assert ("contains NaN" in str(kept.value)) == (failure is ValueError)
    assert_same_fit(model.fit(da.from_array(X, CHUNKS)), fitted(model, X))


def _used_gpu_bytes():
    import cupy

    return cupy.get_default_memory_pool().used_bytes()


def test_a_killed_worker_changes_no_bit(client, device):
    """One fit of each kind runs, merged, so that a single death tries both."""

    def fit_both():
        shared = {"init": X[:6], "max_iter": 4, "tol": 0, "device": device}
        models = [KMeansLock(6, **shared), FuzzyCMeansLock(6, **shared)]
        with pytest.warns(match="still moving"):
            return fit_many(models, da.from_array(X, CHUNKS), WEIGHTS)

    address, process = client.run(os.getpid).popitem()
    compute = scheduling._compute

    def kill_then_compute(calls):
        assert client.has_what()[address]
        psutil.Process(process).kill()  # the tasks have been assigned to it by now
        return compute(calls)

    def kill_in_third(number):
        return mock.patch.object(
            scheduling, "_compute", kill_then_compute if number == 2 else compute
        )

    undisturbed = fit_both()
    with around_iterations(kill_in_third):
        disturbed = fit_both()
    assert address not in client.nthreads()
    for found, expected in zip(disturbed, undisturbed, strict=True):
        assert_array_equal(found.cluster_centers_, expected.cluster_centers_)
        assert_array_equal(found.labels_.compute(), expected.labels_.compute())
        assert (found.n_iter_, found.inertia_) == (expected.n_iter_, expected.inertia_)
        assert_same_fit(found, fitted(found, X, WEIGHTS))
