"""Finds fuzzy centres that have run together, as the method makes them in many dimensions."""

import math

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from .._core.arrays import Array
from .._core.protocols import Dataset
from .._core.results import Clustering
from .._core.scaling import Sample

# Centres coincide within this fraction of the typical distance from a row to its nearest centre.
_COINCIDING = 0.03
# An m near 1 makes memberships tell nearer centres apart, so it is at most this times m - 1.
_COINCIDING_PER_M = 0.25
_CENTERS_AT_A_TIME, _SAMPLE_SIZE = 256, 1024


def coinciding_centers(data: Dataset, result: Clustering, m: float) -> list[Array]:
    """Return the numbers of the centres in each group of two or more that coincide."""
    centers = result.centers.astype(np.float64)
    fraction = min(_COINCIDING, _COINCIDING_PER_M * (m - 1))
    # The inertia, unlike the variance, leaves out the rows of weight 0.
    limit = fraction * math.sqrt(result.quality().inertia / result.total_weight)
    if len(centers) == 1 or not limit > 0:
        return []
    if np.square(centers - centers.mean(axis=0)).sum(axis=1).max() < limit**2:
        return [np.arange(len(centers))]
    neighbours, gaps = _earlier_neighbours(centers, limit)
    if not (gaps < limit).any():
        return []
    # Tight clusters can lie this close beside a broad one, so each group is judged by its own rows.
    labels, distances = _sample_distances(data, centers)
    names = _group_names(neighbours, gaps < limit)
    typical = _medians(names[labels], distances, len(centers))[names]
    names = _group_names(neighbours, gaps < np.minimum(limit, fraction * typical))
    return [np.flatnonzero(names == name) for name in np.flatnonzero(np.bincount(names) > 1)]


def _earlier_neighbours(centers: Array, limit: float) -> tuple[Array, Array]:
    """Order the centres along their widest feature. Return each one's nearest among those before
    it and the distance to that, which both hold only where that is within `limit`."""
    along = centers[:, np.ptp(centers, axis=0).argmax()]
    order = along.argsort(kind="stable")
    along, shifted = along[order], centers[order] - centers[order[len(order) // 2]]
    half_norms = np.einsum("ij,ij->i", shifted, shifted) / 2
    neighbours = np.empty_like(order)
    for start in range(0, len(order), _CENTERS_AT_A_TIME):
        part = slice(start, start + _CENTERS_AT_A_TIME)
        first = int(along.searchsorted(along[start] - limit))
        scores = half_norms[first : part.stop] - shifted[part] @ shifted[first : part.stop].T
        scores[~np.tri(len(scores), scores.shape[1], start - first - 1, bool)] = np.inf
        neighbours[order[part]] = order[first + scores.argmin(axis=1)]
    gaps = np.linalg.norm(centers - centers[neighbours], axis=1)
    return neighbours, np.where(neighbours == np.arange(len(order)), np.inf, gaps)


def _sample_distances(data: Dataset, centers: Array) -> tuple[Array, Array]:
    """Return the nearest centres of some rows, drawn by weight, and roughly how far they are."""
    rows = data.take(data.weights.draw((np.arange(_SAMPLE_SIZE) + 0.5) / _SAMPLE_SIZE))
    if not sparse.issparse(rows):
        origin = Sample.of(centers).origin
        rows, centers = rows - origin, centers - origin
    # scikit-learn's search would start its OpenMP threads, which takes longer than a fit on a GPU.
    scores = rows @ (-2 * centers.T)
    scores += row_norms(centers, squared=True)
    squared = scores.min(axis=1) + row_norms(rows.astype(np.float64), squared=True)
    return scores.argmin(axis=1), np.sqrt(np.maximum(squared, 0))


def _group_names(neighbours: Array, is_linked: Array) -> Array:
    """Name each group by its lowest number. Links lead to earlier centres, so they form trees."""
    roots = np.where(is_linked, neighbours, np.arange(len(neighbours)))
    while (roots != (higher := roots[roots])).any():
        roots = higher
    _, lowest, groups = np.unique(roots, return_index=True, return_inverse=True)
    return lowest[groups]


def _medians(names: Array, values: Array, n_names: int) -> Array:
    """A name that has no values gets infinity."""
    ordered, counts = values[np.lexsort((values, names))], np.bincount(names, minlength=n_names)
    middles = (counts.cumsum() - counts) + np.array([(counts - 1) // 2, counts // 2])
    return np.where(counts > 0, ordered.take(middles, mode="clip").mean(axis=0), np.inf)
