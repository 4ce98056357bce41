"""What the launchers ask of a card, as far as that shows without compiling."""

import pytest

from sklearn_gpulock import KMeansLock

from .fake_cupy import CARDS
from .jobs import SET_JOBS, STRATEGY_JOBS, fit_several

pytestmark = pytest.mark.slow

# What follows the dtype and the words in `accumulate<...>`, for the strategies of the manual.
_TABLE_KERNELS = {
    "global_cluster": {"ClusterLocks<{lock}>, Scope::Device>"},
    "global_dimension": {"DimensionLocks<{lock}>, Scope::Device>"},
    "shared_cluster": {"ClusterLocks<{lock}>, Scope::Block>"},
    "shared_dimension": {"DimensionLocks<{lock}>, Scope::Block>"},
    "partial_sums": {"Unguarded, Scope::Block>"},
    "atomic": {"Atomics, Scope::Block>", "Atomics, Scope::Device>", "scatter_moves"},
    "segmented": {"sum_segments"},
}


def test_launches_are_within_the_limits_of_their_card(launches):
    assert {launch.card for launch in launches} == set(CARDS)
    for launch in launches:
        limits = zip(launch.grid, (2**31 - 1, 65535, 65535), strict=True)
        assert all(1 <= blocks <= most for blocks, most in limits), launch
        assert launch.threads in range(32, 1025, 32), launch
        assert 0 <= launch.shared_bytes <= launch.card.shared_per_block, launch


def test_no_launch_would_take_a_t4_a_second_if_every_centre_tied(launches):
    """It has 80 float64 lanes at 1.59 GHz, and a term takes five of their instructions."""
    seconds = [5 * each.most_terms / (80 * 1.59e9) for each in launches if each.card.name == "T4"]
    assert 0.25 < max(seconds) < 1


def test_only_hopper_gets_warpgroup_kernels(launches):
    assert {each.card.name for each in launches if each.architecture == "sm_90a"} == {"H100"}


@pytest.mark.parametrize("strategy", _TABLE_KERNELS)
def test_a_named_strategy_launches_its_own_kernel_and_no_other(recorded, strategy):
    seen, expected = set(), set()
    for job, launches, _ in recorded.jobs:
        if job in STRATEGY_JOBS and job.parameters["lock_strategy"] == strategy:
            lock = job.parameters["lock_type"].title() + "Lock"
            own = {kernel.format(lock=lock) for kernel in _TABLE_KERNELS[strategy]}
            launched = {
                each.expression.split(", ", 2)[2]
                if each.function == "accumulate"
                else each.function
                for each in launches
                if each.function in ("accumulate", "scatter_moves", "sum_segments")
            }
            assert launched, job
            assert launched <= own, job
            seen, expected = seen | launched, expected | own
    assert seen == expected != set()


def n_updates(recording):
    return sum(n for each, n in recording.launches.items() if each.function == "update_centers")


def test_an_iteration_allocates_nothing(recorded):
    for few, many in recorded.iteration_pairs:
        assert n_updates(many) - n_updates(few) >= 60
        assert many.n_allocations == few.n_allocations > 0, many.job


def test_more_sets_take_no_more_launches_or_allocations(recorded):
    for few, many in recorded.set_pairs:
        assert {launch.grid[0] for launch in many.launches} == {40}, many.job
        assert many.launches.total() == few.launches.total(), many.job
        assert many.n_allocations == few.n_allocations, many.job


def test_the_runs_of_a_batch_share_each_update(recorded):
    batched = [
        (recording, 3 if recording.job.call is fit_several else recording.job.parameters["n_init"])
        for recording in recorded.jobs
        if recording.job.call is fit_several or recording.job.parameters.get("n_init", 1) > 1
        if recording.job.estimator is KMeansLock and recording.job not in SET_JOBS
    ]
    assert batched
    for recording, n_runs in batched:
        updates = [each for each in recording.launches if each.function == "update_centers"]
        assert {(each.entry.partition("<")[0], each.grid[0]) for each in updates} == {
            ("batch_entry", n_runs)
        }, recording.job
