"""Starting centres, from the same random draws as scikit-learn's `KMeans` where it has them."""

import math

import numpy as np
from scipy import sparse

from .oversampling import pick_rows
from .protocols import Array, Source

POTENTIAL_TIE = 2.0**-40
"""k-means++ candidates whose totals differ by less than this fraction are tied.

Two rows that are only near each other tie exactly, and the order of a sum must not decide.
"""


def dense_rows(source: Source, rows: Array) -> Array:
    taken = source.take(rows)
    return np.ascontiguousarray(taken.toarray() if sparse.issparse(taken) else taken)


def kmeans_plusplus(source: Source, n_clusters: int, random_state: np.random.RandomState) -> Array:
    first_row = _draw_row(source, random_state)
    draws = random_state.uniform(size=(n_clusters - 1, 2 + int(math.log(n_clusters))))
    return dense_rows(source, source.kmeans_plusplus(first_row, draws))


def kmeans_parallel(source: Source, n_clusters: int, random_state: np.random.RandomState) -> Array:
    return dense_rows(source, pick_rows(source, n_clusters, random_state))


def random_rows(source: Source, n_clusters: int, random_state: np.random.RandomState) -> Array:
    probabilities = _probabilities(source)
    n_eligible = np.count_nonzero(probabilities)
    if n_eligible < n_clusters:
        raise ValueError(
            f"init='random' needs n_clusters={n_clusters} rows of positive sample_weight, "
            f"but there are only {n_eligible}."
        )
    rows = random_state.choice(len(probabilities), n_clusters, replace=False, p=probabilities)
    return dense_rows(source, rows)


NAMED_INITS = {"k-means++": kmeans_plusplus, "k-means||": kmeans_parallel, "random": random_rows}


def _probabilities(source: Source) -> Array:
    weights = np.ones(source.shape[0]) if source.weights is None else source.weights
    return weights / weights.sum()


def _draw_row(source: Source, random_state: np.random.RandomState) -> int:
    """Equal `random_state.choice(n, p=w / w.sum())`, mostly without its passes over n values."""
    n_rows = source.shape[0]
    draw = random_state.random_sample()
    position = draw * n_rows
    # `choice` searches a running sum, whose rounding moves a boundary by less than this.
    doubt = position * (n_rows + 4) * 2.0**-52
    if source.weights is None and doubt < position % 1 < 1 - doubt:
        return int(position)
    running = _probabilities(source).cumsum()
    return int(np.searchsorted(running / running[-1], draw, side="right"))
