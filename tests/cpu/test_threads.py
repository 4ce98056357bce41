"""Threads obey the user's limits, leave those limits alone and never show in a result."""

import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import joblib
import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from sklearn_gpulock import KMeansLock
from sklearn_gpulock._cpu.runtime import threads
from sklearn_gpulock._cpu.runtime.thread_limits import allowed_threads
from tests.estimators.fuzzy_helpers import groups, iterate
from tests.estimators.helpers import run_python

PARTS = [slice(index, index + 1) for index in range(40)]


def blas_limits():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def count_working_threads():
    def work(_):
        time.sleep(0.001)  # gives every thread a turn
        return threading.get_ident()

    with threads.open_workers() as workers:
        return len(set(workers.map(work, PARTS)))


@pytest.fixture
def use_threads(monkeypatch):
    """Set the thread count, however few cores there are."""

    def use(count):
        monkeypatch.setattr(threads, "allowed_threads", lambda: count)
        monkeypatch.setattr(joblib, "cpu_count", lambda: count)

    return use


@pytest.mark.parametrize("user_api", [None, "blas", "openmp"])
def test_threadpoolctl_limits_are_obeyed(user_api):
    if user_api and all(each["user_api"] != user_api for each in threadpool_info()):
        pytest.skip(f"threadpoolctl controls no {user_api} library here")
    with threadpool_limits(1, user_api=user_api):
        assert count_working_threads() == 1


def test_omp_num_threads_is_obeyed():
    code = """
        from sklearn_gpulock._cpu.runtime.thread_limits import allowed_threads
        print(allowed_threads())
    """
    assert run_python(code, OMP_NUM_THREADS="1") == "1"


@pytest.mark.slow
def test_joblib_worker_limits_are_obeyed():
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        assert joblib.Parallel(2)(joblib.delayed(allowed_threads)() for _ in range(2)) == [1, 1]


def test_all_allowed_threads_work(use_threads):
    use_threads(3)
    meeting = threading.Barrier(3, timeout=60)
    with threads.open_workers() as workers:
        assert sorted(workers.map(lambda _: meeting.wait(), PARTS[:3])) == [0, 1, 2]


@pytest.mark.parametrize("count", [1, 2, 16])
@pytest.mark.parametrize(("n_rows", "row_bytes"), [(1, 8), (3, 2**26), (999, 2**12), (10**6, 100)])
def test_shares_hold_each_row_once(use_threads, count, n_rows, row_bytes):
    use_threads(count)
    with threads.open_workers() as workers:
        parts = workers.share(lambda part: part, n_rows, row_bytes, 100 * row_bytes)
    assert n_rows < 10**6 or len(parts) % count == 0
    assert all(part.stop > part.start for part in parts)
    rows = np.arange(n_rows)
    np.testing.assert_array_equal(np.concatenate([rows[part] for part in parts]), rows)


def test_every_thread_finds_blas_on_one_thread(use_threads):
    use_threads(3)
    meeting = threading.Barrier(3, timeout=60)

    def work(_):
        meeting.wait()
        return max(blas_limits(), default=1)

    with threads.open_workers() as workers:
        for _ in range(3):
            assert workers.map(work, PARTS[:3]) == [1, 1, 1]


@pytest.mark.parametrize(("n_rows", "starts_a_pool"), [(150, False), (200_000, True)])
def test_only_large_data_starts_a_pool(use_threads, n_rows, starts_a_pool):
    use_threads(4)
    X = np.random.default_rng(0).normal(size=(n_rows, 4))
    with mock.patch.object(threading, "Thread", wraps=threading.Thread) as thread:
        KMeansLock(3, max_iter=5, random_state=0, device="cpu").fit_transform(X)
    assert thread.called == starts_a_pool


def test_a_helpers_error_reaches_the_caller_and_spoils_no_later_work(use_threads):
    use_threads(3)
    caller, meeting = threading.get_ident(), threading.Barrier(3, timeout=60)

    def work(_):
        meeting.wait()
        if threading.get_ident() != caller:
            raise MemoryError

    with threads.open_workers() as workers:
        with pytest.raises(MemoryError):
            workers.map(work, PARTS[:3])
        assert sorted(workers.map(lambda _: meeting.wait(), PARTS[:3])) == [0, 1, 2]


def test_work_may_be_shared_from_within_work(use_threads):
    use_threads(3)
    with threads.open_workers() as workers:
        lists = workers.map(lambda _: workers.map(lambda part: part, PARTS), PARTS)
    assert lists == [PARTS] * len(PARTS)


def test_no_helper_outlives_its_job(use_threads):
    use_threads(3)
    before = set(threading.enumerate())
    with threads.open_workers() as workers:
        workers.map(lambda _: None, PARTS)
        assert len(set(threading.enumerate()) - before) == 2
    assert workers.map(lambda part: part, PARTS) == PARTS
    assert set(threading.enumerate()) <= before


def test_overlapping_jobs_leave_the_blas_limit_as_it_was():
    """The job that lowered the limit ends first, while its thread lives on."""
    before, allowed = blas_limits(), allowed_threads()
    first, second = threads.open_workers(), threads.open_workers()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        workers = other.submit(second.__enter__).result()
        assert other.submit(allowed_threads).result() == allowed
        one.submit(first.__exit__, None, None, None).result()
        other.submit(workers.map, lambda _: None, PARTS).result()
        other.submit(second.__exit__, None, None, None).result()
        assert blas_limits() == before


def test_an_interrupt_abandons_the_waiting_chunks(use_threads):
    use_threads(2)
    before, caller, done = blas_limits(), threading.get_ident(), []

    def work(part):
        if threading.get_ident() == caller:
            raise KeyboardInterrupt
        time.sleep(0.1)
        done.append(part)

    with pytest.raises(KeyboardInterrupt), threads.open_workers() as workers:
        workers.map(work, PARTS)
    assert len(done) < len(PARTS) - 1
    assert blas_limits() == before


@pytest.mark.parametrize("method", ["predict", "transform", "partial_fit", "fit"])
def test_an_interrupt_at_any_moment_leaves_the_blas_limit_as_it_was(method):
    """It is raised as each function that handles the limit, or a `with` block, begins or ends."""
    X, files = groups(100, 3, 3)[0], ("contextlib.py", "thread_limits.py", "threads.py")
    call = getattr(KMeansLock(3, max_iter=1, random_state=0, device="cpu").fit(X), method)

    def interrupt(frame, event, _):
        nonlocal countdown
        if event in ("call", "return") and frame.f_code.co_filename.endswith(files):
            countdown -= 1
            if countdown == 0:
                raise KeyboardInterrupt

    with threadpool_limits(2, "blas"):
        libraries = ThreadpoolController().select(user_api="blas")
        before, countdown, tracebacks = libraries.info(), 0, []
        while countdown <= 0:
            countdown = len(tracebacks) + 1
            try:
                sys.setprofile(interrupt)
                call(X)
            except KeyboardInterrupt as error:
                tracebacks.append(error)  # as a notebook does, so no generator is finalised
            finally:
                sys.setprofile(None)
            assert libraries.info() == before
    assert len(tracebacks) > 20
    tracebacks.clear()
    gc.collect()  # or the next test would interrupt those generators as they are finalised


@pytest.mark.parametrize(("n_features", "n_clusters"), [(3, 12), (24, 12), (3, 40)])
def test_same_bits_for_any_thread_count(use_threads, dtype, n_features, n_clusters):
    rng = np.random.default_rng(0)
    X = rng.normal(5, 1, (1_200_000 // (n_features + 20), n_features)).astype(dtype)
    weights = rng.random(len(X))
    results = []
    for count in (1, 2, 5):
        use_threads(count)
        model = KMeansLock(n_clusters, max_iter=4, random_state=0, device="cpu")
        distances = model.fit_transform(X, sample_weight=weights)
        results.append((model.cluster_centers_, model.labels_, model.inertia_, distances))
    np.testing.assert_equal(results[1], results[0])
    np.testing.assert_equal(results[2], results[0])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_features", "m"), [(3, 2), (24, 1.001)])
def test_same_fuzzy_bits_for_any_thread_count(use_threads, container, n_features, m):
    X, centers = groups(20_011, n_features, 40)
    centers[0] = 1e3
    rows, weights = container(X), np.random.default_rng(0).random(len(X))

    def results(count):
        use_threads(count)
        model = iterate(centers, rows, "cpu", weights, max_iter=2, m=m)
        return model.cluster_centers_, model.objective_, model.predict_proba(rows)

    np.testing.assert_equal([results(2), results(5)], [results(1)] * 2)
