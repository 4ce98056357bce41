"""Labels within the bounds for one set of centres after another: Newton's method, then flows.

A `Transport` takes over once their stalls have cost as much time as it would take for a whole fit.
"""

import math

import numpy as np

from ..._core.arrays import Array
from .limits import SizeBounds
from .newton import Newton
from .rounds import FIRST_WIDTH, NEAR_SHARE, Rounds, n_rough
from .table import CountedRows, Ranking
from .transport.solver import Transport, transport_ns

# The sizes of smaller clusters do not respond smoothly to prices.
_LEAST_MEAN_SIZE = 32
# Newton's method often stalls if it starts with more than this share of the rows out of place.
_FAR_SHARE, _MOST_TRIES = 0.1, 16


class Labelling:
    def __init__(
        self, rows: CountedRows, labels: Array, n_clusters: int, bounds: SizeBounds
    ) -> None:
        self._rows, self._bounds, self._newton = rows, bounds, Newton(n_clusters, bounds)
        labels = rows.pick(labels)
        most_stalled_ns = transport_ns(len(labels), rows.data.shape[1], n_clusters)
        self._rounds = Rounds(labels, np.zeros(n_clusters), bounds, most_stalled_ns)
        self._transport: Transport | None = None
        self._is_smooth = len(self._rounds.labels) >= _LEAST_MEAN_SIZE * n_clusters
        self._latest: Ranking | None = None
        self._n_pauses = self._n_failures = 0

    @property
    def labels(self) -> Array:
        return self._rows.spread(self._rounds.labels.copy())

    @property
    def prices(self) -> Array:
        return self._rounds.prices

    @property
    def sizes(self) -> Array:
        return self._rounds.sizes

    def is_far_from_bounds(self) -> bool:
        """Say whether some cluster has a tenth more or fewer rows than it may."""
        return bool((10 * np.abs(self._bounds.excess(self.sizes, self.prices)) > self.sizes).any())

    def improve(self, centers: Array, is_exact: bool) -> None:
        """Unless it is exact, the result is only good enough to move the centres by."""
        if self._transport is None:
            if self._latest is None:
                self._rounds.foresee_ties(centers)
            if not self._rounds.has_given_up:
                self._latest = self._first_ranking(centers.copy())
                if not (self._is_smooth and self._try_newton(self._latest, is_exact)):
                    self._latest = self._rounds.run(self._latest, is_exact)
            if not self._rounds.has_given_up:
                return
            self._latest = None
            self._transport = Transport(self._rows, self._rounds.labels, self.prices, self._bounds)
        self._rounds = Rounds(*self._transport.solve(centers, is_exact), self._bounds, math.inf)
        if is_exact:  # the device's costs have the last word
            width = min(FIRST_WIDTH, len(centers))
            self._rounds.run(Ranking(self._rows, centers, self.prices, width), is_exact)

    def _first_ranking(self, centers: Array) -> Ranking:
        """Carry the prices over to new centres, by way of centres in between if they moved far."""
        rounds, latest, self._latest = self._rounds, self._latest, None
        width = min(max(rounds.width // 2, FIRST_WIDTH), len(centers))
        if not self._is_smooth or latest is None or np.array_equal(centers, latest.centers):
            return Ranking(self._rows, centers, rounds.prices, width)
        n_near, share = NEAR_SHARE * len(rounds.labels), 1.0
        for n_tries_left in reversed(range(_MOST_TRIES)):
            is_last = not n_tries_left or latest.n_to_move(self._bounds) > n_near
            between = centers
            if share < 1 and not is_last:
                between = latest.centers + share * (centers - latest.centers)
            prices = self._newton.prices_for(between, latest, rounds.prices)
            ranking = Ranking(self._rows, between, prices, width)
            if not is_last and ranking.n_to_move(self._bounds) > _FAR_SHARE * len(rounds.labels):
                share /= 2
            elif between is centers:
                break
            else:
                latest, share = self._newton.improve(ranking, n_near / 3), 2 * share
                rounds.prices = latest.prices
        rounds.prices = prices
        return ranking

    def _try_newton(self, start: Ranking, is_exact: bool) -> bool:
        """Take its labels if they come near the bounds, and say whether they are good enough."""
        labels, n_before = self._rounds.labels, start.n_to_move(self._bounds)
        n_changing = max(int(np.count_nonzero(start.cheapest != labels)), n_before)
        n_allowed = 0 if is_exact else n_rough(len(labels), n_changing)
        n_wanted = max(n_allowed, len(start.centers) / 2)  # single rows are left to the flow
        if self._n_pauses:
            self._n_pauses -= 1
            return False
        best = self._newton.improve(start, n_wanted)
        n_left = best.n_to_move(self._bounds)
        is_near = n_left <= max(n_wanted, NEAR_SHARE * len(labels))
        has_failed = not is_near or n_left > max(n_wanted, n_before / 2)
        self._n_failures = self._n_failures + 1 if has_failed else 0
        self._n_pauses = 2**self._n_failures - 1
        is_enough = not is_exact and n_left <= 2 * n_allowed
        if is_enough or (is_near and best is not start):
            self._latest = best
            self._rounds.restart_from(best)
        return is_enough
