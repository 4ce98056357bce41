"""A run of k-means for each of many sets. The launches of one `CudaRun` serve them all."""

from collections.abc import Iterator
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import cupy
import numpy as np

from ..._core.arrays import Array, DeviceArray
from ..._core.protocols import Fit, Start
from ..._core.results import Status
from ..._core.sets import SetProgress
from ..assign.search import CudaSearch
from ..distances import inertia
from ..rows.normalize import label_zero_rows
from ..runs import QUEUED_WORK, CudaRun
from ..runtime.launch import Launch
from ..runtime.progress import PROGRESS, new_records
from ..runtime.set_axis import SetAxis
from ..runtime.transfer import download, to_current_gpu, upload

_MOST_QUEUED_ITERATIONS = 30


class CudaSetRuns:
    """Implements `SetRuns`. A run that has paused may be in the other buffer than the rest."""

    def __init__(
        self,
        axis: SetAxis,
        search: CudaSearch,
        is_zero: DeviceArray,
        fit: Fit,
        centers: DeviceArray,
    ) -> None:
        grid, self._axis, self._search, self._is_zero = fit.statistics.grid, axis, search, is_zero
        grid = replace(grid, scales=axis.adopt(to_current_gpu(grid.scales)))
        fit = fit._replace(statistics=fit.statistics._replace(grid=grid))
        data: Any = SimpleNamespace(search=search)
        with axis.entered():
            self._record = new_records()[0]
            self._run = CudaRun(Start(data, fit, centers[0]), self._record, is_batched=True)
            self._centers = self._run.sweep.buffers.centers
            upload(centers, self._centers[0])
        self._status, self._n_iter = np.zeros((2, axis.n_sets), np.int64)
        self._has_unread_progress = False

    def advance(self) -> SetProgress:
        if self._has_unread_progress:
            self._read_progress()
        running = np.flatnonzero(self._status == Status.RUNNING)
        groups = list(self._by_buffer(running))
        for index, numbers in groups:
            # Blocks of stopped runs end at once, which is cheaper than new descriptors if few.
            is_most = len(groups) == 1 and 2 * len(numbers) > self._axis.n_sets
            left = self._run.fit.max_iter - int(self._n_iter[numbers].min())
            affordable = max(1, QUEUED_WORK // (self._run.work * len(running)))
            iterations: list[list[Launch]] = []
            for ahead in range(n_queued := min(left, affordable, _MOST_QUEUED_ITERATIONS)):
                if ahead < 2:  # prepared while the GPU works on the iteration before
                    launches = self._launches(index + ahead)
                    iterations.append(
                        [each if is_most else each.for_sets(numbers) for each in launches]
                    )
                for launch in iterations[ahead % 2]:
                    launch()
            if n_queued == left:  # or the GPU would wait for these at the end
                with self._axis.entered():
                    self._run.sweep.final_launches((index + left) % 2)
        return self._read_progress()

    def paused(self, numbers: Array) -> tuple[Array, Array, Array]:
        sweep, rows = self._run.sweep, self._search.rows
        labels, squared = (
            np.empty((len(numbers), len(rows)), np.int32),
            np.empty((len(numbers), len(rows))),
        )
        for index, some in self._by_buffer(numbers):
            with self._axis.entered(some):
                on_gpu, places = sweep.labels(index), numbers.searchsorted(some)
                squared[places] = download(
                    inertia.own_distances(rows, self._centers[index], on_gpu)
                )
                labels[places] = download(on_gpu)
        with self._axis.entered(numbers):
            return sweep.sums(), labels, squared

    def resume(self, numbers: Array, totals: Array) -> None:
        """Repeat the update. The running totals are put back."""
        running, places = (
            self._axis.stack(self._run.sweep.accumulator.totals),
            to_current_gpu(numbers),
        )
        kept, running[places] = running[places], to_current_gpu(totals)
        status = PROGRESS.fields["status"][1]  # type: ignore[index]
        self._axis.stack(self._record[status : status + 4])[places] = int(Status.RUNNING)
        for index, some in self._by_buffer(numbers):
            self._launches(index)[-1].for_sets(some)()
        running[places], self._has_unread_progress = kept, True

    def finish(self) -> tuple[DeviceArray, DeviceArray, Array, Array]:
        axis, rows = self._axis, self._search.rows
        (index, _), *others = self._by_buffer(np.arange(axis.n_sets))
        centers = self._centers[index]
        for other, numbers in others:
            places = to_current_gpu(numbers)
            axis.stack(centers)[places] = axis.stack(self._centers[other])[places]
        with axis.entered():
            launches, labels = self._run.sweep.final_launches(index)
            for launch in launches:
                launch()
            if self._is_zero is not None:
                label_zero_rows(self._is_zero, labels)
            quality: Any = inertia.quality(rows, self._search.weights.on_gpu, centers, labels)()
        centers, labels = (cupy.ascontiguousarray(axis.stack(each)) for each in (centers, labels))
        return centers, labels, quality.inertia, quality.is_used

    def _by_buffer(self, numbers: Array) -> Iterator[tuple[int, Array]]:
        for index in range(2):
            if len(some := numbers[self._n_iter[numbers] % 2 == index]):
                yield index, some

    def _launches(self, index: int) -> list[Launch]:
        with self._axis.entered():
            return self._run.launches(ahead=index)  # its own progress stays at the start

    def _read_progress(self) -> SetProgress:
        records = download(self._axis.stack(self._record)).view(PROGRESS).ravel()
        self._status, self._n_iter = records["status"], records["n_iter"].astype(np.int64)
        self._has_unread_progress = False
        return SetProgress(self._status, self._n_iter, records["shift"])
