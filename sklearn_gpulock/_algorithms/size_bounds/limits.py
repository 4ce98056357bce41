"""The bounds on the sizes of clusters, and what they ask of prices."""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array


class SizeBounds(NamedTuple):
    """The fewest and the most rows in a cluster."""

    least: int
    most: int

    @classmethod
    def checked(
        cls, size_min: int | None, size_max: int | None, n_clusters: int, n_rows: int
    ) -> "SizeBounds":
        least, most = int(size_min or 0), n_rows if size_max is None else int(size_max)
        if size_max is not None and least > most:
            raise ValueError(f"size_min={least} is above size_max={most}.")
        if n_clusters * least > n_rows:
            raise ValueError(
                f"n_clusters={n_clusters} clusters of size_min={least} need {n_clusters * least} "
                f"rows, but n_samples={n_rows}. size_min can be {n_rows // n_clusters} at most."
            )
        if n_clusters * most < n_rows:
            raise ValueError(
                f"n_clusters={n_clusters} clusters of size_max={most} hold {n_clusters * most} "
                f"rows, but n_samples={n_rows}. size_max must be "
                f"{-(-n_rows // n_clusters)} or more."
            )
        if n_rows in (n_clusters * least, n_clusters * most):
            return cls(n_rows // n_clusters, n_rows // n_clusters)
        return cls(least, min(most, n_rows))

    def excess(self, sizes: Array, prices: Array) -> Array:
        """Return by how many rows each cluster is above the size that its price stands for.

        Only a cluster at the upper bound may have a positive price, and only one at the lower bound
        a negative one. The cheapest labels under such prices have the least inertia within bounds.
        """
        inside = np.clip(sizes, self.least, self.most)
        return sizes - np.where(prices == 0, inside, np.where(prices > 0, self.most, self.least))

    def centered(self, prices: Array) -> Array:
        """Subtract the median if all sizes are equal, as nothing else then holds prices near 0."""
        return prices - np.sort(prices)[len(prices) // 2] if self.least == self.most else prices


def rows_to_move(excess: Array) -> int:
    return int(max(excess[excess > 0].sum(), -excess[excess < 0].sum()))
