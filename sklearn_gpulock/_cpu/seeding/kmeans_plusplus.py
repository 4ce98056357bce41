"""Greedy k-means++: a screen passes over the rows for each centre, and float64 decides."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._algorithms.seeding import POTENTIAL_TIE, best_candidate
from ..._core.arrays import Array, as_dense
from ..._core.weights import scaled_for_sampling, weighted
from ..assign.search import CpuSearch
from ..distances.table import is_tiny, quick_table
from ..rows.protocols import Block, Rows
from ..runtime.threads import Selection, spans
from .gains import GainScreen

# A draw finds its segment of so many rows, then its row, to spare a running sum over all.
SEGMENT_ROWS = 256
# A screened pick makes this many times the NumPy calls of a screen alone.
_CALLS_PER_PICK = 3


class _Improvement(NamedTuple):
    """Some rows' squared distances to their nearest seeds, once a candidate is among those."""

    rows: Selection
    squared: Array
    gain: float


class GreedySeeding:
    """Keeps each row's squared distance to its nearest seed, from direct differences."""

    def __init__(self, search: CpuSearch, first_row: int, n_trials: int, cap: float) -> None:
        self._rows, self._workers = search.rows, search.workers
        self._row_bytes = 16 * (search.rows.width + 2)
        n_rows, self._weights = search.rows.shape[0], scaled_for_sampling(search.weights)
        self._segments = np.zeros((-(-n_rows // SEGMENT_ROWS), SEGMENT_ROWS))
        self._sampling_weights = self._segments.reshape(-1)[:n_rows]
        self._closest = self._sampling_weights if self._weights is None else np.empty(n_rows)
        first = as_dense(self._rows.read(np.array([first_row])))
        search.labeller.scaled.expect_many_passes()
        self._screen = GainScreen(search.labeller.scaled, self._weights, first, n_trials)
        distances = _distances_from(self._rows, first)

        def begin(part: slice) -> None:
            self._adopt(part, np.minimum(distances(self._rows.read(part)), cap))

        self._workers.share(begin, n_rows, self._row_bytes)

    def pick(self, draws: Array) -> int:
        """Draw a candidate for each uniform number, add the best to the seeds and return it."""
        candidates, potential = self._draw(draws)
        centers = self._rows.read(candidates)
        most_gains = self._screen.bound(centers)
        winner = int(most_gains.argmax())
        improvements = self._measure(centers, winner)
        # The surplus over one tie pays for the float64 sums, and the last term for their underflow.
        least_gain = math.fsum(each.gain for each in improvements)
        least_gain -= 4 * POTENTIAL_TIE * potential + len(self._closest) * 2.0**-1070
        is_beaten = most_gains < least_gain
        is_beaten[winner] = False
        if np.count_nonzero(~is_beaten) > 1:
            improvements.clear()
            potentials = np.full(len(candidates), np.inf)
            for rival in np.flatnonzero(~is_beaten).tolist():
                if candidates[rival] not in candidates[:rival]:
                    potentials[rival] = self._potential_with(self._measure(centers, rival))
            winner = best_candidate(potentials)
            improvements = self._measure(centers, winner)
        for rows, squared, _ in improvements:
            self._adopt(rows, squared)
        return int(candidates[winner])

    def _draw(self, draws: Array) -> tuple[Array, float]:
        """Return the candidates, and the potential."""
        running = np.zeros(len(self._segments) + 1)
        self._segments.sum(axis=1).cumsum(out=running[1:])
        targets = draws * running[-1]
        segments = running[1:].searchsorted(targets)
        within = self._segments[segments].cumsum(axis=1)
        # Rounding may leave a target just past the segment's last row of positive sampling weight.
        rests = np.minimum(targets - running[segments], within[:, -1])
        places = (within >= rests[:, np.newaxis]).argmax(axis=1)
        return segments * SEGMENT_ROWS + places, float(running[-1])

    def _measure(self, centers: Block, candidate: int) -> list[_Improvement]:
        """Recheck the rows that the screen has left to a candidate."""
        distances = _distances_from(self._rows, as_dense(centers[candidate : candidate + 1]))

        def measure(numbers: Array, part: slice) -> _Improvement:
            rows = numbers[part]
            closest = self._closest[rows]
            squared = distances(self._rows.read(rows))
            np.minimum(squared, closest, out=squared)
            gain = weighted(closest - squared, self._weights, rows).sum()
            return _Improvement(rows, squared, float(gain))

        improvements = []
        for span in spans(len(self._closest)):
            numbers = self._screen.may_improve[candidate, span].nonzero()[0]
            numbers += span.start
            work = partial(measure, numbers)
            improvements += self._workers.share(work, len(numbers), self._row_bytes)
        return improvements

    def _potential_with(self, improvements: list[_Improvement]) -> float:
        """Sum anew, as subtracting the gain could cancel."""
        left = self._sampling_weights.copy()
        for rows, squared, _ in improvements:
            left[rows] = weighted(squared, self._weights, rows)
        return float(left.sum())

    def _adopt(self, rows: Selection, squared: Array) -> None:
        self._closest[rows] = squared
        if self._weights is not None:
            self._sampling_weights[rows] = squared * self._weights[rows]
        self._screen.set_closest(rows, squared)


def _distances_from(rows: Rows, center: Array) -> Callable[[Block], Array]:
    """Return what measures a block against one centre, as `OwnDistances.quick` does."""
    if not rows.is_sparse:
        return lambda block: quick_table(block, center)[0]
    own = rows.distances_to(center)
    return lambda block: own.quick(block, np.zeros(block.shape[0], np.intp))


def _pick_directly(search: CpuSearch, first_row: int, draws: Array, cap: float) -> Array:
    """Measure every row against every candidate."""
    block = search.rows.read(slice(0, search.rows.shape[0])).astype(np.float64, order="C")
    weights, picked = scaled_for_sampling(search.weights), [first_row]
    closest = np.minimum(quick_table(block, block[picked])[0], cap)
    for step_draws in draws:
        running = weighted(closest, weights).cumsum()
        candidates = running.searchsorted(step_draws * running[-1])
        table = np.minimum(quick_table(block, block[candidates]), closest)
        winner = best_candidate(weighted(table, weights).sum(axis=1))
        closest = table[winner]
        picked.append(int(candidates[winner]))
    return np.array(picked)


def kmeans_plusplus(search: CpuSearch, first_row: int, draws: Array, cap: float) -> Array:
    """Return what `greedy_rows` would."""
    if not len(draws):
        return np.array([first_row])
    with np.errstate(all="ignore"):
        if is_tiny(search.rows, search.rows.shape[0] * draws.shape[1] // _CALLS_PER_PICK):
            return _pick_directly(search, first_row, draws, cap)
        seeding = GreedySeeding(search, first_row, draws.shape[1], cap)
        return np.array([first_row, *map(seeding.pick, draws)])
