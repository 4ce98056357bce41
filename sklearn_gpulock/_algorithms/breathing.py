"""Refines a converged fit by adding centres and removing as many (Fritzke, arXiv 2006.15666).

To save passes over the rows, the number of centres in a breath grows with k, only the last run
converges, and a centre is removed by merging two clusters.
"""

import math
from collections.abc import Generator

import numpy as np

from .._core.arrays import Array
from .._core.protocols import Dataset, Fit, Run
from .._core.results import Clustering
from .merging import Neighbours, merged_centers
from .online import history_after
from .searches import Restarts
from .seeding import Seed

_ITERATIONS_IN, _ITERATIONS_OUT = 5, 10
# The depth is kept while each centre that moves gains this share of a cluster's mean error, and
# all of them together this share of the inertia.
_GAIN_PER_CENTER, _LEAST_GAIN = 0.01, 1e-4
# A smaller share may be rounding, which differs between devices.
_INERTIA_TIE = 1e-6
# How far from an old centre a new one starts, as a share of the cluster's radius.
_OFFSET = 0.05


def first_depth(n_clusters: int) -> int:
    """Return the most centres that one breath adds."""
    return min(max(5, n_clusters // 5), n_clusters)


class Breathing:
    """Implements `Search`. It passes on the proposals of some restarts, then refines their best."""

    _best: Clustering

    def __init__(self, restarts: Restarts, neighbours: Neighbours) -> None:
        self.data, self.fit, self.warm_up = restarts.data, restarts.fit, restarts.warm_up
        self.n_ready, self.max_batch = restarts.n_ready, restarts.max_batch
        self._restarts, self._neighbours = restarts, neighbours
        self._n_running, self._is_stopped = 0, False
        self._breaths = self._breathe()
        self._proposal: Array | None = None

    def propose(self) -> Seed:
        self.n_ready, self._n_running = self.n_ready - 1, self._n_running + 1
        return self._restarts.propose() if self._proposal is None else self._proposal

    def offer(self, run: Run) -> None:
        self._n_running -= 1
        if self._proposal is None:
            self._restarts.offer(run)
            if self.n_ready or self._n_running:
                return
        try:
            step = next(self._breaths) if self._proposal is None else self._breaths.send(run)
        except StopIteration:
            step = None
        self.fit = self._restarts.fit
        if step and not self._is_stopped:
            self._proposal, max_iter = step
            self.fit = self.fit._replace(n_clusters=len(self._proposal), max_iter=max_iter)
            self.n_ready = 1

    def stop(self) -> None:
        self.n_ready, self._is_stopped = 0, True

    def result(self) -> Clustering:
        self._breaths.close()
        best = vars(self).pop("_best")  # its labels may be all that holds memory on a GPU
        return self.fit.objective.finish(self.data, best, self.fit)

    def _breathe(self) -> Generator[tuple[Array, int], Run]:
        """Yield the starting centres and the `max_iter` of each run, and take in the run."""
        data, fit, n_clusters = self.data, self.fit, self.fit.n_clusters
        self._best = latest = self._restarts.result()
        depth = min(first_depth(n_clusters), data.weights.n_positive - n_clusters)
        # The user's generator is left alone, so that later fits draw as they would without this.
        random_state, has_improved = np.random.RandomState(0), False
        while depth > 0 and n_clusters > 1 and 0 < latest.quality().inertia < math.inf:
            grown = _with_more_centers(data, fit, latest, depth, random_state)
            shrunk = self._merged((yield grown, min(_ITERATIONS_IN, fit.max_iter)), n_clusters)
            # Going on from a worse result tries other clusters than the last breath did.
            latest = self._evaluated((yield shrunk, min(_ITERATIONS_OUT, fit.max_iter)))
            gain = 1 - latest.quality().inertia / self._best.quality().inertia
            if gain > _INERTIA_TIE:
                self._best, has_improved = latest, True
            if gain <= max(_LEAST_GAIN, _GAIN_PER_CENTER * depth / n_clusters):
                depth = min(depth - 1, (depth + 1) // 2)
        if has_improved:
            latest = self._evaluated((yield self._best.centers, fit.max_iter))
            if latest.quality().inertia <= self._best.quality().inertia * (1 + _INERTIA_TIE / 2):
                self._best = latest

    def _merged(self, run: Run, n_clusters: int) -> Array:
        clusters = (run.centers(), run.cluster_weights())
        return merged_centers(*clusters, n_clusters, self._neighbours, run.fit.statistics)

    def _evaluated(self, run: Run) -> Clustering:
        result = Clustering(run.centers(), run.progress, run.data.weights.total, history_after(run))
        return run.fit.objective.evaluate(run.data, result, run)


def _with_more_centers(
    data: Dataset, fit: Fit, result: Clustering, count: int, random_state: np.random.RandomState
) -> Array:
    """Add a centre close to each of those whose clusters have the largest errors."""
    centers, n_features = result.centers, data.shape[1]
    unit = max(math.ldexp(1, math.frexp(result.quality().inertia)[1] - 50), math.ulp(0))
    errors = data.search.cluster_errors(centers, result.labels, unit) * unit
    worst = np.argsort(-errors, kind="stable")[:count]
    lightest, _ = data.weights.span or (1, 1)
    weights = np.maximum(np.exp2(result.history.log2_weights[worst]), lightest)
    # Uniform numbers within 1 have a variance of a third.
    reach = _OFFSET * np.sqrt(errors[worst] / weights * 3 / n_features)[:, np.newaxis]
    added = centers[worst] + reach * random_state.uniform(-1, 1, (count, n_features))
    added = fit.statistics.centers_from(added.astype(centers.dtype), centers[worst])
    return np.concatenate([centers, added])
