"""Consecutive blocks of rows as one `Dataset`, however they are visited."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import methodcaller
from typing import Any, cast

import numpy as np

from .._algorithms.set_up import describe_on_host
from .._core.arrays import Array, DeviceArray
from .._core.protocols import Fit, GreedyStart, RunBatch, Start
from .._core.scaling import Scaling
from .._core.statistics import FeatureSummary
from .._core.subsets import Subset, of_rows, portions
from .._core.weights import Weights
from .._cpu import open_rows as open_cpu_rows
from .kmeans_plusplus import Forecast, pick_rows
from .protocols import Blocks, wait_for
from .search import BlockDistances, BlockSearch
from .seeding import BlockSeedingState
from .sweeps import start_runs


class BlockDataset:
    """Implements `Dataset`, which documents the methods."""

    describe = describe_on_host

    def __init__(self, blocks: Blocks) -> None:
        self._blocks, self.search = blocks, BlockSearch(blocks)
        self.shape = (blocks.parts[-1].stop, blocks.n_features)
        self.dtype, self.is_spherical = blocks.reading.dtype, blocks.reading.is_spherical

    @property
    def weights(self) -> Weights:
        return self._blocks.weights

    def take(self, rows: Array) -> Any:
        return self.search.take(rows)

    def summarize(self, origin: Array) -> FeatureSummary:
        summaries = self._blocks.gather(methodcaller("summarize", origin))
        with np.errstate(all="ignore"):  # `check_values` names the cause afterwards
            return reduce(FeatureSummary.merged, summaries)

    def summarize_positive(self, origin: Array) -> FeatureSummary:
        summaries = self._blocks.gather(methodcaller("summarize_positive", origin))
        return reduce(FeatureSummary.merged, summaries)

    def max_abs(self) -> Callable[[], float]:
        maxima = list(self._blocks.gather(partial(wait_for, methodcaller("max_abs"))))
        return lambda: float(np.max(maxima))

    def set_scaling(self, scaling: Scaling, max_abs: float) -> None:
        self._blocks.reading = replace(self._blocks.reading, scaling=(scaling, max_abs))

    def kmeans_plusplus(self, seedings: Sequence[GreedyStart]) -> list[Array]:
        forecast = Forecast(sum(len(each.draws) + 1 for each in seedings))
        return [pick_rows(self, self._blocks, forecast, *each) for each in seedings]

    def seeding(self, max_added: int, cap: float = math.inf) -> BlockSeedingState:
        return BlockSeedingState(self, self._blocks, cap)

    def distances(self, centers: Array) -> BlockDistances:
        return BlockDistances(self._blocks, centers)

    def own_distances(self, centers: Array, rows: Array | None = None) -> tuple[Array, Array]:
        rows, parts = np.arange(self.shape[0]) if rows is None else rows, self._blocks.parts
        by_block = np.split(rows, rows.searchsorted([part.start for part in parts[1:]]))
        questions = {
            index: partial(of_rows, rows=numbers - parts[index].start)
            for index, numbers in enumerate(by_block)
        }
        found = self._blocks.keep(methodcaller("own_distances", centers)).ask(questions)
        labels, squared = map(np.concatenate, zip(*found, strict=True))
        return labels, squared

    def visit_subsets(self, subsets: Sequence[Subset], visit: Callable[[list[Any]], None]) -> None:
        blocks = self._blocks
        block_rows = max(part.stop - part.start for part in blocks.parts)
        for portion in portions(subsets, block_rows):
            rows = np.sort(np.concatenate([each.rows for each in subsets[portion]]))
            among = [each._replace(rows=rows.searchsorted(each.rows)) for each in subsets[portion]]
            task = methodcaller("visit_subsets", among, visit)
            if len(rows) <= block_rows:
                blocks.visit_rows(blocks.take(rows), task)
            else:  # a GPU may not have room for them
                blocks.reading.visit(open_cpu_rows, blocks.take(rows), None, task)

    def totals(self, fit: Fit, labels: Array) -> Array:
        by_block = [labels[part] for part in self._blocks.parts]
        return reduce(
            np.add, self._blocks.gather(lambda block, own: block.totals(fit, own), by_block)
        )

    def to_host(self, array: DeviceArray) -> Array:
        return np.asarray(array)

    def start(self, starts: Sequence[Start]) -> RunBatch:
        return start_runs(starts, [cast(BlockDataset, start.data)._blocks for start in starts])
