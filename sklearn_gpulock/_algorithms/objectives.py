"""What k-means and fuzzy c-means minimise. `Objective` documents the methods."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial

import numpy as np

from .._core.arrays import Array, DeviceArray
from .._core.fixed_point import Grid
from .._core.fuzziness import Fuzziness
from .._core.normalization import lengths
from .._core.protocols import Dataset, Fit, Run, Sweep, Sweeps
from .._core.results import Clustering, Status, WeightedMeans
from .._core.scaling import scaling_around
from .._core.sparse_totals import SparseTotals, weight_totals
from .._core.statistics import DataStatistics
from .collapse import coinciding_centers
from .online import log2_of
from .seeding import ROW_TO_ROW

# Fuzzy runs that reach one optimum differ by rounding and by where they stopped. A later one must
# gain more than this fraction, or that noise would decide how the clusters are numbered.
_OBJECTIVE_TIE = 1e-5
_NEARLY_HARD = 1.1


class HardObjective:
    """The inertia. Its sums are totals on the grid, which a run on the CPU may keep sparse."""

    name, score_name, stores_distances = "k-means", "inertia", False
    most_cost = math.inf

    def sweep_from(self, sweeps: Sweeps[Sweep]) -> Callable[..., Sweep]:
        return sweeps.hard

    def warm_up(self, fit: Fit) -> None:
        return None

    def has_empty_cluster(self, sums: Array | SparseTotals) -> bool:
        weights = weight_totals(sums)
        if np.count_nonzero(weights[:, 0]) == len(weights):
            return False
        return not weights.any(axis=1).all()

    def update(
        self, sums: Array | SparseTotals, part: slice, old: Array, statistics: DataStatistics
    ) -> Array:
        means = (
            sums.means(part)
            if isinstance(sums, SparseTotals)
            else statistics.grid.means(sums[part])
        )
        return statistics.centers_from(means, old)

    def cluster_weights(self, sums: Array | SparseTotals, grid: Grid) -> Array:
        return grid.cluster_weights(weight_totals(sums))

    def weighted_means(self, sums: Array, grid: Grid) -> WeightedMeans:
        weights = grid.cluster_weights(sums)
        return WeightedMeans(grid.wide_means(sums, weights > 0), log2_of(weights))

    def mean_lengths(self, sums: Array | SparseTotals, grid: Grid) -> Array:
        if isinstance(sums, SparseTotals):
            return lengths(replace(sums, grid=replace(grid, dtype=np.dtype(np.float64))).means())
        units = 2.0 ** (-grid.digit_bits * np.arange(grid.n_words))[:, np.newaxis] / grid.scales
        joined = np.einsum("iwj,wj->ij", sums, units)
        means = joined[:, :-1] / np.where(joined[:, -1:] > 0, joined[:, -1:], 1)
        return np.linalg.norm(means, axis=1)

    def score(self, data: Dataset, centers: Array, labels: DeviceArray | None = None) -> float:
        return data.search.assess(centers, labels)[1]().inertia

    def evaluate(self, data: Dataset, result: Clustering, run: Run | None) -> Clustering:
        # A shift of 0 may have underflowed, so only settled labels vouch for unmoved centres.
        unmoved = result.progress.status == Status.LABELS_SETTLED and result.progress.shift == 0
        labels, wait = run.assess(unmoved) if run else data.search.assess(result.centers, None)
        return result._replace(labels=labels, quality=wait)

    def improves(self, data: Dataset, result: Clustering, best: Clustering) -> bool:
        """The same partition under other names can differ in inertia by rounding alone."""
        return result.quality().inertia < best.quality().inertia and not data.search.same_partition(
            result.labels, best.labels, len(best.centers)
        )

    def finish(self, data: Dataset, best: Clustering, fit: Fit | None) -> Clustering:
        return best._replace(scaling=fit.statistics.scaling if fit else None)


HARD = HardObjective()


class FuzzyObjective:
    """The sum of `w u^m d^2`. Its sums are `WeightedMeans`, and only the winner gets labels."""

    name, score_name, stores_distances = "fuzzy", "objective", True

    def __init__(self, m: float, noise_distance: float = math.inf) -> None:
        self.fuzziness = Fuzziness(m, noise_distance)
        self.most_cost = self.fuzziness.squared_noise_distance

    def sweep_from(self, sweeps: Sweeps[Sweep]) -> Callable[..., Sweep]:
        return partial(sweeps.fuzzy, fuzziness=self.fuzziness)

    def warm_up(self, fit: Fit) -> Fit:
        """A centre that sits on a row can stay stuck there, so it gets one iteration of k-means.

        Far rows would drag that away, so beside a noise cluster it is a nearly hard fuzzy one.
        """
        if not self.fuzziness.has_noise:
            return fit._replace(objective=HARD, max_iter=1)
        m, noise_distance = self.fuzziness
        nearly_hard = FuzzyObjective(min(m, _NEARLY_HARD), math.sqrt(ROW_TO_ROW) * noise_distance)
        return fit._replace(objective=nearly_hard, max_iter=1)

    def has_empty_cluster(self, sums: WeightedMeans) -> bool:
        return False

    def update(
        self, sums: WeightedMeans, part: slice, old: Array, statistics: DataStatistics
    ) -> Array:
        """A centre stays only if every row of positive weight sits exactly on another."""
        moved = statistics.centers_from(sums.means[part].astype(old.dtype, order="C"), old)
        return np.where(sums.log2_weights[part, np.newaxis] > -np.inf, moved, old)

    def cluster_weights(self, sums: WeightedMeans, grid: Grid) -> Array:
        return np.exp2(sums.log2_weights)

    def weighted_means(self, sums: WeightedMeans, grid: Grid) -> WeightedMeans:
        return sums

    def mean_lengths(self, sums: WeightedMeans, grid: Grid) -> Array:
        return np.linalg.norm(sums.means, axis=1)

    def score(self, data: Dataset, centers: Array, labels: DeviceArray | None = None) -> float:
        return data.distances(centers).fuzzy_quality(self.fuzziness)().objective

    def evaluate(self, data: Dataset, result: Clustering, run: Run | None) -> Clustering:
        wait = data.distances(result.centers).fuzzy_quality(self.fuzziness)
        return result._replace(fuzzy_quality=cache(wait))

    def improves(self, data: Dataset, result: Clustering, best: Clustering) -> bool:
        limit = best.fuzzy_quality().objective * (1 - _OBJECTIVE_TIE)
        return result.fuzzy_quality().objective < limit

    def finish(self, data: Dataset, best: Clustering, fit: Fit | None) -> Clustering:
        if fit:  # fuzzy centres can end far closer together than the rows are
            scaling = scaling_around(best.centers, fit.statistics.scaling)
            best = best._replace(scaling=scaling)
            data.set_scaling(scaling, fit.statistics.max_abs)
        labels, wait = data.search.assess(best.centers, None, self.most_cost)
        if fit:
            data.set_scaling(fit.statistics.scaling, fit.statistics.max_abs)
        best = best._replace(labels=labels, quality=wait)
        return best._replace(coinciding=coinciding_centers(data, best, self.fuzziness.m))
