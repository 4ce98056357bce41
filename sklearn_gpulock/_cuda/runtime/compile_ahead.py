"""Compiles a job's kernels side by side, once one of them is missing from the cache.

Launchers name a kernel only as they need it. So the job is first gone through in a dry run, where
asking for a kernel only starts its compilation, and a launch does nothing.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field

import joblib

from . import kernel_cache
from .nvrtc import Binary


@dataclass
class _Job:
    dry_run: Callable[[], object]
    pool: ThreadPoolExecutor | None = None
    is_dry: bool = False
    started: dict[tuple[str, str, str], Future[Binary]] = field(default_factory=dict)


_job: ContextVar[_Job | None] = ContextVar("job", default=None)


@contextmanager
def compiling_ahead(dry_run: Callable[[], object]) -> Iterator[None]:
    """`dry_run` is called at the first miss, if any. It must leave the job's own state alone."""
    token = _job.set(job := _Job(dry_run))
    try:
        yield
    finally:
        _job.reset(token)
        if job.pool:
            job.pool.shutdown(wait=False, cancel_futures=True)


def is_dry_run() -> bool:
    return (job := _job.get()) is not None and job.is_dry


def start(file: str, entry: str, architecture: str) -> None:
    job, key = _job.get(), (file, entry, architecture)
    if job and job.pool and key not in job.started:
        job.started[key] = job.pool.submit(_read_or_compile, *key)


def binary(file: str, entry: str, architecture: str) -> Binary:
    job, key = _job.get(), (file, entry, architecture)
    if job is None:
        return _read_or_compile(*key)
    if job.pool is None:
        if cached := kernel_cache.read(*key):
            return cached
        job.pool, job.is_dry = ThreadPoolExecutor(joblib.cpu_count(), "sklearn_gpulock"), True
        start(*key)
        with suppress(Exception):  # memory may not suffice for both, and only time is at stake
            job.dry_run()
        job.is_dry = False
    return job.started[key].result() if key in job.started else _read_or_compile(*key)


def _read_or_compile(*key: str) -> Binary:
    return kernel_cache.read(*key) or kernel_cache.compile_and_write(*key)
