"""Finds the labels of least inertia within the bounds, and prices that bear them out.

A round lists each row's few cheapest centres, and runs a `Flow` on the options that are within a
reach of the cheapest. No price outruns that reach, so an option that was not listed can end up
cheaper by that much at most. The reach grows while it is in the way. Each time that the sizes have
been mended the tolerance shrinks, as in cost scaling, until every row has its cheapest centre.
"""

import math
from collections import Counter
from itertools import count

import numpy as np

from ..._core.arrays import Array
from .flow import Flow
from .limits import SizeBounds, rows_to_move
from .table import CostTable, Ranking
from .ties import prices_without_ties

NEAR_SHARE = 0.03
"""If no more than this share of the rows must move, those nearest to the borders are enough."""
FIRST_WIDTH = 4
"""How many centres a row lists, unless rounds stall. Then it doubles."""
# Stalled rounds before it does: up to so many costs in the table, and beyond.
_SMALL_TABLE, _ROUNDS_IF_SMALL, _ROUNDS_IF_LARGE = 2**22, 3, 8
# The first reach takes in so many rows for each that must move, and at least so many a cluster.
_BORDER_ROWS, _LEAST_BORDER_ROWS = 3, 8
# After so many phases, each one raises the tolerance. Without any, a flow is given more.
_PATIENCE, _PATIENCE_IF_EXACT = 5, 8
# While the centres still move, a labelling takes so many rounds at most, and may leave out of
# place this share of all rows, or of those that the centres' move displaced if that is less.
_ROUGH_ROUNDS, _SHARE_OF_ROWS, _SHARE_OF_DISPLACED = 8, 0.005, 0.25
# It takes another round if the last began with regrets above this share of the inertia.
_SHARE_OF_INERTIA = 0.1
_ROUNDING = 2.0**-47
# The host's usual times for a listed cost, a phase, and an option in it. A clock would not repeat.
_LISTING_NS, _PHASE_NS, _OPTION_NS = 60, 7e5, 100
# And in a whole fit, for each row and each of some centres that coincide.
_TIE_NS = 4000


def n_rough(n_rows: int, n_displaced: int) -> float:
    """Return how many rows a rough labelling may leave out of place."""
    return min(_SHARE_OF_ROWS * n_rows, _SHARE_OF_DISPLACED * n_displaced)


class Rounds:
    """Holds the labels and prices, which go on from one set of centres to the next."""

    def __init__(
        self, labels: Array, prices: Array, bounds: SizeBounds, most_stalled_ns: float
    ) -> None:
        self.labels, self.sizes = labels.copy(), np.bincount(labels, minlength=len(prices))
        self.prices, self.width, self._bounds = prices, FIRST_WIDTH, bounds
        self._reach, self._is_hemmed_in, self._n_rounds = 0.0, False, 0
        self._ns_left = most_stalled_ns

    @property
    def has_given_up(self) -> bool:
        """Whether runs that stalled have used up their time, so that `run` stopped short."""
        return self._ns_left < 0

    def foresee_ties(self, centers: Array) -> None:
        """Give up at once if so many centres coincide that listing them would take too long."""
        n_tied = max(Counter(center.tobytes() for center in centers).values())
        if n_tied > FIRST_WIDTH and _TIE_NS * n_tied * len(self.labels) > self._ns_left:
            self._ns_left = -1

    def restart_from(self, ranking: Ranking) -> None:
        self.labels, self.sizes = ranking.cheapest.copy(), ranking.sizes
        self.prices, self.width = ranking.prices, ranking.width
        self._reach, self._is_hemmed_in = 0.0, False

    def run(self, ranking: Ranking, is_exact: bool) -> Ranking:
        """Start from a ranking under the present prices, and return the last that was made."""
        n_rows, n_clusters, self.width = len(self.labels), len(self.prices), ranking.width
        self._most_tolerance, self._patience = math.inf, _PATIENCE
        n_stalled, n_before, self._ns_in_run = 0, n_rows, 0.0
        for number in count() if is_exact else range(_ROUGH_ROUNDS):
            if number:
                ranking = Ranking(ranking.rows, ranking.centers, self.prices, self.width)
            table = CostTable(ranking, self.labels)
            # It grows, slowly, so that no play of rounding errors can go on for ever.
            rounding = _ROUNDING * 2.0 ** (number // 32)
            wrong = np.flatnonzero(table.regrets > rounding * (table.own + table.scale))
            if not len(wrong) and not self._excess(self.sizes).any():
                if is_exact:
                    tie = 2**8 * rounding * table.scale
                    self.prices = prices_without_ties(table, self._bounds, tie)
                break
            n_allowed = 0 if is_exact else n_rough(n_rows, len(wrong))
            n_to_move = rows_to_move(self._excess(self._sizes_after(table, wrong)))
            if not is_exact and n_to_move <= n_allowed:
                self._relabel(table.displaced[wrong], table.cheapest[wrong])
                break
            is_fine = is_exact and 2 * n_to_move <= n_clusters and self._patience == _PATIENCE
            tolerance = 0.0 if is_fine else self._tolerance(table, wrong, n_to_move, rounding)
            n_left = self._mend(table, wrong, tolerance, n_allowed, rounding * table.scale, number)
            is_close = table.regrets.sum() <= _SHARE_OF_INERTIA * table.inertia
            if not is_exact and is_close and n_left <= 2 * _SHARE_OF_ROWS * n_rows:
                break
            n_stalled, n_before = n_stalled + (2 * n_to_move > n_before), n_to_move
            if n_stalled >= _ROUNDS_IF_SMALL or self.width > FIRST_WIDTH:
                self._ns_left, self._ns_in_run = self._ns_left - self._ns_in_run, 0.0
                if self.has_given_up:
                    break
            is_small = 2 * self.width * n_rows <= _SMALL_TABLE
            if n_stalled >= (_ROUNDS_IF_SMALL if is_small else _ROUNDS_IF_LARGE):
                self.width, n_stalled = min(2 * self.width, n_clusters), 0
        return ranking

    def _excess(self, sizes: Array) -> Array:
        return self._bounds.excess(sizes, self.prices)

    def _tolerance(self, table: CostTable, wrong: Array, n_to_move: int, rounding: float) -> float:
        """Return one that is small beside what can be gained, yet lets a phase move many rows."""
        regrets, rounding = table.regrets[wrong], rounding * table.scale
        n_unbalanced = min(n_to_move, rows_to_move(self._excess(self.sizes)))
        for_sizes = n_unbalanced and table.gap_of(_BORDER_ROWS * n_unbalanced, rounding) / 4
        tolerance = min(max(for_sizes, _typical(regrets) / 8), self._most_tolerance)
        return tolerance if tolerance > rounding / 4 else 0.0

    def _mend(
        self,
        table: CostTable,
        wrong: Array,
        tolerance: float,
        n_allowed: float,
        rounding: float,
        number: int,
    ) -> int:
        """Move the rows whose regret is above the tolerance, and then others to mend the sizes.

        Return how many more would have to move.
        """
        n_clusters, regret = len(self.prices), _typical(table.regrets[wrong])
        wrong = wrong[table.regrets[wrong] > tolerance]
        excess = self._excess(self._sizes_after(table, wrong))
        n_to_move = rows_to_move(excess)
        # Regrets as large as the reach show that it was too long for so few centres.
        if self._is_hemmed_in and regret < self._reach / 2:
            self._reach *= 4
        reach = max(self._reach, table.gap_of(_LEAST_BORDER_ROWS * n_clusters, rounding))
        if self._most_tolerance == math.inf:
            reach = max(reach, table.gap_of(_BORDER_ROWS * n_to_move, rounding), 4 * tolerance)

        n_needed = 32 + 2 * (n_to_move / n_clusters + np.abs(excess))
        n_needed *= 2.0 ** min(number // 2, 40)
        if n_to_move <= NEAR_SHARE * len(self.labels):
            is_offered = table.is_near_border(reach, n_needed)
        else:
            is_offered = table.gaps <= reach
        rows = self._thinned(is_offered, table, tolerance, n_needed, wrong)
        options = table.options(rows, reach)
        self._relabel(table.displaced[wrong], table.cheapest[wrong])
        chosen = np.flatnonzero(options.centers == self.labels[rows][options.rows])
        flow = Flow(options, chosen, self.sizes, self.prices, self._bounds, reach, rounding / 8)
        least_tolerance = table.gap_of(_BORDER_ROWS * n_to_move, rounding) / 4
        last_tolerance = self._run(flow, tolerance, least_tolerance, reach / 2, n_allowed)

        self._ns_in_run += _LISTING_NS * self.width * len(self.labels)
        self._ns_in_run += flow.n_phases * (_PHASE_NS + _OPTION_NS * len(options.rows))
        self._relabel(rows, options.centers[flow.chosen])
        self.prices = self._bounds.centered(flow.prices)
        self._is_hemmed_in = flow.n_to_move > n_allowed
        self._reach = reach if self._is_hemmed_in else flow.reach_used
        if not self._is_hemmed_in and last_tolerance:
            if last_tolerance > 2 * self._most_tolerance or not tolerance:
                self._patience += 2
            self._most_tolerance = last_tolerance / 8
        return flow.n_to_move

    def _run(
        self, flow: Flow, tolerance: float, least: float, most: float, n_allowed: float
    ) -> float:
        """Make phases while they help, and return the tolerance that they came to need."""
        n_idle = 0
        while flow.n_to_move > n_allowed and n_idle < 2:
            if flow.n_phases >= self._patience * (1 if tolerance else _PATIENCE_IF_EXACT):
                tolerance = max(tolerance, min(1.5 * tolerance or least, most))
            n_idle = 0 if flow.make_phase(tolerance) else n_idle + 1
        return tolerance

    def _thinned(
        self, is_offered: Array, table: CostTable, tolerance: float, n_needed: Array, wrong: Array
    ) -> Array:
        """Of the rows that can move for free, a cluster offers only about as many as are needed."""
        is_offered[table.displaced] = True
        free = np.flatnonzero(is_offered & (table.gaps <= tolerance))
        labels, self._n_rounds = self.labels[free], self._n_rounds + 1
        n_free = np.bincount(labels, minlength=len(n_needed))
        strides = np.maximum(n_free // n_needed, 1).astype(np.int64)
        is_offered[free[(free + self._n_rounds) % strides[labels] > 0]] = False
        is_offered[table.displaced[wrong]] = True
        return np.flatnonzero(is_offered)

    def _sizes_after(self, table: CostTable, wrong: Array) -> Array:
        return self._sizes_with(table.displaced[wrong], table.cheapest[wrong])

    def _sizes_with(self, rows: Array, labels: Array) -> Array:
        lost, gained = (
            np.bincount(each, minlength=len(self.sizes)) for each in (self.labels[rows], labels)
        )
        return self.sizes - lost + gained

    def _relabel(self, rows: Array, labels: Array) -> None:
        self.sizes = self._sizes_with(rows, labels)
        self.labels[rows] = labels


def _typical(regrets: Array) -> float:
    """Return their mean weighted by themselves, which many tiny ones do not pull down."""
    return float((regrets * (regrets / regrets.sum())).sum())
