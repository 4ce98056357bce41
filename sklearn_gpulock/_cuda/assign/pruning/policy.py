"""Decides when a run prunes. That changes its time, and no label."""

import cupy

from ...._core.arrays import DeviceArray
from ...runtime.launch import round_up
from ..assigners import Assigner
from ..screen.labelling import ScreenAssigner
from .assigner import PrunedAssigner

# Work is counted in products. Reading a score costs as much as this many, and keeping a row's
# bounds this many.
_SCORE_WORK, _BOUNDS_WORK = 64, 3500
# With less for a row or for a sweep, the further passes and launches cost what pruning saves.
_LEAST_ROW_WORK, _LEAST_SWEEP_WORK = 2**14, 2**34
# Movers are one in so many centres, in whole tiles, and a quarter of them at most.
_CENTERS_PER_MOVER, _TILE, _LEAST_WORK_FOR_MOVERS = 16, 256, 2**18
# Below this share of a full sweep's cost, pruning is seldom judged, as that makes the GPU wait.
_CLEAR_GAIN = 0.8


class Pruning:
    """Tries pruning from time to time, and keeps it for as long as it pays.

    A trial lasts an eighth of the iterations before it, so that those which fail cost little.
    """

    def __init__(self, full: ScreenAssigner, centers: list[DeviceArray]) -> None:
        self._full, self._centers, self._n_rows = full, centers, len(full.source.rows)
        n_clusters, n_features = centers[0].shape
        self._n_movers = 0
        if n_clusters >= 4 * _TILE and n_clusters * n_features >= _LEAST_WORK_FOR_MOVERS:
            self._n_movers = round_up(n_clusters // _CENTERS_PER_MOVER, _TILE)
        # As shares of a full sweep. Gathering and bounding show less beside long products.
        self._fixed_cost = self._n_movers / n_clusters + _BOUNDS_WORK / _row_work(centers[0])
        self._listed_cost = 1.03 if full.shape.is_chunked else 1.25
        # The more the movers cost, the more rows must have settled before pruning can pay.
        self._next_decision = 24 if not self._n_movers else 4 if self._fixed_cost < 1 / 6 else 7
        self._assigner: PrunedAssigner | None = None
        self.active: PrunedAssigner | None = None

    @classmethod
    def of(cls, full: Assigner, centers: list[DeviceArray]) -> "Pruning | None":
        if not isinstance(full, ScreenAssigner) or _row_work(centers[0]) < _LEAST_ROW_WORK:
            return None
        is_long = len(full.source.rows) * _row_work(centers[0]) >= _LEAST_SWEEP_WORK
        return cls(full, centers) if is_long else None

    def decide(self, n_iter: int, n_left: int) -> int:
        """Set `active` for the coming iterations, and return for how many of them at most."""
        if n_iter >= self._next_decision:
            trial = self.trial_at(n_iter, n_left)
            self._next_decision = max(self._next_decision, n_iter + _window(n_iter))
            if trial is not None:
                self.active, self._counted = trial, (1, self._n_rows)  # a sweep to set the bounds
                trial.reset()
            elif self.active is not None:
                self._judge(self.active, n_iter)
        return self._next_decision - n_iter

    def trial_at(self, n_iter: int, n_left: int) -> PrunedAssigner | None:
        """Return what would be tried after so many iterations, if anything."""
        if self.active or n_iter < self._next_decision or n_left <= 2 * _window(n_iter):
            return None
        try:
            if self._assigner is None:
                self._assigner = PrunedAssigner(self._full, self._centers, self._n_movers)
        except cupy.cuda.memory.OutOfMemoryError:
            self._next_decision = 2 * (n_iter + _window(n_iter))
        return self._assigner

    def _judge(self, assigner: PrunedAssigner, n_iter: int) -> None:
        n_sweeps, n_listed = assigner.counts()
        n_offered = self._n_rows * (n_sweeps - self._counted[0])
        share = (n_listed - self._counted[1]) / max(n_offered, 1)
        self._counted = n_sweeps, n_listed
        cost = self._fixed_cost + self._listed_cost * share
        if cost > 1:
            self.active, self._next_decision = None, 3 * n_iter // 2 + 3
        elif cost < _CLEAR_GAIN:
            self._next_decision = 2 * n_iter


def _window(n_iter: int) -> int:
    return max(3, n_iter // 8)


def _row_work(centers: DeviceArray) -> int:
    n_clusters, n_features = centers.shape
    return int(n_clusters * (n_features + _SCORE_WORK))
