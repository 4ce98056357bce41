"""The descent with restarts, written once for both algorithms and every source of rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from .protocols import Array, Descent, Fit, Progress, Run, Source, Status
from .relocation import relocate_empty_clusters
from .winners import Clustering, LowestInertia, LowestObjective


class Job(NamedTuple):
    """What one estimator asks of a source."""

    fit: Fit
    seed: Callable[[], Array]
    n_init: int
    runs_at_once: int = 1
    """The most runs, of this job and of others, that are merged."""
    verbose: bool = False


def run_jobs(source: Source, jobs: Sequence[Job]) -> Iterator[Clustering]:
    """Yield each job's best restart. Seeds are drawn in order, as if the jobs ran one by one."""
    winners = {
        index: LowestInertia(source, fit) if fit.m is None else LowestObjective(source, fit, fit.m)
        for index, (fit, *_) in enumerate(jobs)
    }
    for group in _merged_groups(jobs):
        starts = [(jobs[index].seed(), jobs[index].fit) for index, _ in group]
        stopped = _descend(source, starts, jobs[group[0][0]].verbose)
        for index, restart in group:
            winners[index].offer(*stopped.pop(0))  # frees each run before the next allocates
            if restart == jobs[index].n_init - 1:
                yield winners.pop(index).result()


def hard_update(source: Source, fit: Fit, centers: Array) -> Array:
    """Return the centres after one iteration of k-means."""
    ((run, _),) = _descend(source, [(centers, replace(fit, max_iter=1, m=None))], verbose=False)
    return run.centers()


def _merged_groups(jobs: Sequence[Job]) -> Iterator[list[tuple[int, int]]]:
    """Cut the sequence of all runs, each named by its job and its restart, into groups."""
    group: list[tuple[int, int]] = []
    room = 0
    for index, job in enumerate(jobs):
        most = 1 if job.verbose else job.runs_at_once
        for restart in range(job.n_init):
            if group and len(group) >= min(room, most):
                yield group
                group = []
            room = min(room, most) if group else most
            group.append((index, restart))
    if group:
        yield group


def _descend(
    source: Source, starts: Sequence[tuple[Array, Fit]], verbose: bool
) -> list[tuple[Descent, Progress]]:
    """Iterate from each set of centres, merged, until all have stopped."""
    if verbose:
        print("Initialization complete")
    fits: dict[Descent, Fit] = {
        (source.start if fit.m is None else source.start_fuzzy)(centers, fit): fit
        for centers, fit in starts
    }
    progress = dict.fromkeys(fits, Progress())
    while running := [run for run in fits if progress[run].status == Status.RUNNING]:
        if verbose:
            reached = [_iterate_aloud(source, fits[run], run) for run in running]
        else:
            left = max(fits[run].max_iter - progress[run].n_iter for run in running)
            reached = source.advance(running, left)
        for run, latest in zip(running, reached, strict=True):
            progress[run] = latest
            if latest.status == Status.EMPTY_CLUSTER:
                progress[run] = relocate_empty_clusters(source, cast(Run, run), fits[run], latest)
            if verbose:
                _report_convergence(progress[run], fits[run])
    return list(progress.items())


def _iterate_aloud(source: Source, fit: Fit, run: Descent) -> Progress:
    run.sweep()
    iteration, centers = run.progress().n_iter, run.centers()
    if fit.m is None:
        cost = f"inertia {source.assess(centers, cast(Run, run).labels())[1].inertia}"
    else:
        cost = f"objective {source.fuzzy_quality(centers, fit.m)().objective}"
    print(f"Iteration {iteration}, {cost}.")
    run.update()
    return run.progress()


def _report_convergence(progress: Progress, fit: Fit) -> None:
    opening = f"Converged at iteration {progress.n_iter - 1}"
    if progress.status == Status.LABELS_SETTLED:
        print(f"{opening}: strict convergence.")
    elif progress.status == Status.SHIFT_SETTLED:
        print(f"{opening}: center shift {progress.shift} within tolerance {fit.threshold}.")
