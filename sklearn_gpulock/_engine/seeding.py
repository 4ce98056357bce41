"""Starting centres, from the same random draws as scikit-learn's `KMeans` where it has them."""

import math

import numpy as np
from scipy import sparse

from .oversampling import pick_rows
from .protocols import Array, GreedyCover, Source

POTENTIAL_TIE = 2.0**-40
"""k-means++ candidates whose totals differ by less than this fraction are tied.

Two rows that are only near each other tie exactly, and the order of a sum must not decide.
"""


def dense_rows(source: Source, rows: Array) -> Array:
    taken = source.take(rows)
    return np.ascontiguousarray(taken.toarray() if sparse.issparse(taken) else taken)


def kmeans_plusplus(source: Source, n_clusters: int, random_state: np.random.RandomState) -> Array:
    return plusplus_centers(source, *plusplus_draws(n_clusters, random_state))


def plusplus_draws(n_clusters: int, random_state: np.random.RandomState) -> tuple[Array, Array]:
    """Return the uniform numbers for the first centre and for the others. They need no rows."""
    first_draw = random_state.random_sample(1)
    return first_draw, random_state.uniform(size=(n_clusters - 1, 2 + int(math.log(n_clusters))))


def plusplus_centers(source: Source, first_draw: Array, draws: Array) -> Array:
    first_row = int(source.weights.draw(first_draw)[0])
    return dense_rows(source, source.kmeans_plusplus(first_row, draws))


def kmeans_parallel(source: Source, n_clusters: int, random_state: np.random.RandomState) -> Array:
    return dense_rows(source, pick_rows(source, n_clusters, random_state))


def random_rows(source: Source, n_clusters: int, random_state: np.random.RandomState) -> Array:
    """Draw as `choice` does without replacement: again for each row that came up twice."""
    weights = source.weights
    if weights.n_positive < n_clusters:
        raise ValueError(
            f"init='random' needs n_clusters={n_clusters} rows of positive sample_weight, "
            f"but there are only {weights.n_positive}."
        )
    rows = np.empty(0, np.int64)
    while missing := n_clusters - len(rows):
        drawn = weights.draw(random_state.random_sample(missing), without=rows)
        rows = np.append(rows, list(dict.fromkeys(drawn.tolist())))
    return dense_rows(source, rows)


NAMED_INITS = {"k-means++": kmeans_plusplus, "k-means||": kmeans_parallel, "random": random_rows}


def best_candidate(potentials: Array) -> int:
    return int(np.argmax(potentials <= potentials.min() * (1 + POTENTIAL_TIE)))


def greedy_rows(cover: GreedyCover, first_row: int, draws: Array) -> Array:
    """Implement `Source.kmeans_plusplus` on an empty cover, in two passes per centre."""
    picked = np.zeros(len(draws) + 1, np.int64)
    picked[0] = first_row
    for step, step_draws in enumerate(draws):
        cover.add(picked[step : step + 1])
        candidates = cover.draw(step_draws)
        if not len(candidates):
            break  # every row sits on a centre, and each further draw names row 0
        picked[step + 1] = candidates[best_candidate(cover.potentials(candidates))]
    return picked
