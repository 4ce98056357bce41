"""What sweeps, measurements and whole fits return."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from .arrays import Array, DeviceArray
from .scaling import Scaling


class Status(IntEnum):
    """Where a run stands. `runtime/progress.cuh` uses the same numbers."""

    RUNNING = 0
    EMPTY_CLUSTER = 1
    LABELS_SETTLED = 2
    SHIFT_SETTLED = 3
    OUT_OF_ITERATIONS = 4


class Progress(NamedTuple):
    status: Status = Status.RUNNING
    n_iter: int = 0
    """Completed iterations. One paused by an empty cluster is not yet counted."""
    moved: bool = False
    """Whether the latest sweep changed a label. The first always does, as does a fuzzy one."""
    shift: float = 0.0


class Quality(NamedTuple):
    inertia: float
    is_used: Array
    """Whether each cluster holds at least one row, of any weight."""


class FuzzyQuality(NamedTuple):
    """The sums of `w_i u_ij^m d_ij^2` and of `w_i u_ij^2`, over rows `i` and centres `j`.

    The first counts any noise cluster as a centre. For the second, a row's noise is shared evenly
    among the centres, so that noise never passes for a crisp cluster.
    """

    objective: float
    squared_memberships: float


class Farthest(NamedTuple):
    rows: Array
    labels: Array
    squared: Array


class WeightedMeans(NamedTuple):
    """Each cluster's rows, weighted by `w` or by `w u^m`, in float64."""

    means: Array
    """Any finite value for a cluster without weight."""
    log2_weights: Array
    """As logarithms, because a sum of `w u^m` may underflow."""


class History(NamedTuple):
    """What centres do not tell of the rows behind them, in float64. Pickles hold it by position.

    A cluster's mean is `centre * length + remainder`. Without the remainder, rounding a float32
    centre would swallow every step that is smaller than its last place.
    """

    log2_weights: Array
    lengths: Array | float = 1.0
    """A column. It differs from 1 only if the centres are unit vectors."""
    remainders: Array | float = 0.0
    idle_batches: Array | float = 0.0
    """The batches since each cluster last had a row. One too small to expect any counts in part."""
    shares: Array | float = 0.0
    """Each cluster's share of the weight when it last had a row of a batch, or 0 if it had none."""
    has_warned: bool = False
    """Whether the user has been told of idle clusters."""


class Clustering(NamedTuple):
    """Final centres and what is known of them. `Objective.finish` fills in what is missing."""

    centers: Array
    progress: Progress
    total_weight: float
    history: History = History(np.empty(0))
    labels: DeviceArray = None
    quality: Any = None
    """What waits for a `Quality`. Until then the host's work runs beside the device's."""
    fuzzy_quality: Any = None
    """What waits for a `FuzzyQuality`, if the objective measures one."""
    scaling: Scaling | None = None
    """The one in which the rows were labelled, if it is likely to suit later rows too."""
    coinciding: Sequence[Array] = ()
    """The numbers of the centres in each group that has run together, if the objective looks."""
    is_cut_short: bool = False
    """Whether a few far rows made `tol` stop the run early."""
    prices: Array | None = None
    """What a label adds to each centre's squared distance, if the clusters' sizes are bounded."""
