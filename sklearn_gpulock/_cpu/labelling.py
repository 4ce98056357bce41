"""Exact labels: a float32 screen, a float64 one for the rows in doubt, then direct differences."""

import numpy as np

from .._engine.protocols import Array
from .distances import direct_table, is_tiny
from .expansion import Expansion
from .rows import Block, Rows, Ruler
from .screen import LARGEST_ERROR, Screen, relative_error
from .threads import Workers, chunks


class Labeller:
    def __init__(self, rows: Rows, workers: Workers, origin: Array | None, scale: float) -> None:
        self._rows, self._workers = rows, workers
        self._fine = Expansion(np.float64, origin)
        self._coarse = Expansion(np.float32, origin, scale)
        # Sparse rows cannot be centred, and their product gains little from float32.
        if rows.is_sparse or relative_error(self._coarse.dtype, rows.shape[1]) >= LARGEST_ERROR:
            self._coarse = self._fine
        self._margins: Array | None = None

    def nearest(self, centers: Array) -> Array:
        n_rows, n_features = self._rows.shape
        if not self._rows.is_sparse and is_tiny(n_rows, n_features, len(centers)):
            with np.errstate(all="ignore"):
                table = direct_table(self._rows.read(slice(0, n_rows)), centers)
            return table.argmin(axis=0).astype(np.int32)

        labels = np.empty(n_rows, np.int32)
        screen = Screen(self._coarse, centers)
        doubtful = self._label_clear_rows(screen, len(centers), labels)
        if len(doubtful):
            if self._coarse is not self._fine:
                screen = Screen(self._fine, centers)
            self._label_doubtful_rows(screen, centers, doubtful, labels)
        return labels

    def _label_clear_rows(self, screen: Screen, n_clusters: int, labels: Array) -> Array:
        """Label the rows that are left with one candidate, and return the numbers of the rest."""
        rows, expansion, known = self._rows, self._coarse, self._margins
        margins = np.empty(len(labels), expansion.dtype) if known is None else known

        def label(part: slice) -> Array:
            framed = expansion.frame_rows(rows.read(part))
            if known is None:
                margins[part] = screen.margins(framed)
            labels[part], unclear = _sole_candidates(screen.candidates(framed, margins[part]))
            return unclear + int(part.start)

        row_bytes = expansion.dtype.itemsize * max(rows.width, n_clusters)
        doubtful = np.concatenate(self._workers.map(label, chunks(len(labels), row_bytes)))
        self._margins = margins
        return doubtful

    def _label_doubtful_rows(
        self, screen: Screen, centers: Array, doubtful: Array, labels: Array
    ) -> None:
        rows, ruler = self._rows, self._rows.ruler(centers)

        def label(part: slice) -> None:
            block = rows.read(doubtful[part])
            framed = self._fine.frame_rows(block)
            candidates = screen.candidates(framed, screen.margins(framed))
            found, unclear = _sole_candidates(candidates)
            if len(unclear):
                found[unclear] = _recheck(ruler, block[unclear], candidates.T[unclear], rows.width)
            labels[doubtful[part]] = found

        self._workers.map(label, chunks(len(doubtful), 8 * max(rows.width, len(centers))))


def _sole_candidates(candidates: Array) -> tuple[Array, Array]:
    """Return each row's candidate, and the rows that have none or several.

    Sums of small integers along the centres are several times as fast as `argmax`.
    """
    n_clusters = len(candidates)
    small = np.min_scalar_type(n_clusters)
    ones = candidates.view(np.uint8).astype(small, copy=False)
    counts = np.add.reduce(ones, axis=0, dtype=small)
    numbered = ones * np.arange(n_clusters, dtype=small)[:, np.newaxis]
    return np.add.reduce(numbered, axis=0, dtype=small), (counts != 1).nonzero()[0]


def _recheck(ruler: Ruler, block: Block, candidates: Array, width: int) -> Array:
    """Decide by direct differences, given a (rows, centres) mask of candidates."""
    candidates[~candidates.any(axis=1)] = True
    rows, labels = candidates.nonzero()
    squared = np.full(candidates.shape, np.inf)
    for part in chunks(len(rows), 8 * width):
        squared[rows[part], labels[part]] = ruler.exact(block[rows[part]], labels[part])
    nearest: Array = squared.argmin(axis=1)
    return nearest
