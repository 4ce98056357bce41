"""The planner, with the hardware replaced by functions."""

import pytest

from sklearn_gpulock._core.strategies import STRATEGIES
from sklearn_gpulock._planning import costs
from sklearn_gpulock._planning.footprint import further_run_bytes, resident_bytes, workspace_bytes
from sklearn_gpulock._planning.plan import place
from sklearn_gpulock._planning.problem import Gpu, Machine, NoUsableGpuError, Problem


def kmeans(n_rows, n_features, n_clusters, **fields):
    return Problem(n_rows, n_features, n_clusters, stores_distances=False, max_iter=300, **fields)


def fuzzy(problem):
    return problem._replace(objective="fuzzy", stores_distances=True)


IRIS = kmeans(150, 4, 3, init="k-means++", itemsize=8, stored_itemsize=8)
SMALL = kmeans(100_000, 32, 10, n_init=10)
LARGE = kmeans(1_000_000, 64, 256)
TEXT = kmeans(1_000_000, 100_000, 100, n_nonzero=100_000_000)
FAST, SLOW = Gpu(132, 2e9, 3e12, 227 * 1024), Gpu(1, 1e6, 1e7, 64 * 1024)


def machine(gpu=FAST, free=80 * 2**30, cores=16):
    return Machine(
        cores,
        lambda wanted: 1 if wanted is None else wanted,
        lambda _: gpu,
        lambda _, n: min(n, free),
    )


def no_gpu(wanted):
    raise NoUsableGpuError("No GPU can be used: there is none.")


def never_asked(*_):
    pytest.fail("CUDA was started for a job that stays on the CPU")


@pytest.mark.parametrize(
    ("problem", "device", "strategy"),
    [
        (IRIS, "auto", "auto"),
        (Problem(150, 4, 3, itemsize=8, stored_itemsize=8), "auto", "auto"),
        (IRIS._replace(n_clusters=20), "auto", "auto"),
        (fuzzy(IRIS), "auto", "auto"),
        (LARGE, "cpu", "atomic"),
        (LARGE._replace(home_gpu=0), "cpu", "auto"),
    ],
)
def test_jobs_for_the_cpu_never_look_for_a_gpu(problem, device, strategy):
    plan = place(problem, device, strategy, Machine(16, *[never_asked] * 3)).plan
    assert (plan.device, plan.lock_strategy) == ("cpu", None)


@pytest.mark.parametrize(
    ("problem", "device", "expected"),
    [
        (LARGE, "auto", "cuda:1"),
        (fuzzy(LARGE), "auto", "cuda:1"),
        (TEXT, "auto", "cuda:1"),
        (fuzzy(TEXT), "auto", "cuda:1"),
        (IRIS, "cuda", "cuda:1"),
        (IRIS, "cuda:0", "cuda:0"),
        (IRIS._replace(home_gpu=0), "auto", "cuda:0"),
        (IRIS._replace(home_gpu=2), "cuda", "cuda:2"),
        (IRIS._replace(home_gpu=2), "cuda:13", "cuda:13"),
    ],
)
def test_which_gpu_runs(problem, device, expected):
    placement = place(problem, device, "auto", machine())
    assert placement.plan.device == expected
    assert repr(placement.plan.lock_strategy) in placement.plan.reason
    assert placement.plan.reason.endswith(".")
    assert placement.streaming is None
    seconds = costs.gpu_seconds(problem, FAST)
    assert seconds[placement.plan.lock_strategy] == min(seconds.values()) < max(seconds.values())


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("problem", [IRIS, LARGE, TEXT])
def test_a_named_strategy_runs_on_the_gpu_as_named(problem, strategy):
    plan = place(problem, "auto", strategy, machine()).plan
    assert (plan.device, plan.lock_strategy) == ("cuda:1", strategy)


@pytest.mark.parametrize("strategy", ["auto", *STRATEGIES])
def test_auto_falls_back_to_the_cpu_and_says_why(strategy):
    plan = place(LARGE, "auto", strategy, machine()._replace(find_gpu=no_gpu)).plan
    assert (plan.device, plan.lock_strategy) == ("cpu", None)
    assert "there is none" in plan.reason


@pytest.mark.parametrize("device", ["cuda", "cuda:0"])
def test_a_gpu_that_was_asked_for_is_never_replaced(device):
    with pytest.raises(RuntimeError, match="there is none"):
        place(IRIS, device, "auto", machine()._replace(find_gpu=no_gpu))


def test_the_choice_follows_the_cards_properties():
    problem = kmeans(20_000, 16, 8)
    assert place(problem, "auto", "auto", machine(FAST)).plan.device == "cuda:1"
    assert place(problem, "auto", "auto", machine(SLOW)).plan.device == "cpu"


def test_small_restarts_are_batched_as_far_as_memory_allows():
    placement = place(SMALL, "auto", "auto", machine())
    assert placement.max_batch >= 10
    assert "batched" in placement.plan.reason
    room = resident_bytes(SMALL, 1) + 2 * further_run_bytes(SMALL)
    assert place(SMALL, "auto", "auto", machine(free=room)).max_batch == 3


def test_only_memory_limits_a_batch():
    assert place(kmeans(2000, 32, 10, n_init=10), "cuda", "auto", machine()).max_batch > 100


def test_fuzzy_runs_are_batched_as_freely_but_leave_room_to_store_distances():
    assert place(fuzzy(SMALL), "auto", "auto", machine()).max_batch >= 20
    room = resident_bytes(fuzzy(SMALL), 1) + 2 * further_run_bytes(fuzzy(SMALL))
    assert place(fuzzy(SMALL), "auto", "auto", machine(free=room)).max_batch == 3


@pytest.mark.parametrize("free", [10**6, 10**12])
def test_a_job_borrows_only_what_is_not_free_and_then_empties_no_cache(free):
    lending = machine(free=free)._replace(lends=lambda *sizes: True, release_caches=never_asked)
    placement = place(LARGE, "auto", "auto", lending)
    assert placement.streaming is None
    assert placement.borrows == ("borrowed" in placement.plan.reason) == (free == 10**6)


@pytest.mark.parametrize("problem", [LARGE, fuzzy(LARGE), LARGE._replace(home_gpu=1)])
@pytest.mark.parametrize("share", [0.05, 0.3, 0.99])
def test_what_does_not_fit_is_streamed_within_the_room(problem, share):
    room = int(share * resident_bytes(problem, 1))
    placement = place(problem, "auto", "auto", machine(free=room))
    block_rows, kept_blocks = placement.streaming
    assert "streamed" in placement.plan.reason
    assert (2 + kept_blocks) * block_rows * 256 + workspace_bytes(problem, block_rows) <= room


def test_a_large_gpu_keeps_most_of_what_nearly_fits():
    problem = LARGE._replace(n_rows=100_000_000)
    streaming = place(problem, "auto", "auto", machine(free=20 * 10**9)).streaming
    assert streaming.kept_blocks * streaming.block_rows * 256 > 18 * 10**9


@pytest.mark.parametrize("problem", [LARGE, fuzzy(LARGE), TEXT, fuzzy(TEXT)])
def test_more_rows_and_fewer_cores_never_cost_less(problem):
    more = problem._replace(n_rows=2 * problem.n_rows, n_nonzero=problem.n_nonzero and 2 * 10**8)
    assert (
        0
        < costs.cpu_seconds(problem, 16)
        < costs.cpu_seconds(more, 16)
        < costs.cpu_seconds(more, 1)
    )
    for name, seconds in costs.gpu_seconds(problem, FAST).items():
        assert costs.least_gpu_seconds(problem) <= seconds <= costs.gpu_seconds(more, FAST)[name]


@pytest.mark.parametrize(
    "problem", [LARGE, TEXT, TEXT._replace(n_features=2000), LARGE._replace(n_features=3)]
)
@pytest.mark.parametrize("is_fuzzy", [False, True])
@pytest.mark.parametrize("init", [None, "k-means++", "k-means||"])
@pytest.mark.parametrize("k", [2, 100, 5000])
@pytest.mark.parametrize("scale", [1, 30])
def test_far_beyond_the_timed_shapes_the_gpu_is_still_chosen(problem, is_fuzzy, init, k, scale):
    sizes = {"n_rows": scale * problem.n_rows, "n_nonzero": problem.n_nonzero and scale * 10**8}
    problem = (fuzzy(problem) if is_fuzzy else problem)._replace(n_clusters=k, init=init, **sizes)
    assert place(problem, "auto", "auto", machine()).plan.device == "cuda:1"
