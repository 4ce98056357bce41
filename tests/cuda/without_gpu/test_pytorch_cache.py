"""How a job gets memory from PyTorch's cache, on the stand-ins for both libraries."""

import sys
import threading
from types import SimpleNamespace

import pytest

from sklearn_gpulock._planning.footprint import resident_bytes
from sklearn_gpulock._planning.plan import place
from sklearn_gpulock._planning.problem import Problem

from . import fake_cupy, fake_torch
from .fake_torch import Segment
from .machine import MACHINE

MB, GB = 2**20, 2**30
JOB = Problem(1_000_000, 64, 256, stores_distances=False, max_iter=300)
NEEDED = resident_bytes(JOB, 0)


def function_allocator(allocate, free):
    return SimpleNamespace(malloc=lambda size: free(allocate(size, 0), 0))


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy)
    monkeypatch.setattr(fake_cupy.cuda, "PythonFunctionAllocator", function_allocator, False)
    monkeypatch.setattr(fake_cupy.state, "free_bytes", 256 * MB)
    # Other tests may have left threads.
    before, alive = set(threading.enumerate()), threading.enumerate
    monkeypatch.setattr(threading, "enumerate", lambda: list(set(alive()) - before))


def placed(problem=JOB):
    return place(problem, "cuda", "auto", MACHINE)


def small_segments(n_segments=200, **fields):
    return [Segment(100 * MB, **fields) for _ in range(n_segments)]


def assert_has_room_of_its_own(cuda):
    placement = placed()
    assert (placement.streaming, placement.borrows) == (None, False)
    assert fake_cupy.state.free_bytes > NEEDED
    assert not any(segment.allocated for segment in cuda.segments)


def test_a_job_with_room_leaves_the_cache_alone(monkeypatch):
    cuda = fake_torch.load(monkeypatch, [Segment(GB), *small_segments()])
    assert not placed(JOB._replace(n_rows=5000, n_init=10)).borrows
    assert len(cuda.segments) == 201


@pytest.mark.parametrize("in_tensors", [0, GB])
def test_a_job_borrows_a_block_that_holds_it(monkeypatch, in_tensors):
    cuda = fake_torch.load(monkeypatch, [Segment(2 * GB, in_tensors), *small_segments()])
    assert placed().borrows
    assert len(cuda.segments) == 201
    assert cuda.memory_allocated(0) == in_tensors


@pytest.mark.parametrize(
    ("share_of_rows", "n_segments", "borrows"),
    [(1.2, 20, True), (1.2, 3, False), (0.99, 99, False)],
)
def test_a_job_borrows_blocks_that_hold_its_arrays_in_any_order(
    monkeypatch, share_of_rows, n_segments, borrows
):
    size = int(share_of_rows * JOB.stored_bytes)
    assert size < NEEDED < size * n_segments
    cuda = fake_torch.load(monkeypatch, [Segment(size) for _ in range(n_segments)])
    assert placed().borrows == borrows
    assert (len(cuda.segments) == n_segments) == borrows


@pytest.mark.parametrize(
    "useless",
    [
        [],
        [Segment(8 * GB, in_tensors=8 * GB - 300 * MB)],
        [Segment(8 * GB, pool=(1, 0))],
        [Segment(8 * GB, gpu=1)],
        [Segment(2 * MB)],
    ],
    ids=["none", "in use", "a graph's", "another GPU's", "for small tensors"],
)
@pytest.mark.parametrize("stream", [0, 7])
def test_small_segments_are_given_back_only_as_needed(monkeypatch, useless, stream):
    cached = small_segments(stream=stream)
    cuda = fake_torch.load(monkeypatch, [*useless, *cached])
    assert_has_room_of_its_own(cuda)
    assert len(set(cached) - set(cuda.segments)) * 100 * MB < NEEDED + 356 * MB


def test_a_segment_of_another_stream_is_given_back_and_not_borrowed(monkeypatch):
    cuda = fake_torch.load(monkeypatch, [Segment(2 * GB, stream=7), *small_segments()])
    assert_has_room_of_its_own(cuda)
    assert cuda.memory_reserved(0) == 200 * 100 * MB


@pytest.mark.parametrize("sizes", [[100] * 200, [100, 2000]], ids=["refused", "from the largest"])
def test_a_request_that_pytorch_rounds_up_keeps_no_memory_from_the_job(monkeypatch, sizes):
    cuda = fake_torch.load(monkeypatch, [Segment(size * MB, stream=7) for size in sizes])
    cuda.rounding = MB
    assert_has_room_of_its_own(cuda)


@pytest.mark.parametrize(
    ("name", "is_daemon", "keeps_some"),
    [("training", False, False), ("heartbeat", True, True), ("sklearn_gpulock_0", False, True)],
)
def test_nothing_is_held_beside_a_thread_at_work(monkeypatch, name, is_daemon, keeps_some):
    cuda, done = fake_torch.load(monkeypatch, small_segments()), threading.Event()
    thread = threading.Thread(target=done.wait, name=name, daemon=is_daemon)
    thread.start()
    try:
        assert_has_room_of_its_own(cuda)
    finally:
        done.set()
        thread.join()
    assert bool(cuda.segments) == keeps_some


def test_an_interrupt_leaves_nothing_held(monkeypatch):
    def interrupt():
        assert cuda.memory_allocated(0) > 0
        raise KeyboardInterrupt

    cuda = fake_torch.load(monkeypatch, small_segments())
    cuda.empty_cache = interrupt
    with pytest.raises(KeyboardInterrupt):
        placed()
    assert cuda.memory_allocated(0) == 0


def test_a_job_that_must_stream_gets_the_whole_cache(monkeypatch):
    cuda = fake_torch.load(monkeypatch, small_segments())
    assert placed(JOB._replace(n_rows=10**9)).streaming is not None
    assert not cuda.segments


def test_the_drivers_own_pool_is_emptied(monkeypatch):
    assert_has_room_of_its_own(fake_torch.load(monkeypatch, small_segments(), "cudaMallocAsync"))


def test_a_job_streams_beside_an_allocator_that_was_plugged_into_pytorch(monkeypatch):
    fake_torch.load(monkeypatch, [], "pluggable")
    monkeypatch.setitem(sys.modules, "rmm", SimpleNamespace())
    placement = placed()
    assert placement.streaming is not None
    assert "RMM, unless" in placement.plan.reason
