"""Goes on from an ordinary fit with iterations whose labels keep the bounds."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from ..._core.arrays import Array, DeviceArray
from ..._core.protocols import Dataset, Fit, Start
from ..._core.results import Clustering, Quality
from ..._core.statistics import DataStatistics
from ..driver import Observer, iterate_alone
from ..iteration import HostRunBatch, SweepResult, squared_shift
from ..merging import Neighbours
from ..objectives import HardObjective
from ..online import history_after
from .crowding import spread_centers
from .labelling import Labelling
from .limits import SizeBounds
from .table import CountedRows

_FEW_MOVED_EACH = 0.25


class BoundedObjective(HardObjective):
    """The inertia of labels on the host, which need not name the nearest centres.

    The centre of an empty cluster stays where it is, as a full neighbour may yet send it rows.
    """

    def has_empty_cluster(self, sums: Any) -> bool:
        return False

    def update(self, sums: Any, part: slice, old: Array, statistics: DataStatistics) -> Array:
        if len(used := np.flatnonzero(sums[part, :, -1].any(axis=1))) == len(old):
            return super().update(sums, part, old, statistics)  # which spares a copy of the sums
        new = old.copy()
        new[used] = super().update(sums[part][used], slice(None), old[used], statistics)
        return new

    def score(self, data: Dataset, centers: Array, labels: DeviceArray = None) -> float:
        squared = data.to_host(data.search.own_costs(centers, labels, np.zeros(len(centers))))
        if (span := data.weights.span) is None:
            return float(squared.sum())
        return float(squared[_counted_rows(data)].sum() * span[0])


class _Sweep:
    """Labels the rows roughly while many move, but lets a run come to rest only on exact labels."""

    def __init__(self, data: Dataset, fit: Fit, labelling: Labelling) -> None:
        self._data, self._fit, self._labelling = data, fit, labelling
        self._labels: Array = np.full(data.shape[0], -1, np.int32)
        self._n_left, self._is_exact = fit.max_iter, False

    def __call__(self, of_runs: dict[int, Array]) -> list[SweepResult]:
        (centers,), self._n_left = of_runs.values(), self._n_left - 1
        result = self._sum(centers, self._is_exact)
        if not self._is_exact and self._is_too_rough(result, centers):
            result = self._sum(centers, is_exact=True)
        n_moved = np.count_nonzero(result.labels != self._labels)
        # The errors of rough labels would keep about so many rows moving for ever.
        self._is_exact |= bool(n_moved <= _FEW_MOVED_EACH * len(centers))
        self._labels = cast(Array, result.labels)
        return [result]

    def _is_too_rough(self, result: SweepResult, centers: Array) -> bool:
        fit = self._fit
        new = fit.objective.update(result.sums, slice(None), centers, fit.statistics)
        would_rest = not result.moved or squared_shift(new, centers) <= fit.threshold
        return would_rest or (not self._n_left and self._labelling.is_far_from_bounds())

    def _sum(self, centers: Array, is_exact: bool) -> SweepResult:
        self._labelling.improve(centers, is_exact)
        labels = self._labelling.labels
        moved = not np.array_equal(labels, self._labels)
        return SweepResult(self._data.totals(self._fit, labels), moved, labels)


def bounded(
    data: Dataset,
    fit: Fit,
    result: Clustering,
    bounds: SizeBounds,
    neighbours: Neighbours,
    observers: Sequence[Observer],
) -> Clustering:
    """Return a result within the bounds. All rows that count must weigh the same."""
    centers, labels, counted = result.centers, data.to_host(result.labels), _counted_rows(data)
    no_prices = np.zeros(fit.n_clusters)
    if not bounds.excess(np.bincount(labels[counted], minlength=len(centers)), no_prices).any():
        return result._replace(prices=no_prices)

    bounded_fit = fit._replace(objective=BoundedObjective())
    spread = spread_centers(
        data, bounded_fit, centers, counted, labels[counted], bounds, neighbours
    )
    if spread is not None:
        centers, labels = spread, data.to_host(data.search.nearest(spread))
    rows = CountedRows(data, counted if len(counted) < len(labels) else None)
    labelling = Labelling(rows, labels, len(centers), bounds)
    sweep = _Sweep(data, bounded_fit, labelling)
    run = iterate_alone(HostRunBatch([Start(data, bounded_fit, centers)], sweep), observers)
    labelling.improve(centers := run.centers(), is_exact=True)
    labels = labelling.labels
    quality = Quality(run.fit.objective.score(data, centers, labels), labelling.sizes > 0)
    return result._replace(
        centers=centers,
        progress=run.progress._replace(n_iter=result.progress.n_iter + run.progress.n_iter),
        history=history_after(run),
        labels=labels,
        quality=lambda: quality,
        prices=labelling.prices,
    )


def _counted_rows(data: Dataset) -> Array:
    return data.weights.positive_rows(np.arange(data.weights.n_positive))
