"""Mends the sizes by successive shortest paths, along which every row keeps a cheapest centre.

The nodes, the hub and the quotas are those of `flow.py`. Here every row may go to every centre, so
prices need no reach, and no move needs a tolerance.
"""

from itertools import pairwise

import numpy as np

from ...._core.arrays import Array
from ..limits import SizeBounds, rows_to_move
from .borders import Borders
from .search import PathSearch

# Of the largest cost. It stays well below what the check of the final labels allows.
_ROUNDING = 2.0**-50


def rounding_of(scale: float, prices: Array) -> float:
    """Return the difference of costs that counts as none. `scale` is a typical squared distance."""
    return _ROUNDING * (scale + float(prices.max() - prices.min()))


class Paths:
    def __init__(self, borders: Borders, prices: Array, bounds: SizeBounds, scale: float) -> None:
        self.borders, self._bounds, self._scale = borders, bounds, scale
        excess = bounds.excess(borders.first_sizes, prices)
        self._quotas, self._side = borders.first_sizes - excess, -1
        self._excess, self._prices = np.append(excess, -excess.sum()), np.append(prices, 0)
        self._search = PathSearch(borders.least_costs, prices)

    @property
    def prices(self) -> Array:
        return self._prices[:-1]

    @property
    def n_to_move(self) -> int:
        return rows_to_move(self._excess)

    def make_phase(self) -> None:
        """Change the prices, and move rows along a tree of paths that then cost nothing."""
        self._side, (least, most) = -self._side, self._bounds
        of_hub, tie = (self._quotas < most, self._quotas > least), self._tie()
        self._prices, ends, tree = self._search.change_prices(
            self._prices, self._excess, of_hub, self._side, tie
        )
        tie, parents = self._tie(), tree.tolist()
        self._prices[np.abs(self._prices) <= tie] = 0
        # For each arc, the most that a move may cost in this phase.
        limits: dict[tuple[int, int], float] = {}
        for end in ends.tolist():
            nodes = [end]
            while (parent := parents[nodes[-1]]) >= 0:
                nodes.append(parent)
            while self._augment(nodes[:: -self._side], limits, tie):
                pass
        self.borders.refresh()

    def _tie(self) -> float:
        return rounding_of(self._scale, self.prices)

    def _augment(self, nodes: list[int], limits: dict[tuple[int, int], float], tie: float) -> bool:
        """Carry as many rows along a path as its first supplies allow. Say whether it took any."""
        borders, quotas, hub, moves = self.borders, self._quotas, len(self._quotas), []
        count = min(self._excess.item(nodes[0]), -self._excess.item(nodes[-1]))
        # Most paths are blocked near the root of the tree, where they meet.
        for arc in list(pairwise(nodes))[:: self._side]:
            tail, head = arc
            if count <= 0:
                return False
            if head == hub:
                count = min(count, self._bounds.most - quotas.item(tail))
            elif tail == hub:
                count = min(count, quotas.item(head) - self._bounds.least)
            else:
                limit = limits.setdefault(arc, borders.least_costs.item(arc) + tie)
                cost, first = borders.cheapest(tail, head)
                count = min(count, borders.supply(first)) if cost <= limit else 0
                moves.append((first, tail, head))
        if count <= 0:
            return False
        if moves:
            borders.move(moves, count)
        for tail, head in pairwise(nodes):
            if head == hub:
                quotas[tail] += count
            elif tail == hub:
                quotas[head] -= count
        self._excess[nodes[0]] -= count
        self._excess[nodes[-1]] += count
        return True
