"""K-means in plain float64 and exact fractions. It shares no code with the package."""

import math
from fractions import Fraction

import numpy as np

SUM_ERROR = {"float32": 2.0**-30, "float64": 2.0**-50}
"""How far a centre may be from the exact mean beyond rounding, in units of the spread."""


def squared_distances(X, centers):
    """Sum the squared differences in feature order, one rounding per operation."""
    X, centers = np.asarray(X, np.float64), np.asarray(centers, np.float64)
    total = np.zeros((len(X), len(centers)))
    for feature in range(X.shape[1]):
        difference = X[:, feature, np.newaxis] - centers[:, feature]
        total += difference * difference
    return total


def labels(X, centers):
    """Return the nearest centre of each row, the lowest index on a tie."""
    return squared_distances(X, centers).argmin(axis=1)


def inertia(X, centers, weights=None):
    nearest = squared_distances(X, centers).min(axis=1)
    return math.fsum(nearest if weights is None else nearest * weights)


def exact_mean(rows, weights=None):
    """Return the weighted mean of some rows as one `Fraction` per feature."""
    values, unit = _as_integers(rows)
    shares, _ = _as_integers(np.ones(len(rows)) if weights is None else weights)
    return [Fraction(total, shares.sum()) * unit for total in shares @ values]


def typical_spread(X):
    """Return each feature's median distance from its median, among the values that differ."""
    deviations = np.abs(X - np.quantile(X, 0.5, axis=0, method="lower"), dtype=np.float64)
    return np.array([np.median(each[each > 0]) if each.any() else 0.0 for each in deviations.T])


def members_after_relocation(X, centers, weights=None):
    """Return the cluster whose mean each row enters in an update that starts from `centers`."""
    weights = np.ones(len(X)) if weights is None else weights
    distances = squared_distances(X, centers)
    members, nearest = distances.argmin(axis=1), distances.min(axis=1)
    empty = np.setdiff1d(np.arange(len(centers)), members[weights > 0])
    movable = np.flatnonzero((nearest > 0) & (weights > 0))
    farthest_first = sorted(movable, key=lambda row: (-nearest[row], row))
    for cluster, row in zip(empty, farthest_first, strict=False):
        members[row] = cluster
    return members


def assert_centers_are_means(centers, X, members, weights=None):
    """Check each centre whose members have weight against their exact mean."""
    weights = np.ones(len(X)) if weights is None else weights
    slack = SUM_ERROR[centers.dtype.name] * typical_spread(X[weights > 0])
    for cluster in np.unique(members[weights > 0]):
        center, chosen = centers[cluster], members == cluster
        mean = exact_mean(X[chosen], weights[chosen])
        pairs = zip(center.tolist(), mean, strict=True)
        error = np.array([float(abs(Fraction(got) - exact)) for got, exact in pairs])
        # A hair over half a unit in the last place, as a quotient may be rounded twice.
        rounding = 0.5001 * np.spacing(np.abs(center)).astype(np.float64)
        assert (error <= rounding + slack).all(), f"centre {cluster} is off by {error}"


def assert_consistent(model, X, weights=None):
    """Check a fitted model's labels and inertia against its own centres."""
    np.testing.assert_array_equal(model.labels_, labels(X, model.cluster_centers_))
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    expected = inertia(X, model.cluster_centers_, weights)
    np.testing.assert_allclose(model.inertia_, expected, rtol=1e-12)


def _as_integers(values):
    """Return Python integers, and the power of two that turns them back into `values`."""
    fractions, exponents = np.frexp(np.asarray(values, np.float64))
    lowest = int(exponents.min())
    mantissas = (fractions * 2.0**53).astype(np.int64).astype(object)
    return mantissas << (exponents - lowest).astype(object), Fraction(2) ** (lowest - 53)
