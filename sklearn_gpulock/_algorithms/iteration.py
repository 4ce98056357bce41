"""The stopping rule, and runs whose centres the host moves: on the CPU and over blocks."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core.arrays import Array, DeviceArray
from .._core.protocols import Fit, Start
from .._core.results import Farthest, Progress, Quality, Status


def squared_shift(centers: Array, old_centers: Array) -> float:
    steps = np.subtract(centers, old_centers, dtype=np.float64)
    return float(np.square(steps, out=steps).sum())


def count_iteration(progress: Progress, shift: float, fit: Fit) -> Progress:
    """Count an iteration that moved the centres by `shift`, and apply the stopping rule."""
    n_iter = progress.n_iter + 1
    if not progress.moved:
        status = Status.LABELS_SETTLED
    elif shift <= fit.threshold:
        status = Status.SHIFT_SETTLED
    else:
        status = Status.OUT_OF_ITERATIONS if n_iter >= fit.max_iter else Status.RUNNING
    return Progress(status, n_iter, progress.moved, shift)


class SweepResult(NamedTuple):
    sums: Any
    moved: bool = True
    labels: Array | None = None


SumOverCenters: TypeAlias = Callable[[Callable[[slice], float], Array], float]
"""Calls a function on parts of some centres and adds up the results, ignoring NumPy's errors."""


class HostRun:
    """Implements `Run`."""

    latest: SweepResult

    def __init__(self, start: Start) -> None:
        (self.data, self.fit, self._centers), self.progress = start, Progress()

    def update(self, sum_over: SumOverCenters) -> None:
        self.progress = self.progress._replace(moved=self.latest.moved)
        if self.fit.objective.has_empty_cluster(self.latest.sums):
            self.progress = self.progress._replace(status=Status.EMPTY_CLUSTER)
            return
        fit, sums, old = self.fit, self.latest.sums, self._centers
        new = np.empty_like(old)

        def move(part: slice) -> float:
            new[part] = fit.objective.update(sums, part, old[part], fit.statistics)
            return squared_shift(new[part], old[part])

        self._centers, self.progress = new, count_iteration(self.progress, sum_over(move, old), fit)

    def centers(self) -> Array:
        return self._centers

    def sums(self) -> Any:
        return self.latest.sums

    def cluster_weights(self) -> Array:
        return self.fit.objective.cluster_weights(self.latest.sums, self.fit.statistics.grid)

    def labels(self) -> Array | None:
        return self.latest.labels

    def assess(self, labels_hold: bool) -> tuple[DeviceArray, Callable[[], Quality]]:
        return self.data.search.assess(self._centers, self.labels() if labels_hold else None)

    def farthest(self, count: int) -> Farthest:
        return self.data.search.farthest(self._centers, self.labels(), count)

    def totals_of(self, clusters: Array) -> Array:
        totals: Array = self.latest.sums[clusters]
        return totals

    def resume(self, clusters: Array, totals: Array) -> None:
        fit, old, whole = self.fit, self._centers, slice(None)
        with np.errstate(all="ignore"):  # the empty clusters' first means are replaced
            new = fit.objective.update(self.latest.sums, whole, old, fit.statistics)
            new[clusters] = fit.objective.update(totals, whole, old[clusters], fit.statistics)
            shift = squared_shift(new, old)
        self._centers, self.progress = new, count_iteration(self.progress, shift, fit)


def _all_at_once(work: Callable[[slice], float], centers: Array) -> float:
    with np.errstate(all="ignore"):
        return work(slice(None))


class HostRunBatch:
    """Implements `RunBatch`. `sweep_all` takes the centres of some runs, keyed by their places."""

    def __init__(
        self,
        starts: Sequence[Start],
        sweep_all: Callable[[dict[int, Array]], list[SweepResult]],
        sum_over: SumOverCenters = _all_at_once,
    ) -> None:
        self.runs = list(map(HostRun, starts))
        self._sweep_all, self._sum_over = sweep_all, sum_over

    def sweep(self) -> None:
        centers = {place: run.centers() for place, run in self._running()}
        for place, result in zip(centers, self._sweep_all(centers), strict=True):
            self.runs[place].latest = result

    def advance(self, max_iterations: int) -> None:
        self.sweep()
        for _, run in self._running():
            run.update(self._sum_over)

    def _running(self) -> list[tuple[int, HostRun]]:
        return [each for each in enumerate(self.runs) if each[1].progress.status == Status.RUNNING]
