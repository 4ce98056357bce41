"""The planner, with the hardware replaced by a function."""

import pytest

from sklearn_gpulock._engine.plan import NoUsableGpuError, Problem, make_plan
from sklearn_gpulock._engine.strategies import STRATEGIES

TINY, LARGE = Problem(100, 3, 4), Problem(1_000_000, 64, 256)


def some_gpu(wanted):
    return 1 if wanted is None else wanted


def no_gpu(wanted):
    raise NoUsableGpuError("No GPU can be used: there is none.")


def never_asked(wanted):
    pytest.fail("CUDA was started for a job that stays on the CPU")


@pytest.mark.parametrize(
    ("problem", "device", "strategy"),
    [
        (TINY, "auto", "auto"),
        (LARGE, "cpu", "atomic"),
        (LARGE._replace(home_gpu=0), "cpu", "auto"),
        (LARGE._replace(is_sparse=True), "auto", "atomic"),
    ],
)
def test_jobs_for_the_cpu_never_look_for_a_gpu(problem, device, strategy):
    plan = make_plan(problem, device, strategy, never_asked)
    assert (plan.device, plan.lock_strategy) == ("cpu", None)


@pytest.mark.parametrize(
    ("problem", "device", "expected"),
    [
        (LARGE, "auto", "cuda:1"),
        (TINY, "cuda", "cuda:1"),
        (TINY, "cuda:0", "cuda:0"),
        (TINY._replace(home_gpu=0), "auto", "cuda:0"),
        (TINY._replace(home_gpu=2), "cuda", "cuda:2"),
        (TINY._replace(home_gpu=2), "cuda:13", "cuda:13"),
    ],
)
def test_which_gpu_runs(problem, device, expected):
    plan = make_plan(problem, device, "auto", some_gpu)
    assert plan.device == expected
    assert plan.lock_strategy in STRATEGIES
    assert plan.reason.endswith(".")
    assert plan == make_plan(problem, device, "auto", some_gpu)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("problem", [TINY, LARGE])
def test_a_named_strategy_runs_on_the_gpu_as_named(problem, strategy):
    plan = make_plan(problem, "auto", strategy, some_gpu)
    assert (plan.device, plan.lock_strategy) == ("cuda:1", strategy)


@pytest.mark.parametrize("strategy", ["auto", *STRATEGIES])
def test_auto_falls_back_to_the_cpu_and_says_why(strategy):
    plan = make_plan(LARGE, "auto", strategy, no_gpu)
    assert (plan.device, plan.lock_strategy) == ("cpu", None)
    assert "there is none" in plan.reason


@pytest.mark.parametrize("device", ["cuda", "cuda:0"])
def test_a_gpu_that_was_asked_for_is_never_replaced(device):
    with pytest.raises(RuntimeError, match="there is none"):
        make_plan(TINY, device, "auto", no_gpu)
    with pytest.raises(ValueError, match="Sparse input"):
        make_plan(TINY._replace(is_sparse=True), device, "auto", never_asked)
