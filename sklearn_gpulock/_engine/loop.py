"""The descent with restarts, written once for both algorithms and every source of rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import NamedTuple, cast

import numpy as np

from .fixed_point import choose_grid
from .protocols import (
    Array,
    Descent,
    DeviceArray,
    Fit,
    FuzzyQuality,
    Progress,
    Quality,
    Run,
    Source,
    Status,
)
from .relocation import relocate_empty_clusters
from .survey import check_values, describe_sample, frame_around, frame_of, is_usable, sample_rows

# Fuzzy runs that reach one optimum differ by rounding and by where they stopped. A later one must
# gain more than this fraction, or that noise would decide how the clusters are numbered.
_OBJECTIVE_TIE = 1e-5
# Enough to tell the size of the rows to within a factor that only speed depends on.
_FEW_ROWS = 16


class Clustering(NamedTuple):
    centers: Array
    labels: DeviceArray
    quality: Quality
    progress: Progress
    fuzzy_quality: FuzzyQuality | None = None


def set_up_fit(
    source: Source, n_clusters: int, max_iter: int, tol: float, m: float | None = None
) -> Fit:
    """Check the values, and derive the screen, the grid and the stopping threshold from them."""
    n_rows = source.shape[0]
    frame, spread = describe_sample(source.take(sample_rows(n_rows, source.weights)))
    summary = source.summarize(np.nan_to_num(frame.origin, posinf=0, neginf=0))
    check_values(summary.largest, n_rows)
    source.prepare(frame, n_clusters)
    grid = choose_grid(source.dtype, n_rows, summary, spread, source.weights)
    return Fit(n_clusters, max_iter, tol * summary.mean_variance(n_rows), grid, frame, m)


def set_up_prediction(source: Source, centers: Array, labels_rows: bool) -> None:
    """Check the values, and fit the screen around the centres."""
    if labels_rows:
        few_rows = source.take(sample_rows(source.shape[0])[:_FEW_ROWS])
        frame = frame_around(centers, frame_of(few_rows))
    else:
        frame = frame_of(centers[sample_rows(len(centers))])
    if not is_usable(source.peak(), *source.shape):
        check_values(source.summarize(frame.origin).largest, source.shape[0])
    source.prepare(frame, len(centers))


def best_of_restarts(
    source: Source, fit: Fit, seed: Callable[[], Array], n_init: int, verbose: bool
) -> Clustering:
    """Descend from `n_init` calls of `seed` and keep the best result."""
    stopped = _restarts(source, fit, seed, n_init, verbose)
    if fit.m is None:
        return _lowest_inertia(source, fit, stopped)
    return _lowest_objective(source, fit, fit.m, stopped)


def hard_update(source: Source, fit: Fit, centers: Array) -> Array:
    """Return the centres after one iteration of k-means."""
    ((run, _),) = _descend(source, replace(fit, max_iter=1, m=None), [centers], verbose=False)
    return run.centers()


def _restarts(
    source: Source, fit: Fit, seed: Callable[[], Array], n_init: int, verbose: bool
) -> Iterator[tuple[Descent, Progress]]:
    at_once = 1 if verbose else source.runs_at_once()
    for done in range(0, n_init, at_once):
        starts = [seed() for _ in range(min(at_once, n_init - done))]
        yield from _descend(source, fit, starts, verbose)


def _descend(
    source: Source, fit: Fit, starts: Sequence[Array], verbose: bool
) -> list[tuple[Descent, Progress]]:
    """Iterate from each set of centres, side by side, until all have stopped."""
    if verbose:
        print("Initialization complete")
    start = source.start if fit.m is None else source.start_fuzzy
    progress = {start(centers, fit): Progress() for centers in starts}
    per_look = 1 if verbose else source.iterations_per_look()
    while running := [run for run in progress if progress[run].status == Status.RUNNING]:
        for run in running:
            for _ in range(min(per_look, fit.max_iter - progress[run].n_iter)):
                run.sweep()
                if verbose:
                    _report_iteration(source, fit, run)
                run.update()
        for run in running:
            progress[run] = run.progress()
            if progress[run].status == Status.EMPTY_CLUSTER:
                progress[run] = relocate_empty_clusters(source, cast(Run, run), fit, progress[run])
            if verbose:
                _report_convergence(progress[run], fit)
    return list(progress.items())


def _lowest_inertia(
    source: Source, fit: Fit, stopped: Iterator[tuple[Descent, Progress]]
) -> Clustering:
    results = starmap(partial(_label, source), stopped)
    best = next(results)
    for result in results:
        # The same partition under other names can differ in inertia by rounding alone.
        if result.quality.inertia < best.quality.inertia and not _same_partition(
            source.to_host(result.labels), source.to_host(best.labels), fit.n_clusters
        ):
            best = result
        del result  # frees the loser's labels before the next run allocates its own
    return best


def _lowest_objective(
    source: Source, fit: Fit, m: float, stopped: Iterator[tuple[Descent, Progress]]
) -> Clustering:
    """Compare the runs without labels, and label the rows for the winner alone."""

    def measure(
        run: Descent, progress: Progress
    ) -> tuple[Callable[[], FuzzyQuality], Array, Progress]:
        centers = run.centers()
        return source.fuzzy_quality(centers, m), centers, progress

    results = starmap(measure, stopped)
    best, centers, progress = next(results)
    for result in results:
        if result[0]().objective < best().objective * (1 - _OBJECTIVE_TIE):
            best, centers, progress = result
    # Fuzzy centres can end far closer together than the rows are.
    source.prepare(frame_around(centers, fit.frame), fit.n_clusters)
    labels = source.nearest(centers)
    return Clustering(centers, labels, source.quality(centers, labels), progress, best())


def _label(source: Source, run: Descent, progress: Progress) -> Clustering:
    centers = run.centers()
    # A shift of 0 may have underflowed, so only settled labels vouch for unmoved centres.
    unmoved = progress.status == Status.LABELS_SETTLED and progress.shift == 0
    labels = cast(Run, run).labels() if unmoved else source.nearest(centers)
    return Clustering(centers, labels, source.quality(centers, labels), progress)


def _same_partition(labels: Array, others: Array, n_clusters: int) -> bool:
    renaming = np.empty(n_clusters, others.dtype)
    renaming[labels] = others
    return np.array_equal(renaming[labels], others)


def _report_iteration(source: Source, fit: Fit, run: Descent) -> None:
    iteration, centers = run.progress().n_iter, run.centers()
    if fit.m is None:
        cost = f"inertia {source.quality(centers, cast(Run, run).labels()).inertia}"
    else:
        cost = f"objective {source.fuzzy_quality(centers, fit.m)().objective}"
    print(f"Iteration {iteration}, {cost}.")


def _report_convergence(progress: Progress, fit: Fit) -> None:
    opening = f"Converged at iteration {progress.n_iter - 1}"
    if progress.status == Status.LABELS_SETTLED:
        print(f"{opening}: strict convergence.")
    elif progress.status == Status.SHIFT_SETTLED:
        print(f"{opening}: center shift {progress.shift} within tolerance {fit.threshold}.")
