from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from .record import record_all


@pytest.fixture(scope="session")
def recorded():
    """Each test process runs every job anew, so a test that uses this is slow."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(record_all).result()


@pytest.fixture(scope="session")
def launches(recorded):
    """Each different launch of any job, in a fixed order."""
    return list(dict.fromkeys(launch for each in recorded.jobs for launch in each.launches))
