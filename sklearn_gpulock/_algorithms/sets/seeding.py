"""Starting centres for many sets, each from the draws that it would get alone."""

from collections.abc import Iterator

import numpy as np

from ..._core.arrays import Array
from ..._core.sets import Sets
from ..._core.weights import HostWeights
from ..seeding import PlusPlusDraws, distinct_rows


def kmeans_plusplus(data: Sets, n_clusters: int, state: np.random.RandomState) -> Iterator[Array]:
    while True:
        draws = PlusPlusDraws.of(n_clusters, state)
        if data.weights is None:
            first_rows = HostWeights(None, data.shape[1]).draw(draws.first)
        else:
            first_rows = _draw(_shares(data.weights), draws.first[np.newaxis])[:, 0]
        first_rows = np.broadcast_to(first_rows, data.shape[0])
        centers = data.take(data.kmeans_plusplus(first_rows, draws.further))
        if data.is_spherical:  # with no distinct row left, a seeding may name a row of zeros
            centers = np.where(centers.any(axis=2, keepdims=True), centers, centers[:, :1])
        yield centers


def random_rows(data: Sets, n_clusters: int, state: np.random.RandomState) -> Iterator[Array]:
    weights = data.weights
    while weights is None or len(weights) == 1:
        shared = HostWeights(None if weights is None else weights[0], data.shape[1])
        yield data.take(distinct_rows(shared, n_clusters, state)[np.newaxis])

    # A set draws again for each row that came up twice, so each has its own place in the draws.
    draws, n_used, slots = np.empty(0), np.zeros(len(weights), np.int64), np.arange(n_clusters)
    while True:
        shares, rows = _shares(weights), np.empty((len(weights), n_clusters), np.int64)
        n_found = np.zeros_like(n_used)
        while len(sets := np.flatnonzero(n_found < n_clusters)):
            missing = n_clusters - n_found[sets]
            n_further = max(int((n_used[sets] + missing).max()) - len(draws), 0)
            draws = np.append(draws, state.random_sample(n_further))
            # Those that miss fewer repeat their last draw.
            places = np.minimum(slots[: missing.max()], missing[:, np.newaxis] - 1)
            drawn = _draw(shares[sets], draws[n_used[sets, np.newaxis] + places])
            is_new = _is_first(drawn)
            owners = sets[is_new.nonzero()[0]]
            ranks = (is_new.cumsum(axis=1) - 1)[is_new]
            rows[owners, n_found[owners] + ranks] = drawn[is_new]
            shares[owners, drawn[is_new]] = 0
            n_used[sets] += missing
            n_found[sets] += is_new.sum(axis=1)
        yield data.take(rows)


SET_INITS = {"k-means++": kmeans_plusplus, "random": random_rows}
"""The named seedings that serve many sets at once. Each yields centres for every restart."""


def count_below(running: Array, targets: Array) -> Array:
    """Do as `searchsorted` does, for each line of running sums that ends in its largest target."""
    n_lines, length = running.shape
    if n_lines <= 2 * length.bit_length():  # then a call for each line is fewer calls
        lines = zip(running, np.broadcast_to(targets, (n_lines, targets.shape[1])), strict=True)
        return np.array([line.searchsorted(own) for line, own in lines])
    starts = np.arange(0, running.size, length).reshape(n_lines, 1)
    found, flat = starts + np.zeros(targets.shape, np.intp), running.ravel()
    while length > 1:
        half = length // 2
        found += half * (flat[half - 1 :].take(found) < targets)
        length -= half
    return found - starts


def _shares(weights: Array) -> Array:
    return weights / weights.sum(axis=1, keepdims=True)


def _draw(shares: Array, draws: Array) -> Array:
    """Do as `HostWeights.draw` does."""
    running = shares.cumsum(axis=1)
    return count_below(running / running[:, -1:], np.nextafter(draws, 1))


def _is_first(lines: Array) -> Array:
    """Mark the values that no earlier one of their line equals."""
    order, is_first = lines.argsort(kind="stable"), np.empty(lines.shape, bool)
    differs = np.diff(np.take_along_axis(lines, order, axis=1), prepend=-1) != 0
    np.put_along_axis(is_first, order, differs, axis=1)
    return is_first
