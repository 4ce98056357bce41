"""Nearest centres and distances over blocks, which keep no labels between visits."""

import math
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from .._core.arrays import Array, DeviceArray, as_dense
from .._core.fuzziness import Fuzziness
from .._core.normalization import unit_rows
from .._core.protocols import ResidentDataset
from .._core.results import Farthest, FuzzyQuality, Quality
from .._core.row_formats import as_numbers
from .protocols import Blocks, wait_for


class BlockSearch:
    """Implements `CenterSearch`."""

    def __init__(self, blocks: Blocks) -> None:
        self._blocks, self.same_partition = blocks, blocks.same_partition
        self._paired: tuple[Array, Any] = (np.empty(0, np.int64), None)

    def take(self, rows: Array) -> Any:
        reading, taken = self._blocks.reading, self._as_stored(rows)
        taken = as_numbers(taken).astype(reading.dtype, copy=False)
        return unit_rows(taken, reading.dtype) if reading.is_spherical else taken

    def _as_stored(self, rows: Array) -> Any:
        numbers, stored = self._paired
        if np.isin(rows, numbers).all():
            return stored[numbers.searchsorted(rows)]
        return self._blocks.take(rows)

    def pair(self, rows: Array, others: Array) -> tuple[Array, Array]:
        # k-means|| pairs ever fewer of the same rows in dozens of rounds. They are fetched once.
        numbers = np.union1d(rows, others)
        self._paired = (numbers, self._as_stored(numbers))
        measure = methodcaller("own_distances", as_dense(self.take(others)))
        return self._blocks.visit_rows(self._as_stored(rows), measure)

    def nearest(self, centers: Array, within: float = math.inf) -> DeviceArray:
        return self._blocks.tabulate(partial(_search, "nearest", [centers, within]), None, np.int32)

    def nearest_in_one_pass(self, centers: Array) -> None:
        return None

    def several_nearest(
        self, centers: Array, n_nearest: int, prices: Array | None = None
    ) -> tuple[DeviceArray, DeviceArray]:
        task = partial(_labels_beside_distances, [centers, n_nearest, prices])
        table = self._blocks.tabulate(task, 2 * n_nearest, np.float64)
        return table[:, :n_nearest].astype(np.int32), table[:, n_nearest:]

    def own_costs(self, centers: Array, labels: Array, prices: Array) -> Array:
        def on_host(block: ResidentDataset, own: Array) -> Array:
            return block.to_host(block.search.own_costs(centers, own, prices))

        by_block = [labels[part] for part in self._blocks.parts]
        return np.concatenate(list(self._blocks.gather(on_host, by_block)))

    def assess(
        self, centers: Array, known: DeviceArray | None, within: float = math.inf
    ) -> tuple[DeviceArray, Callable[[], Quality]]:
        label, measure = partial(_search, "nearest", [centers, within]), partial(_quality, centers)
        labels, qualities = self._blocks.label(label, measure)
        inertias, is_used = zip(*qualities, strict=True)
        return labels, partial(Quality, sum(inertias), np.any(is_used, axis=0))

    def cluster_errors(self, centers: Array, known: DeviceArray, unit: float) -> Array:
        return self._blocks.fold(partial(_cluster_errors, centers, unit), np.add)

    def farthest(self, centers: Array, known: DeviceArray | None, count: int) -> Farthest:
        found = self._blocks.gather(partial(_search, "farthest", [centers, None, count]))
        numbered = (
            some._replace(rows=some.rows.astype(np.int64) + part.start)
            for some, part in zip(found, self._blocks.parts, strict=True)
        )
        rows, labels, squared = map(np.concatenate, zip(*numbered, strict=True))
        chosen = np.lexsort((rows, -squared))[:count]
        return Farthest(rows[chosen], labels[chosen], squared[chosen])


class BlockDistances:
    """Implements `CenterDistances`."""

    def __init__(self, blocks: Blocks, centers: Array) -> None:
        self._blocks, self._task = blocks, partial(partial, _distances, centers)
        self._columns = (len(centers), blocks.reading.dtype)

    def euclidean(self) -> DeviceArray:
        return self._blocks.tabulate(self._task("euclidean", []), *self._columns)

    def memberships(self, fuzziness: Fuzziness) -> DeviceArray:
        return self._blocks.tabulate(self._task("memberships", [fuzziness]), *self._columns)

    def fuzzy_quality(self, fuzziness: Fuzziness) -> Callable[[], FuzzyQuality]:
        qualities = self._blocks.gather(partial(wait_for, self._task("fuzzy_quality", [fuzziness])))
        return partial(FuzzyQuality, *map(sum, zip(*qualities, strict=True)))

    def entropy(self, fuzziness: Fuzziness) -> float:
        return math.fsum(self._blocks.gather(self._task("entropy", [fuzziness])))

    def silhouette(self) -> float:
        return math.fsum(self._blocks.gather(self._task("silhouette", [])))


def _search(method: str, arguments: list[Any], block: ResidentDataset) -> Any:
    return getattr(block.search, method)(*arguments)


def _labels_beside_distances(arguments: list[Any], block: ResidentDataset) -> Array:
    """One table takes one pass, and float64 holds any label."""
    return np.hstack(list(map(block.to_host, block.search.several_nearest(*arguments))))


def _distances(centers: Array, method: str, arguments: list[Any], block: ResidentDataset) -> Any:
    return getattr(block.distances(centers), method)(*arguments)


def _cluster_errors(centers: Array, unit: float, block: ResidentDataset) -> Array:
    return block.search.cluster_errors(centers, block.search.nearest(centers), unit)


def _quality(centers: Array, block: ResidentDataset, labels: DeviceArray) -> Quality:
    return block.search.assess(centers, labels)[1]()
