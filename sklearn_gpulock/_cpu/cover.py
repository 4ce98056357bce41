"""The passes of k-means||."""

import numpy as np

from .._engine.oversampling import locate_draws
from .._engine.protocols import Array
from .labelling import Labeller
from .rows import Rows, read_dense
from .seeding import scaled_for_masses
from .threads import Workers, chunks


def nearest_and_squared(
    rows: Rows, workers: Workers, labeller: Labeller, centers: Array
) -> tuple[Array, Array]:
    """Return each row's nearest centre, and the exact squared distance to it."""
    labels, ruler = labeller.nearest(centers), rows.ruler(centers)
    parts = chunks(len(labels), 8 * rows.width)
    squared = workers.map(lambda part: ruler.exact(rows.read(part), labels[part]), parts)
    return labels, np.concatenate(squared)


class CpuCover:
    """Implements `Cover`."""

    def __init__(
        self, rows: Rows, weights: Array | None, workers: Workers, labeller: Labeller
    ) -> None:
        self._rows, self._workers, self._labeller = rows, workers, labeller
        self._weights = scaled_for_masses(weights)
        self._closest = np.full(rows.shape[0], np.inf)
        self._owners = np.empty(rows.shape[0], np.int32)
        self._n_candidates = 0

    def add(self, rows: Array) -> None:
        candidates = read_dense(self._rows, rows)
        nearest, squared = nearest_and_squared(
            self._rows, self._workers, self._labeller, candidates
        )
        np.copyto(self._owners, nearest + self._n_candidates, where=squared < self._closest)
        np.minimum(self._closest, squared, out=self._closest)
        self._n_candidates += len(rows)

    def draw(self, draws: Array) -> Array:
        masses = self._closest if self._weights is None else self._closest * self._weights
        return locate_draws(masses, draws)[0]

    def owners(self) -> Array:
        return self._owners
