"""Reads labels off a (centres, rows) table. For few centres, sums are far faster than `argmin`."""

from functools import lru_cache

import numpy as np

from ..._core.arrays import Array

# `argmin` pays for each row, which takes this many centres to be worth it.
MANY_CENTERS = 512


def sole_candidates(candidates: Array) -> Array:
    """Return each row's candidate. A row with none or several gets a number beyond the centres."""
    codes = _codes(len(candidates))
    labels: Array = np.einsum("i,ij->j", codes, candidates.view(np.uint8))
    labels -= codes[0]
    return labels


@lru_cache(maxsize=1)
def _codes(n_centers: int) -> Array:
    """One code is below twice the count and any two are above it. No code at all wraps round."""
    return np.arange(n_centers, 2 * n_centers, dtype=np.min_scalar_type(2 * n_centers**2))


def two_lowest(scores: Array, lowest: Array) -> Array:
    """Write each row's two lowest scores to the lines of `lowest`, and return the first's centre.

    `scores` is a contiguous (centres, rows) table, and is overwritten. Where the two scores are
    equal or NaN, the centre means nothing and may not exist.
    """
    n_centers, n_rows = scores.shape
    flat = scores.ravel("K")
    if scores.flags.f_contiguous:
        starts = np.arange(0, scores.size, n_centers)
        labels: Array = scores.argmin(axis=0)
        places = starts + labels
        lowest[0] = flat[places]
        flat[places] = np.inf
        lowest[1] = flat[starts + scores.argmin(axis=0)]
        return labels

    scores.min(axis=0, out=lowest[0])
    numbers = np.arange(n_centers, dtype=np.min_scalar_type(n_centers - 1))
    # A tie adds up to a wrong number, but then one of the tied scores is left to come second.
    labels = np.einsum("i,ij->j", numbers, (scores == lowest[0]).view(np.uint8))
    places = np.arange(0, scores.size, n_rows).take(labels, mode="clip")
    places += np.arange(n_rows)
    flat[places] = np.inf
    scores.min(axis=0, out=lowest[1])
    return labels


def own_and_lowest_other(scores: Array, labels: Array, lowest: Array) -> None:
    """Write each row's score for its label and its lowest other to the lines of `lowest`.

    `scores` is a contiguous (centres, rows) table, and is overwritten.
    """
    center_step, row_step = (1, len(scores)) if scores.flags.fnc else (len(labels), 1)
    flat, places = scores.ravel("K"), np.multiply(labels, center_step, dtype=np.intp)
    places += np.arange(0, len(labels) * row_step, row_step)
    flat.take(places, out=lowest[0], mode="clip")
    flat[places] = np.inf
    scores.min(axis=0, out=lowest[1])
