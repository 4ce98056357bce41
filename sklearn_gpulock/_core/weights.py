"""What the algorithms need to know of the rows' weights, which need not all be in one place."""

from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np

from .arrays import Array, DeviceArray

NO_ROWS = np.empty(0, np.int64)
# A running sum is held this many rows at a time.
_CHUNK_ROWS = 2**18


class Weights(Protocol):
    @property
    def span(self) -> tuple[float, float] | None:
        """The lightest positive weight and the heaviest, or None when every row weighs 1."""

    @property
    def total(self) -> float: ...

    @property
    def n_positive(self) -> int: ...

    def of(self, rows: Array) -> Array | None:
        """Return these rows' float64 weights, or None when every row weighs 1."""

    def positive_rows(self, places: Array) -> Array:
        """Return the numbers of the rows that have these places among those of positive weight."""

    def draw(self, draws: Array, without: Array = NO_ROWS) -> Array:
        """Draw a row by weight for each uniform number, as if the rows `without` had none."""


class HostWeights:
    """Implements `Weights`, and draws the very rows that `RandomState.choice` would."""

    def __init__(self, values: Array | None, n_rows: int) -> None:
        self.values, self._n_rows = values, n_rows

    @cached_property
    def span(self) -> tuple[float, float] | None:
        if (values := self.values) is None:
            return None
        return float(values.min(where=values > 0, initial=np.inf)), float(values.max())

    @cached_property
    def total(self) -> float:
        return float(self._n_rows if self.values is None else self.values.sum())

    @cached_property
    def n_positive(self) -> int:
        return self._n_rows if self.values is None else int(np.count_nonzero(self.values))

    def of(self, rows: Array) -> Array | None:
        return None if self.values is None else self.values[rows]

    def positive_rows(self, places: Array) -> Array:
        if self.values is None or self.n_positive == self._n_rows:
            return places
        return np.flatnonzero(self.values)[places]

    def positive_rows_in(self, part: slice) -> Array:
        if self.values is None:
            return np.arange(part.start, part.stop)
        return np.flatnonzero(self.values[part]) + part.start

    def draw(self, draws: Array, without: Array = NO_ROWS) -> Array:
        if self.values is None and not len(without):
            positions = draws * self._n_rows
            # `choice` searches a running sum, whose rounding moves a boundary by less than this.
            errors = positions * ((self._n_rows + 4) * 2.0**-52)
            if (np.abs(positions - np.rint(positions)) > errors).all():
                return positions.astype(np.int64)
        ends = [running[-1] for running in self._running_sums(without)]
        passed = (
            np.searchsorted(running / ends[-1], draws, side="right")
            for running in self._running_sums(without)
        )
        return sum(passed, np.zeros(len(draws), np.int64))

    def _running_sums(self, without: Array) -> Iterator[Array]:
        carried = 0.0
        for start in range(0, self._n_rows, _CHUNK_ROWS):
            stop = min(start + _CHUNK_ROWS, self._n_rows)
            weights = np.ones(stop - start) if self.values is None else self.values[start:stop]
            shares = weights / self.total
            shares[without[(start <= without) & (without < stop)] - start] = 0
            shares[0] += carried
            yield np.cumsum(shares, out=shares)
            carried = shares[-1]


def weighted(values: Array, weights: Array | None, part: slice | Array = slice(None)) -> Array:
    """Multiply the values of a part of the rows by their weights, if they have any."""
    return values if weights is None else values * weights[part]


def units_by_cluster(
    squared: DeviceArray, weights: DeviceArray, labels: DeviceArray, n_clusters: int, unit: float
) -> DeviceArray:
    """Sum weighted squared distances in whole units, which below `2 ** 53` have no order."""
    sums = np.zeros_like(squared, np.float64, shape=(n_clusters,))
    # CuPy's `bincount` needs CUB, which does not compile if PyTorch has loaded an older NVRTC.
    np.add.at(sums, labels, np.rint(weighted(squared, weights) / unit))
    return sums


def scaled_for_sampling(weights: Array | None) -> Array | None:
    """Scale by a power of two, so that no sampling weight leaves float64 for their sake."""
    return None if weights is None else np.ldexp(weights, -np.frexp(weights.max())[1])
