"""What it costs to move a row from each cluster to each other, apart from the prices.

Identical rows of one cluster lie side by side and move as one supply, which is known by its first
row. A move of only some of them splits the supply.
"""

from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from ...._core.arrays import Array
from .host_rows import HostRows

# A queue starts with so many of a cluster's supplies, or with this share if that is more.
_SHORTEST_QUEUE, _QUEUED_SHARE = 24, 1 / 32


class _Queue(NamedTuple):
    """A heap of costs and supplies, with all that cost no more than `limit` and some that left."""

    heap: list[tuple[float, int]]
    limit: float


class Borders:
    """Holds one row in each stride. After a move, `least_costs` may be too low until `refresh`."""

    def __init__(
        self, rows: HostRows, stride: int, centers: Array, prices: Array, labels: Array, tie: float
    ) -> None:
        """Give each row its cheapest centre, unless its label is within `tie` of that."""
        self._rows, self._stride, self._centers, n_clusters = rows, stride, centers, len(centers)
        groups, labels = rows.groups[::stride], labels[::stride]
        self._order = np.lexsort((labels, groups))
        self._labels, self._supplies = labels[self._order], np.zeros(len(labels), np.int64)
        firsts = np.flatnonzero(np.diff(groups, prepend=-1) | np.diff(self._labels, prepend=-1))
        self._supplies[firsts] = np.diff(firsts, append=len(labels))

        self.least_costs = np.full((n_clusters, n_clusters), np.inf)
        self._stale: dict[int, Array] = {}
        for part in rows.blocks(self._by_cluster(firsts), n_clusters):
            self._label(part, prices, tie)
        labels = self._labels[firsts]
        self.first_sizes = np.bincount(labels, self._supplies[firsts], n_clusters).astype(np.int64)
        ends = np.bincount(labels, minlength=n_clusters).cumsum()
        self._members = np.split(self._by_cluster(firsts), ends[:-1])
        self._arrivals: list[list[int]] = [[] for _ in centers]
        self._queues: list[dict[int, _Queue]] = [{} for _ in centers]

    def labels(self) -> Array:
        firsts, labels = np.flatnonzero(self._supplies), np.empty_like(self._labels)
        labels[self._order] = self._labels[firsts].repeat(self._supplies[firsts])
        return labels

    def supply(self, first: int) -> int:
        return int(self._supplies.item(first))

    def cheapest(self, tail: int, head: int) -> tuple[float, int]:
        """Return the least cost of a move between two clusters, and its supply, or -1 for none."""
        heap = queue.heap if (queue := self._queues[tail].get(head)) else []
        while heap and self._labels.item(heap[0][1]) != tail:
            heappop(heap)
        found = (heap or self._fill_queue(tail, head) or [(np.inf, -1)])[0]
        self.least_costs[tail, head] = found[0]
        return found

    def move(self, moves: list[tuple[int, int, int]], count: int) -> None:
        """Move so many rows of each supply, from the cluster that follows it to the next."""
        places = np.array([first * self._stride for first, _, _ in moves], np.intp)
        table = self._rows.squared(places, self._centers).T.copy()
        for (first, tail, head), squared in zip(moves, table, strict=True):
            n_left = self.supply(first) - count
            if not n_left:
                was_least = squared - squared[tail] <= self.least_costs[tail]
                was_least[tail] = was_least[head] = False
                self._stale[tail] = was_least | self._stale.get(tail, False)
            moved = first + n_left
            self._supplies[first] = n_left
            self._supplies[moved], self._labels[moved] = count, head
            self._arrivals[head].append(moved)
            costs = squared - squared[head]
            np.minimum(self.least_costs[head], costs, out=self.least_costs[head])
            for other, (heap, limit) in self._queues[head].items():
                if (cost := costs.item(other)) <= limit:
                    heappush(heap, (cost, moved))
        for _, tail, head in moves:
            self.cheapest(tail, head)

    def refresh(self) -> None:
        """Make `least_costs` true again."""
        for tail, is_stale in self._stale.items():
            if len(heads := is_stale.nonzero()[0]):
                centers, least = self._centers.take([tail, *heads.tolist()], axis=0), np.inf
                for part in self._rows.blocks(self._members_of(tail), len(centers)):
                    squared = self._rows.squared(part * self._stride, centers)
                    least = np.minimum(least, (squared[1:] - squared[0]).min(axis=1))
                self.least_costs[tail, heads] = least
        self._stale.clear()

    def _by_cluster(self, firsts: Array) -> Array:
        return firsts[self._labels[firsts].argsort(kind="stable")]

    def _label(self, firsts: Array, prices: Array, tie: float) -> None:
        squared = self._rows.squared(firsts * self._stride, self._centers)
        costs = squared + prices[:, np.newaxis]
        labels, columns = self._labels[firsts], np.arange(len(firsts))
        wrong = np.flatnonzero(costs[labels, columns] > costs.min(axis=0) + tie)
        labels[wrong] = costs[:, wrong].argmin(axis=0)
        self._labels[firsts], order = labels, labels.argsort(kind="stable")
        squared -= squared[labels, columns]
        tails, starts = np.unique(labels[order], return_index=True)
        least = np.minimum.reduceat(squared.take(order, axis=1), starts, axis=1)
        self.least_costs[tails] = np.minimum(self.least_costs[tails], least.T)

    def _members_of(self, cluster: int) -> Array:
        """A supply that has left and come back may be listed twice."""
        members = np.append(self._members[cluster], np.array(self._arrivals[cluster], np.intp))
        self._members[cluster] = members[self._labels[members] == cluster]
        self._arrivals[cluster] = []
        return self._members[cluster]

    def _fill_queue(self, tail: int, head: int) -> list[tuple[float, int]]:
        if not len(members := self._members_of(tail)):
            return []
        own, costs = self._rows.squared(members * self._stride, self._centers.take([tail, head], 0))
        costs -= own
        count, limit = max(_SHORTEST_QUEUE, int(_QUEUED_SHARE * len(members))), np.inf
        if count < len(members):
            limit = float(np.partition(costs, count)[count])
            members, costs = members[costs <= limit], costs[costs <= limit]
        heap = sorted(zip(costs.tolist(), members.tolist(), strict=True))
        self._queues[tail][head] = _Queue(heap, limit)
        return heap
