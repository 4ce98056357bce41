"""With an empty cache, a fit's kernels are compiled side by side, and it launches what it would."""

import threading
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from .jobs import ESTIMATORS, Job
from .record import start_recorder

JOBS = [
    Job(estimator, shape, {"init": "k-means++"})
    for estimator in ESTIMATORS
    for shape in [(600, 3, 7), (600, 40, 70), (1200, 192, 300)]
]


def fit_twice_from_empty_caches():
    """Return each job's two recordings, and the thread that compiled each file's entry."""
    recorder, results = start_recorder(), []
    from sklearn_gpulock._cuda.runtime import compiler, kernel_cache

    compile_and_write, compiled = kernel_cache.compile_and_write, []

    def note_and_compile(file, entry, architecture):
        compiled.append((file, entry, threading.current_thread().name))
        return compile_and_write(file, entry, architecture)

    kernel_cache.compile_and_write = note_and_compile
    recorder.record(JOBS[0], 0)  # the first look at a GPU launches a kernel
    for job in JOBS:
        compiler._load.cache_clear()
        compiled.clear()
        results.append((recorder.record(job, 0), recorder.record(job, 0), compiled.copy()))
    return results


@pytest.fixture(scope="module")
def results():
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(fit_twice_from_empty_caches).result()


def test_no_kernel_is_compiled_alone_or_twice(results):
    for first, _, compiled in results:
        assert compiled
        assert not [entry for _, entry, thread in compiled if thread == "MainThread"], first.job
        assert len({entry for _, entry, _ in compiled}) == len(compiled)


def test_a_dry_run_leaves_no_trace_in_the_launches(results):
    for first, second, _ in results:
        assert first.launches == second.launches, first.job
