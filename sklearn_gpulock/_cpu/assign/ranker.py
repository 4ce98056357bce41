"""Finds rows' two lowest scores: from all centres, or from the movers and the earlier scores.

The movers are the centres that have changed. The others score as they did, so a row's lowest other
score is at least the lesser of the earlier one and that among the movers.
"""

from typing import NamedTuple

import numpy as np

from ..._core.arrays import Array
from ..runtime.threads import Selection, count_of, select
from .ranking import own_and_lowest_other, two_lowest
from .scaled_rows import ScaledRows
from .screen import Screen

# Beyond this share of the rows, picking them out takes longer than doing the others too.
_MOST_PICKED = 0.75
# In steps of the product: what ranking a score costs, and storing a row's bounds.
RANKING_COST, _STORING_COST = 36, 1000
# Reading a row for a product takes as long as so many centres.
_READING_CENTERS = 24
# Kept ranks take 12 bytes a row, which from so many features and centres on they repay.
_FEATURES_TO_KEEP, _CENTERS_TO_KEEP = 32, 48
# The movers must save this share of the time, as the rows that change label are ranked twice.
_LEAST_SAVING = 0.05


class Ranks(NamedTuple):
    screen: Screen
    rows: Selection
    labels: Array
    lowest: Array
    """Two lines: each row's score for its label, and no more than its lowest other score."""


class Ranker:
    """Serves one span of rows and one number of centres."""

    def __init__(self, scaled: ScaledRows, span: slice, first: Screen) -> None:
        self._scaled, self.span = scaled, span
        self._kept: Ranks | None = None
        is_wide = not scaled.rows.is_sparse and scaled.rows.width >= _FEATURES_TO_KEEP
        self._latest = first if is_wide and len(first) >= _CENTERS_TO_KEEP else None
        """The screen before this one, if ranks are to be kept."""

    def rank(self, screen: Screen, rows: Selection, known: Array | None = None) -> Ranks:
        """Confirming `known` labels takes fewer passes over the scores than finding them."""
        scaled, n_rows, dtype = self._scaled, count_of(rows), self._scaled.expansion.dtype
        labels = np.empty(n_rows, np.int32) if known is None else known
        lowest = np.empty((2, n_rows), dtype)

        def rank(part: slice) -> None:
            scores = screen.scores(scaled.read(select(rows, part)))
            if known is None:
                labels[part] = two_lowest(scores, lowest[:, part])
            else:
                own_and_lowest_other(scores, labels[part], lowest[:, part])

        scaled.share_products(rank, n_rows, len(screen), dtype)
        return Ranks(screen, rows, labels, lowest)

    def keep(self, ranks: Ranks) -> Ranks:
        """Keep the ranks of the whole span, or correct them by some rows' for the same screen."""
        if isinstance(ranks.rows, slice):
            self._kept = None if self._latest is None else ranks
        elif self._kept is not None and self._kept.screen is ranks.screen:
            places = ranks.rows - self.span.start
            self._kept.labels[places], self._kept.lowest[:, places] = ranks.labels, ranks.lowest
        return ranks

    def stop_keeping(self) -> None:
        self._kept = self._latest = None

    def by_movers(self, screen: Screen, n_stale: int) -> Ranks | None:
        """Confirm all the kept labels, if that is the fastest way to rank so many stale rows."""
        if (kept := self._kept) is None:
            return None
        movers = screen.movers(kept.screen)
        otherwise = min(self._picking_cost(screen, n_stale), self._cost(len(screen)))
        if self._cost(len(movers)) > (1 - _LEAST_SAVING) * otherwise:
            return None
        lines = np.full(len(screen), len(movers), np.int32)
        lines[movers] = np.arange(len(movers))
        own_lines = lines.take(kept.labels, mode="clip")
        lowest = self.rank(screen.only(movers), self.span, own_lines).lowest
        np.copyto(lowest[0], kept.lowest[0], where=own_lines == len(movers))
        np.minimum(lowest[1], kept.lowest[1], out=lowest[1])
        self._latest = screen
        return Ranks(screen, self.span, kept.labels, lowest)

    def widen(self, screen: Screen, stale: Selection) -> Selection:
        """Return the stale rows, or all if that is faster: now, or by the movers from now on."""
        cost = self._cost(len(screen))
        if self._latest is not None:
            cost = min(cost, 2 * self._cost(len(screen.movers(self._latest))))
            self._latest = screen
        return self.span if cost < self._picking_cost(screen, count_of(stale)) else stale

    def _cost(self, n_centers: int) -> int:
        """Return what a row costs, in steps of the product."""
        width = self._scaled.rows.width
        return (n_centers + _READING_CENTERS) * (width + RANKING_COST) + _STORING_COST

    def _picking_cost(self, screen: Screen, n_stale: int) -> float:
        return self._cost(len(screen)) * n_stale / (count_of(self.span) * _MOST_PICKED)
