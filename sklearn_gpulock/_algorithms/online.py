"""Online updates: each batch adds its weighted sums to those of all earlier rows."""

from collections import defaultdict
from typing import Any

import numpy as np

from .._core.arrays import Array
from .._core.protocols import Dataset, Fit, Run, Start
from .._core.results import History
from .._core.sparse_totals import SparseTotals

# Every row gives every fuzzy cluster some weight. So far below the heaviest, it counts as none.
_NEGLIGIBLE_BITS = 20
# A cluster that can expect a row in each batch misses this many in a row once in 1e13 times.
_IDLE_BATCHES = 30


def log2_of(weights: Array) -> Array:
    return np.log2(weights, out=np.full(len(weights), -np.inf), where=weights > 0)


def history_after(run: Run) -> History:
    """Return the history behind the centres of a run that has stopped."""
    log2_weights, statistics = log2_of(run.cluster_weights()), run.fit.statistics
    if not statistics.is_spherical:
        return History(log2_weights)
    lengths = run.fit.objective.mean_lengths(run.sums(), statistics.grid)
    return History(log2_weights, lengths[:, np.newaxis])


def sums_under(centers: Array, fit: Fit, data: Dataset) -> Any:
    """Return the sums of one sweep, in the form that every device gives them."""
    batch = data.start([Start(data, fit, centers)])
    batch.sweep()
    sums = batch.runs[0].sums()
    return sums.toarray() if isinstance(sums, SparseTotals) else sums


def absorb_batch(
    data: Dataset, fit: Fit, centers: Array, history: History
) -> tuple[Array, History]:
    """Return the centres, in their own dtype, and the history after one sweep of these rows."""
    sums = sums_under(np.ascontiguousarray(centers, data.dtype), fit, data)
    batch = fit.objective.weighted_means(sums, fit.statistics.grid)
    log2_weights = np.logaddexp2(history.log2_weights, batch.log2_weights)
    is_used = batch.log2_weights > -np.inf
    with np.errstate(invalid="ignore"):  # for a cluster that has never had a row
        old_share, new_share = (
            np.exp2(each.log2_weights - log2_weights) for each in (history, batch)
        )
    # A step from the heavier side cancels nothing, and is exactly 0 between equal means.
    is_outweighed = is_used & ~(new_share < old_share)
    means = _scaled(centers, history.lengths).astype(np.float64)
    means += history.remainders
    heavier, steps = batch.means[is_outweighed], np.subtract(batch.means, means, out=batch.means)
    steps *= np.where(is_outweighed, -old_share, np.where(is_used, new_share, 0))[:, np.newaxis]
    means[is_outweighed] = heavier
    means += steps

    moved = fit.statistics.centers_from(means.astype(centers.dtype, order="C"), centers)
    moved[~is_used] = centers[~is_used]
    lengths = np.linalg.norm(means, axis=1, keepdims=True) if data.is_spherical else 1.0
    remainders = np.subtract(means, _scaled(moved, lengths), out=steps)
    idleness = _idleness(history, batch.log2_weights, log2_weights, data.weights.n_positive)
    return moved, History(log2_weights, lengths, remainders, *idleness, history.has_warned)


def _scaled(centers: Array, lengths: Array | float) -> Array:
    return centers if np.ndim(lengths) == 0 else centers * lengths


def _idleness(past: History, in_batch: Array, in_all: Array, n_rows: int) -> tuple[Array, Array]:
    """Return `idle_batches` and `shares` after a batch, given the logarithms of the weights."""
    has_rows = in_batch > in_batch.max() - _NEGLIGIBLE_BITS
    weights, even = np.exp2(in_all - in_all.max()), 1 / len(in_all)
    latest = np.where(weights > 0, np.minimum(weights / weights.sum(), even), even)
    shares = np.where(has_rows | (past.shares == 0), latest, past.shares)
    return np.where(has_rows, 0.0, past.idle_batches + np.minimum(n_rows * shares, 1)), shares


def idle_clusters(history: History) -> Array:
    """Return the clusters that have gone without a row for far longer than chance explains."""
    if np.max(history.idle_batches) < _IDLE_BATCHES:
        return np.empty(0, np.intp)
    return np.flatnonzero(history.idle_batches >= _IDLE_BATCHES / 2)  # these will soon follow


def no_history(n_clusters: int) -> History:
    return History(np.full(n_clusters, -np.inf))


def history_for(centers: Array, earlier: Array, history: History) -> History:
    """Carry the history of the `earlier` centres over to those that the user has made of them.

    An unchanged centre keeps its own, wherever it now stands. An edited one keeps the weight of
    its index, unless an unchanged centre claims that.
    """
    if centers.shape[1] != earlier.shape[1]:
        return no_history(len(centers))
    with np.errstate(over="ignore"):
        earlier = earlier.astype(centers.dtype, copy=False)
    if np.array_equal(centers, earlier):
        return history
    unchanged = _places_among(centers, earlier)
    indices = np.arange(len(centers))
    is_free = (indices < len(earlier)) & ~np.isin(indices, unchanged)
    sources = np.where((unchanged < 0) & is_free, indices, unchanged)

    def carry(values: Any, places: Array, otherwise: float) -> Any:
        if np.ndim(values) == 0:
            return values
        carried = values[places]
        carried[places < 0] = otherwise
        return carried

    return History(
        carry(history.log2_weights, sources, -np.inf),
        carry(history.lengths, sources, 1),
        carry(history.remainders, unchanged, 0),
        carry(history.idle_batches, unchanged, 0),
        carry(history.shares, unchanged, 0),
        history.has_warned and bool((unchanged >= 0).all()),
    )


def _places_among(centers: Array, earlier: Array) -> Array:
    """Pair centres with equal earlier ones, at their own index if possible. The rest get -1."""
    places, n_both = np.full(len(centers), -1), min(len(centers), len(earlier))
    stayed = np.flatnonzero((centers[:n_both] == earlier[:n_both]).all(axis=1))
    places[stayed] = stayed
    unclaimed = defaultdict(list)
    for place in np.delete(np.arange(len(earlier)), stayed)[::-1]:
        unclaimed[(earlier[place] + 0).tobytes()].append(place)  # adding 0 turns -0.0 into 0.0
    for index in np.flatnonzero(places < 0):
        if equal := unclaimed.get((centers[index] + 0).tobytes()):
            places[index] = equal.pop()
    return places
