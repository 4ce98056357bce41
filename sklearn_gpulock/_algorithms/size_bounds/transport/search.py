"""Shortest paths between clusters. A search takes a few of the arcs, and is checked on the rest."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ...._core.arrays import Array

_FIRST_ARCS_EACH = 24


class PathSearch:
    """The nodes are those of a `Flow`: the clusters and then the hub, whose arcs are all taken."""

    def __init__(self, least_costs: Array, prices: Array) -> None:
        """`least_costs` may change between searches."""
        self._least_costs, n_clusters = least_costs, len(least_costs)
        self._is_taken = np.ones((n_clusters + 1, n_clusters + 1), bool)
        self._graph: sparse.csr_array | None = None
        if n_clusters > _FIRST_ARCS_EACH:
            costs, is_taken = least_costs + prices - prices[:, np.newaxis], self._is_taken[:-1, :-1]
            outs, ins = (
                np.partition(each, _FIRST_ARCS_EACH)[:, _FIRST_ARCS_EACH]
                for each in (costs, costs.T)
            )
            is_taken[:] = (costs < outs[:, np.newaxis]) | (costs < ins)

    def change_prices(
        self, prices: Array, excess: Array, of_hub: tuple[Array, Array], side: int, tie: float
    ) -> tuple[Array, Array, Array]:
        """Return prices under which shortest paths cost nothing, the paths' ends, and their tree.

        They start where `side * excess` is positive, and follow the arcs backwards if `side` is -1.
        `of_hub` marks the clusters with an arc to the hub, and those with one from it.
        """
        starts, ends = np.flatnonzero(side * excess > 0), np.flatnonzero(side * excess < 0)
        while True:
            distances, parents, _ = csgraph.dijkstra(
                self._weighted(prices, of_hub, side),
                indices=starts,
                min_only=True,
                return_predecessors=True,
            )
            if not len(reached := ends[distances[ends] < np.inf]):
                # With all the arcs of one start and one end, some path must join them.
                self._is_taken[[starts[0], ends[0]]], self._graph = True, None
                continue
            distances = np.minimum(distances, distances[reached].max())
            changed = prices - side * (distances - distances[-1])
            if not self._take_shortcuts(changed[:-1], tie):
                return changed, reached[distances[reached].argsort(kind="stable")], parents

    def _weighted(self, prices: Array, of_hub: tuple[Array, Array], side: int) -> sparse.csr_array:
        """Each arc is taken in both directions, so that one graph serves both sides."""
        hub = len(prices) - 1
        if self._graph is None:
            self._is_taken |= self._is_taken.T.copy()
            self._is_taken[hub, hub] = False
            tails, heads = self._ends = np.divmod(np.flatnonzero(self._is_taken), hub + 1)
            starts = tails.searchsorted(np.arange(hub + 2)).astype(np.int32)
            parts = (np.ones(len(tails)), heads.astype(np.int32), starts)
            self._graph = sparse.csr_array(parts, shape=self._is_taken.shape)
            self._places = {1: tails * hub + heads, -1: heads * hub + tails}
        (tails, heads), (into, out_of) = self._ends[::side], of_hub[::side]
        lengths = self._least_costs.take(self._places[side], mode="clip")
        # The hub is last in each line of the graph, and has the last line.
        lengths[self._graph.indptr[1:-1] - 1] = np.where(into, 0, np.inf)
        lengths[-hub:] = np.where(out_of, 0, np.inf)
        lengths += prices.take(heads) - prices.take(tails)
        np.maximum(lengths, 0, out=self._graph.data)
        return self._graph

    def _take_shortcuts(self, prices: Array, tie: float) -> bool:
        """Take the arcs that the search left out and these prices make negative, if any."""
        tails = np.flatnonzero((self._least_costs + prices).min(axis=1) < prices - tie)
        is_shortcut = self._least_costs[tails] + prices < prices[tails, np.newaxis] - tie
        is_shortcut &= ~self._is_taken[tails, :-1]
        if not is_shortcut.any():
            return False
        self._is_taken[tails, :-1] |= is_shortcut
        self._graph = None
        return True
