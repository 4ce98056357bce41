"""Carries prices over to new centres, so that one row stays on each border of a spanning tree.

The tree has the borders with the nearest rows. So close centres keep their prices in step, however
far the others are, and clusters that share identical rows still tie for them.
"""

import numpy as np

from ...._core.arrays import Array
from .borders import Borders
from .host_rows import HostRows


class BorderTree:
    """It grows from the clusters of price 0, or nearest to that, by Prim's method."""

    def __init__(
        self, rows: HostRows, borders: Borders, centers: Array, prices: Array, tie: float
    ) -> None:
        self._rows, self._prices = rows, prices
        self._edges: list[tuple[int, int, int]] = []
        """A cluster, its parent, and the row that is nearest to their border."""
        costs, is_root = borders.least_costs, np.abs(prices) == np.abs(prices).min()
        gaps, parents = np.where(is_root, -np.inf, np.inf), np.full(len(prices), -1)
        is_outside = np.ones(len(prices), bool)
        while gaps[node := int(gaps.argmin())] < np.inf:
            rises = prices - prices[node]
            outs, ins = costs[node] + rises, costs[:, node] - rises
            if (parent := int(parents[node])) >= 0:
                arc = (node, parent) if outs[parent] <= ins[parent] else (parent, node)
                self._edges.append((node, parent, borders.cheapest(*arc)[1]))
            gaps[node], is_outside[node], either = np.inf, False, np.minimum(outs, ins)
            is_nearer = (either < gaps) & is_outside
            gaps[is_nearer], parents[is_nearer] = either[is_nearer], node
        self._gaps = np.array([prices[node] - prices[parent] for node, parent, _ in self._edges])
        self._gaps += self._differences(centers)
        self._gaps[np.abs(self._gaps) <= tie] = 0

    def prices_for(self, centers: Array) -> Array:
        prices, steps = self._prices.copy(), self._gaps - self._differences(centers)
        for (node, parent, _), step in zip(self._edges, steps, strict=True):
            prices[node] = prices[parent] + step
        return prices

    def _differences(self, centers: Array) -> Array:
        """Return how much farther each edge's row is from its cluster than from the parent."""
        pairs = (
            self._rows.squared(np.array([place]), centers[[node, parent]])[:, 0]
            for node, parent, place in self._edges
        )
        return np.array([own - other for own, other in pairs])
