"""Which obstacles are final, and who is said to hold the memory, on the stand-in for CuPy."""

import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from sklearn_gpulock._cuda import discovery
from sklearn_gpulock._planning.plan import place
from sklearn_gpulock._planning.problem import NoUsableGpuError, Problem

from . import fake_cupy, fake_torch
from .fake_torch import Segment
from .machine import MACHINE

LARGE = Problem(1_000_000, 64, 256, stores_distances=False, max_iter=300)
TOTAL = fake_cupy.Device(0).mem_info[1]


@pytest.fixture(autouse=True)
def stand_in(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy)
    for name in ("torch", "jax", "tensorflow", "rmm"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setattr(fake_cupy.state, "free_bytes", 2**26)
    monkeypatch.setattr(discovery, "_count_gpus", lambda process: (1, None))
    monkeypatch.setattr(discovery, "_verdicts", {})
    monkeypatch.setattr(discovery, "_warned_of", set())


def with_status(status):
    error = RuntimeError(f"status {status}")
    error.status = status
    return error


def placed(problem=LARGE):
    return place(problem, "auto", "auto", MACHINE)


@pytest.mark.parametrize("error", [MemoryError(), with_status(2), with_status(46)])
def test_a_full_or_busy_gpu_warns_once_and_is_tried_again(monkeypatch, error):
    monkeypatch.setattr(discovery, "_run_a_kernel", kernel := Mock(side_effect=error))
    with pytest.warns(RuntimeWarning, match="full or busy"), pytest.raises(NoUsableGpuError):
        discovery.find_gpu(None)
    with pytest.raises(NoUsableGpuError, match=r"full or busy.*nvidia-smi"):
        discovery.find_gpu(None)
    kernel.side_effect = None
    assert discovery.find_gpu(None) == 0


def test_a_gpu_that_pytorchs_cache_fills_is_usable_at_once(monkeypatch):
    cuda = fake_torch.load(monkeypatch, [Segment(TOTAL - 2**26)])
    monkeypatch.setattr(discovery, "_run_a_kernel", Mock(side_effect=[MemoryError(), None]))
    assert discovery.find_gpu(None) == 0
    assert not cuda.segments


def test_a_lasting_obstacle_is_met_once(monkeypatch):
    monkeypatch.setattr(discovery, "_run_a_kernel", kernel := Mock(side_effect=with_status(209)))
    with pytest.warns(RuntimeWarning, match="CuPy 14.0.0"), pytest.raises(NoUsableGpuError):
        discovery.find_gpu(None)
    with pytest.raises(NoUsableGpuError, match="cannot run a kernel"):
        discovery.find_gpu(None)
    kernel.assert_called_once()


def test_an_nvrtc_that_is_too_old_is_named(monkeypatch):
    monkeypatch.setattr(fake_cupy.cuda.nvrtc, "getVersion", lambda: (11, 8))
    with pytest.warns(RuntimeWarning), pytest.raises(NoUsableGpuError, match=r"11\.8.*install"):
        discovery.find_gpu(None)


def test_the_reason_for_streaming_names_the_holder_and_the_cure(monkeypatch):
    assert "held by the programs that nvidia-smi lists" in placed().plan.reason
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace())
    assert "JAX, unless XLA_PYTHON_CLIENT_PREALLOCATE=false" in placed().plan.reason
    fake_torch.load(monkeypatch, [Segment(TOTAL - 2**26, in_tensors=TOTAL - 2**26)])
    assert "68,652 MB are held by PyTorch's tensors, which del" in placed().plan.reason


@pytest.mark.parametrize(("pooled", "is_streamed"), [(2**27, True), (2**29, False)])
def test_the_pool_of_another_allocator_counts_as_free(monkeypatch, pooled, is_streamed):
    def allocate(size):
        if size > pooled:
            raise MemoryError

    monkeypatch.setattr(fake_cupy.cuda, "get_allocator", lambda: allocate)
    assert (placed(LARGE._replace(n_rows=500_000)).streaming is not None) == is_streamed
