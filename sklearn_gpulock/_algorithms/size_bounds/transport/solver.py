"""Solves the transport problem for one set of centres after another, from samples to all rows."""

import math

import numpy as np

from ...._core.arrays import Array
from ..limits import SizeBounds
from ..rounds import n_rough
from ..table import CountedRows
from .borders import Borders
from .host_rows import HostRows
from .paths import Paths, rounding_of
from .tree import BorderTree

# It holds a few tables of clusters by clusters.
_MOST_CLUSTERS = 4096
# Each sample has one in so many rows of the next, and at least so many a cluster.
_STRIDE, _LEAST_MEAN_SIZE = 4, 2
# A sample's prices leave about sqrt(rows x clusters) rows out of place. So one is taken only if
# `_FAR` times as many are, and is solved until `_NEAR` times as many are. A few phases come first,
# as they may move many identical rows at once.
_FAR, _NEAR, _TRIAL_PHASES = 1.5, 1 / 8, 4
_ROWS_FOR_SCALE = 64
# The host's usual times in a labelling: for a cost, each of its features, a cluster, and a pair.
_COST_NS, _FEATURES_PER_NS, _CLUSTER_NS, _PAIR_NS = 5, 3, 2e5, 50
_USUAL_LABELLINGS, _LEAST_NS = 20, 2.5e8


def transport_ns(n_rows: int, n_features: int, n_clusters: int) -> float:
    """Estimate the time of a whole fit on one core, which is what rounds may spend on stalls."""
    if n_clusters > _MOST_CLUSTERS:
        return math.inf
    one_pass = n_rows * n_clusters * (_COST_NS + n_features / _FEATURES_PER_NS)
    one_labelling = one_pass + _CLUSTER_NS * n_clusters + _PAIR_NS * n_clusters**2
    return max(_USUAL_LABELLINGS * one_labelling, _LEAST_NS)


class Transport:
    def __init__(self, rows: CountedRows, labels: Array, prices: Array, bounds: SizeBounds) -> None:
        self._rows, self._bounds = HostRows(rows), bounds
        self._labels, self._first_prices = labels[self._rows.order], prices
        self._tree: BorderTree | None = None

    def solve(self, centers: Array, is_exact: bool) -> tuple[Array, Array]:
        """Return labels and prices. Unless they are exact, a few rows may be out of place."""
        centers, n_rows = centers.astype(np.float64), len(self._labels)
        sample = np.arange(0, n_rows, max(n_rows // _ROWS_FOR_SCALE, 1))
        scale = float(np.median(self._rows.squared(sample, centers).min(axis=0)))
        prices = self._first_prices if self._tree is None else self._tree.prices_for(centers)
        paths = self._solve(centers, prices, scale, 1, is_exact)
        self._labels, prices = paths.borders.labels(), self._bounds.centered(paths.prices)
        tie = 4 * rounding_of(scale, prices)
        self._tree = BorderTree(self._rows, paths.borders, centers, prices, tie)
        labels = np.empty_like(self._labels)
        labels[self._rows.order] = self._labels
        return labels, prices

    def _solve(
        self, centers: Array, prices: Array, scale: float, stride: int, is_exact: bool
    ) -> Paths:
        (least, most), n_rows = self._bounds, len(self._labels)
        n_sampled = -(-n_rows // stride)
        bounds = SizeBounds(least * n_sampled // n_rows, -(-most * n_sampled // n_rows))

        def begin(prices: Array) -> Paths:
            tie = 2 * rounding_of(scale, prices)
            borders = Borders(self._rows, stride, centers, prices, self._labels, tie)
            return Paths(borders, prices, bounds, scale)

        paths, noise = begin(prices), math.sqrt(n_sampled * len(centers))
        n_allowed = _NEAR * noise if stride > 1 else n_rough(n_rows, 2 * paths.n_to_move)
        if n_sampled >= _STRIDE * _LEAST_MEAN_SIZE * len(centers):
            for _ in range(_TRIAL_PHASES):
                if paths.n_to_move > _FAR * noise:
                    paths.make_phase()
            if paths.n_to_move > _FAR * noise:
                del paths  # its tables are large
                paths = begin(self._solve(centers, prices, scale, _STRIDE * stride, False).prices)
        while paths.n_to_move > (0 if is_exact else n_allowed):
            paths.make_phase()
        return paths
