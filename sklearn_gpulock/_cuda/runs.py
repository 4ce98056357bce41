"""Runs on the GPU. The host only queues launches and now and then reads the progress."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

from .._core.arrays import Array, DeviceArray
from .._core.protocols import Start, Sweeps
from .._core.results import Farthest, Progress, Quality, Status
from .accumulate.sweep import HardSweep
from .accumulate.table import Accumulator
from .assign.pruning.assigner import PrunedAssigner
from .assign.pruning.policy import Pruning
from .assign.search import CudaSearch
from .fuzzy.sweep import FuzzySweep
from .runtime.batching import merge
from .runtime.launch import Launch
from .runtime.progress import new_records, read_records, set_running
from .runtime.transfer import download, to_current_gpu
from .update.update import CenterBuffers

_MOST_BUFFERS = 2
# A look at the progress drains the queue, and an iteration queued in vain costs its launches.
_MOST_QUEUED_ITERATIONS = 10
# From here on, an iteration takes so much longer than its launches that more can be risked.
_LONG_ITERATION_WORK = 2**29
# Stored values x centres between two looks, which is when Ctrl-C gets through.
QUEUED_WORK = 2**43


class CudaSweep(Protocol):
    """The launches before an update. An `index` names the buffer that holds the centres."""

    buffers: CenterBuffers
    accumulator: Accumulator
    log2_units: Any
    """As in the `Rules` of `update/update.cu`."""
    n_queued: int
    """How many of the coming sweep's launches are queued already."""
    pruning: Pruning | None

    def launches(self, index: int, pruned: PrunedAssigner | None) -> list[Launch]: ...

    def sums(self) -> Any: ...

    def labels(self, index: int) -> DeviceArray | None: ...

    def final_launches(self, index: int) -> tuple[list[Launch], DeviceArray | None]:
        """Prepare to label the rows outside an iteration, and say where those labels will be."""


_SWEEPS = Sweeps[CudaSweep](HardSweep, FuzzySweep)


class CudaRun:
    """Implements `Run`."""

    def __init__(self, start: Start, record: DeviceArray, is_batched: bool) -> None:
        self.data, self.fit, self.progress, self._record = start.data, start.fit, Progress(), record
        search = cast(CudaSearch, start.data.search)
        self.work = len(search.rows) * search.rows.width * self.fit.n_clusters
        self.sweep = self.fit.objective.sweep_from(_SWEEPS)(search, start, record, is_batched)
        self._launches: dict[tuple[int, bool], list[Launch]] = {}
        self._fetched: tuple[Array, Array] | None = None
        self._latest_sweep = 0

    def index(self, ahead: int = 0) -> int:
        return (self.progress.n_iter + ahead) % len(self.sweep.buffers.centers)

    def launches(self, ahead: int = 0) -> list[Launch]:
        """Return those of a coming iteration, of which the last is the update."""
        pruning = self.sweep.pruning
        return self._launches_for(self.index(ahead), pruning.active if pruning else None)

    def prepare_next(self, n_queued: int) -> None:
        """While the GPU makes so many iterations, do what it would wait for after them."""
        sweep, n_iter = self.sweep, self.progress.n_iter + n_queued
        trial = sweep.pruning and sweep.pruning.trial_at(n_iter, self.fit.max_iter - n_iter)
        for ahead in range(n_queued, 0, -1)[:_MOST_BUFFERS]:
            sweep.final_launches(self.index(ahead))
            if trial:
                self._launches_for(self.index(ahead), trial)
        sweep.buffers.prepare_fetch()

    def _launches_for(self, index: int, pruned: PrunedAssigner | None) -> list[Launch]:
        sweep, key = self.sweep, (index, pruned is None)
        if key not in self._launches:
            sums = (sweep.accumulator.totals, sweep.accumulator.grid_argument, sweep.log2_units)
            update = sweep.buffers.update(index, self.fit, *sums, self._record)
            self._launches[key] = [*sweep.launches(index, pruned), update]
        return self._launches[key]

    def read_progress(self, record: tuple[Any, ...]) -> None:
        """Iterations that were queued after the run stopped did nothing, and do not count."""
        shift, code, n_iter, latest_move, _ = record
        self._latest_sweep, self._fetched = n_iter - (code != Status.EMPTY_CLUSTER), None
        self.progress = Progress(Status(code), n_iter, latest_move == self._latest_sweep + 1, shift)

    def centers(self) -> Array:
        return self._fetch()[0]

    def cluster_weights(self) -> Array:
        if self.progress.status == Status.EMPTY_CLUSTER:  # the centres are not needed
            return download(self.sweep.buffers.weights)
        return self._fetch()[1].copy()

    def _fetch(self) -> tuple[Array, Array]:
        self._fetched = self._fetched or self.sweep.buffers.fetch(self.index())
        return self._fetched

    def sums(self) -> Any:
        return self.sweep.sums()

    def labels(self) -> DeviceArray | None:
        return self.sweep.labels(self._latest_sweep % _MOST_BUFFERS)

    def assess(self, labels_hold: bool) -> tuple[DeviceArray, Callable[[], Quality]]:
        index = self.index()
        launches, labels = ([], self.labels()) if labels_hold else self.sweep.final_launches(index)
        assert labels is not None, "only a run of k-means labels its rows"
        for launch in launches:
            launch()
        return self.data.search.assess(self.sweep.buffers.centers[index], labels)

    def farthest(self, count: int) -> Farthest:
        return self.data.search.farthest(
            self.sweep.buffers.centers[self.index()], self.labels(), count
        )

    def totals_of(self, clusters: Array) -> Array:
        return download(self.sweep.accumulator.totals[clusters])

    def resume(self, clusters: Array, totals: Array) -> None:
        """Repeat the update. The running totals, and the weights that they gave, are put back."""
        running, weights = self.sweep.accumulator.totals, self.sweep.buffers.weights
        kept_totals, kept_weights = running[clusters], weights.copy()
        running[clusters] = to_current_gpu(totals)
        set_running(self._record)
        self.launches()[-1]()
        running[clusters], weights[:] = kept_totals, kept_weights
        self.read_progress(*read_records(self._record))


class CudaRunBatch:
    """Implements `RunBatch`. Each stage of all its runs is one launch."""

    def __init__(self, starts: Sequence[Start]) -> None:
        self._records, self._is_batched = new_records(len(starts)), len(starts) > 1
        records = (self._records[place] for place in range(len(starts)))
        self.runs = [CudaRun(*each, self._is_batched) for each in zip(starts, records, strict=True)]
        self._batched: dict[frozenset[int], list[Launch]] = {}

    def sweep(self) -> None:
        self._queue(merge([run.sweep.launches(0, None) for run in self.runs]))

    def advance(self, max_iterations: int) -> None:
        runs = [run for run in self.runs if run.progress.status == Status.RUNNING]
        work = sum(run.work for run in runs)
        is_long = work >= _LONG_ITERATION_WORK or self._is_batched
        most = _MOST_QUEUED_ITERATIONS * (3 if is_long else 1)
        if max_iterations <= 2 * most:  # rather than a look for the last few
            most = max_iterations
        if pruning := runs[0].sweep.pruning:
            n_iter = runs[0].progress.n_iter
            most = min(most, pruning.decide(n_iter, runs[0].fit.max_iter - n_iter))
        iterations: list[list[Launch]] = []
        for ahead in range(n_queued := max(1, min(most, QUEUED_WORK // work, max_iterations))):
            if ahead < _MOST_BUFFERS:  # prepared while the GPU works on the iteration before
                iterations.append(self._launches(runs, ahead))
            self._queue(iterations[ahead % _MOST_BUFFERS])
        if not self._is_batched:
            runs[0].prepare_next(n_queued)
        for run, record in zip(self.runs, read_records(self._records), strict=True):
            if run.progress.status == Status.RUNNING:
                run.read_progress(record)

    def _queue(self, launches: list[Launch]) -> None:
        sweep = self.runs[0].sweep
        first, sweep.n_queued = sweep.n_queued, 0
        for launch in launches[first:]:
            launch()

    def _launches(self, runs: Sequence[CudaRun], ahead: int) -> list[Launch]:
        """Batched launches serve again if they hold all these runs, and few that have stopped."""
        sequences = [run.launches(ahead) for run in runs]
        if len(runs) == 1:
            return sequences[0]
        wanted = frozenset(map(id, sequences))
        for held, launches in self._batched.items():
            if wanted <= held and 2 * len(wanted) > len(held):
                return launches
        return self._batched.setdefault(wanted, merge(sequences))
