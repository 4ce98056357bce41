"""Starting centres, from the same random draws as scikit-learn's `KMeans` where it has them."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from .._core.arrays import Array, as_dense
from .._core.protocols import Dataset, Fit, GreedyStart, Objective, SeedingState
from .._core.weights import Weights
from .kmeans_parallel import pick_rows

POTENTIAL_TIE = 2.0**-40
"""k-means++ candidates whose totals differ by less than this fraction are tied.

Two rows that are only near each other tie exactly, and the order of a sum must not decide.
"""
ROW_TO_ROW = 2
"""The squared distance between two rows of a cluster is so many times that from its centre."""

# Far rows still take their share of the draws under a cap, so more candidates are tried.
_FEWEST_CAPPED_TRIALS = 6
_FIRST_CANDIDATES, _FIRST_DRAWS = 8, 256


def cap_for(objective: Objective) -> float:
    """Return the most that a row's squared distance from a seed counts for."""
    return ROW_TO_ROW * objective.most_cost


def dense_rows(data: Dataset, rows: Array) -> Array:
    return as_dense(data.take(rows))


class PlusPlusDraws(NamedTuple):
    """The uniform numbers of k-means++, for the first centre and for the others."""

    first: Array
    further: Array
    cap: float = math.inf
    """The most that a row's squared distance counts for."""

    @classmethod
    def of(
        cls,
        n_clusters: int,
        random_state: np.random.RandomState,
        n_trials: int | None = None,
        cap: float = math.inf,
    ) -> "PlusPlusDraws":
        fewest = 0 if cap == math.inf else _FEWEST_CAPPED_TRIALS
        n_trials = n_trials or max(2 + int(math.log(n_clusters)), fewest)
        first = random_state.random_sample(1)
        return cls(first, random_state.uniform(size=(n_clusters - 1, n_trials)), cap)

    def begins_with(self, other: "PlusPlusDraws") -> bool:
        beginning = self.further[: len(other.further)]
        starts_alike = (self.first.item(), self.cap) == (other.first.item(), other.cap)
        return starts_alike and np.array_equal(beginning, other.further)

    def start_on(self, data: Dataset) -> GreedyStart:
        if self.cap == math.inf:
            return GreedyStart(int(data.weights.draw(self.first)[0]), self.further)
        return GreedyStart(_row_among_others(data, self.first.item()), self.further, self.cap)


def _row_among_others(data: Dataset, draw: float) -> int:
    """Return, of a few rows drawn by weight, the one nearest to any of some others: no far one."""
    drawn = data.weights.draw((draw + np.arange(_FIRST_DRAWS) / _FIRST_DRAWS) % 1)
    candidates = drawn[:: _FIRST_DRAWS // _FIRST_CANDIDATES]
    if not len(others := np.setdiff1d(drawn, candidates)):
        return int(candidates[0])
    return int(candidates[data.search.pair(candidates, others)[1].argmin()])


Seed: TypeAlias = Array | PlusPlusDraws
"""Starting centres, or what k-means++ will turn into them."""


def centers_of(data: Dataset, seeds: Sequence[Seed]) -> list[Array]:
    """Run the k-means++ among these seeds, as a batch.

    With one random seed, the picks for a smaller k are often the first of those for a larger one.
    """
    asked = [seed for seed in seeds if isinstance(seed, PlusPlusDraws)]
    longest: list[PlusPlusDraws] = []
    for draws in sorted(asked, key=lambda each: -len(each.further)):
        if not any(each.begins_with(draws) for each in longest):
            longest.append(draws)
    seedings = [each.start_on(data) for each in longest]
    found = [_centers_at(data, rows) for rows in data.kmeans_plusplus(seedings)] if asked else []

    def look_up(draws: PlusPlusDraws) -> Array:
        place = next(place for place, each in enumerate(longest) if each.begins_with(draws))
        return found[place][: len(draws.further) + 1]

    return [look_up(seed) if isinstance(seed, PlusPlusDraws) else seed for seed in seeds]


def _centers_at(data: Dataset, rows: Array) -> Array:
    centers = dense_rows(data, rows)
    if data.is_spherical:  # with no distinct row left, a seeding may name a row of zeros
        return np.where(centers.any(axis=1, keepdims=True), centers, centers[0])
    return centers


def kmeans_plusplus(_: Dataset, fit: Fit, random_state: np.random.RandomState) -> Seed:
    return PlusPlusDraws.of(fit.n_clusters, random_state, cap=cap_for(fit.objective))


def kmeans_parallel(data: Dataset, fit: Fit, random_state: np.random.RandomState) -> Seed:
    return _centers_at(data, pick_rows(data, fit.n_clusters, random_state, cap_for(fit.objective)))


def random_rows(data: Dataset, fit: Fit, random_state: np.random.RandomState) -> Seed:
    if data.weights.n_positive < fit.n_clusters:
        raise ValueError(
            f"init='random' needs n_clusters={fit.n_clusters} rows of positive sample_weight, "
            f"but there are only {data.weights.n_positive}."
        )
    return _centers_at(data, distinct_rows(data.weights, fit.n_clusters, random_state))


def distinct_rows(weights: Weights, count: int, random_state: np.random.RandomState) -> Array:
    """Draw as `choice` does without replacement: again for each row that came up twice."""
    rows = np.empty(0, np.int64)
    while missing := count - len(rows):
        drawn = weights.draw(random_state.random_sample(missing), without=rows)
        rows = np.append(rows, list(dict.fromkeys(drawn.tolist())))
    return rows


class GreedySeedingState(SeedingState, Protocol):
    def potentials(self, rows: Array) -> Array:
        """Return the total sampling weight that each of these rows, added alone, would leave."""


def best_candidate(potentials: Array) -> int:
    return int((potentials <= potentials.min() * (1 + POTENTIAL_TIE)).argmax())


def greedy_rows(state: GreedySeedingState, first_row: int, draws: Array) -> Array:
    """Return the rows that greedy k-means++ picks, from an empty state, in two passes per centre.

    `draws` holds a row of uniform numbers for each further centre, and each draws a candidate. The
    first wins whose potential is within `POTENTIAL_TIE` of the least.
    """
    picked = np.zeros(len(draws) + 1, np.int64)
    picked[0] = first_row
    for step, step_draws in enumerate(draws):
        state.add(picked[step : step + 1])
        candidates = state.draw(step_draws)
        if not len(candidates):
            break  # every row sits on a centre, and each further draw names row 0
        picked[step + 1] = candidates[best_candidate(state.potentials(candidates))]
    return picked
