"""What the loop asks of the rows it clusters. Each back end supplies one `Source`."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, TypeAlias

from numpy.typing import NDArray

from .fixed_point import Grid
from .survey import FeatureSummary, Frame

Array: TypeAlias = NDArray[Any]
"""A NumPy array."""

DeviceArray: TypeAlias = Any
"""An array in the source's own memory: NumPy on the CPU, CuPy on the GPU."""


@dataclass(frozen=True)
class Fit:
    """What is fitted, in terms that no longer depend on the estimator."""

    n_clusters: int
    max_iter: int
    threshold: float
    """The fit stops once the summed squared centre shift is within this."""
    grid: Grid
    frame: Frame
    m: float | None = None
    """The exponent of fuzzy c-means, or None for k-means."""


class Status(IntEnum):
    """Where a run stands. `kernels/progress.cuh` uses the same numbers."""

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

    def after_update(self, shift: float, fit: Fit) -> "Progress":
        """Count an iteration that moved the centres by `shift`, and apply the stopping rule."""
        n_iter = self.n_iter + 1
        if not self.moved:
            status = Status.LABELS_SETTLED
        elif shift <= fit.threshold:
            status = Status.SHIFT_SETTLED
        elif n_iter >= fit.max_iter:
            status = Status.OUT_OF_ITERATIONS
        else:
            status = Status.RUNNING
        return Progress(status, n_iter, self.moved, shift)


class Quality(NamedTuple):
    inertia: float
    n_used: int
    """How many clusters hold at least one row, of any weight."""


class FuzzyQuality(NamedTuple):
    """Sums over rows `i` and centres `j`, neither of them divided by anything."""

    objective: float
    """The sum of `w_i u_ij^m d_ij^2`."""
    squared_memberships: float
    """The sum of `w_i u_ij^2`."""


class Descent(Protocol):
    """One descent from one set of centres: its centres, totals and progress.

    `sweep` and `update` may only queue their work. Both do nothing unless the status is
    `RUNNING`, so the loop can queue more iterations than turn out to be needed.
    """

    def sweep(self) -> None:
        """Bring the totals in line with the current centres."""

    def update(self) -> None:
        """Move the centres to their means and advance the progress."""

    def progress(self) -> Progress:
        """Wait for the queued work. Call this before reading anything else."""

    def centers(self) -> Array:
        """Return the current centres, which later iterations will not overwrite."""


class Run(Descent, Protocol):
    """A descent of k-means.

    A sweep labels every row, and carries the rows whose label changed between the totals.
    If a cluster then has no weight, the update sets `EMPTY_CLUSTER` and changes nothing else.
    """

    def totals(self) -> Array:
        """Return a copy of the running totals, laid out as `Grid` describes."""

    def labels(self) -> DeviceArray:
        """Return the int32 labels of the latest sweep."""

    def resume(self, centers: Array, progress: Progress) -> None:
        """Finish an iteration that an empty cluster paused."""


class Cover(Protocol):
    """Each row's nearest among a growing list of candidate rows, the earliest on a tie."""

    def add(self, rows: Array) -> None:
        """Append the rows of these numbers to the candidates."""

    def draw(self, draws: Array) -> Array:
        """Draw a row per uniform number, as in `Source.kmeans_plusplus`, if any mass is left."""

    def owners(self) -> Array:
        """Return the place of each row's nearest candidate in the list."""


class Source(Protocol):
    """The rows, their weights and the arithmetic on them.

    Centres go in and come out as C-ordered NumPy arrays of the source's dtype.
    """

    shape: tuple[int, int]
    dtype: Any
    weights: Array | None
    """float64 on the host, or None when every row weighs 1."""

    def take(self, rows: Array) -> Any:
        """Copy some rows to the host: as CSR from a sparse source, else as NumPy."""

    def summarize(self, origin: Array) -> FeatureSummary:
        """Make one pass over all rows. NaN and infinity show in the result, unannounced."""

    def peak(self) -> float:
        """Return the largest magnitude, faster than `summarize`. It is finite only if all are."""

    def prepare(self, frame: Frame, n_clusters: int) -> None:
        """Set up the screen, before any of the methods below and again for other centres."""

    def kmeans_plusplus(self, first_row: int, draws: Array) -> Array:
        """Return the row numbers that greedy k-means++ picks, `first_row` included.

        `draws` holds a row of uniform numbers for each further centre. A row's mass is its
        weight times its float64 squared distance to the nearest centre so far. Each draw names
        the first row at which the running mass reaches `draw * total mass`. Of those candidates
        the first wins whose remaining total is within `POTENTIAL_TIE` of the least.
        """

    def cover(self, most_at_once: int) -> Cover:
        """Begin a cover to which at most so many candidates are added at a time."""

    def pair(self, rows: Array, others: Array) -> tuple[Array, Array]:
        """Return each row's nearest among `others`, by place, and the exact squared distance."""

    def iterations_per_look(self) -> int:
        """How many iterations to queue between two looks at the progress."""

    def runs_at_once(self) -> int:
        """How many runs are worth advancing side by side."""

    def start(self, centers: Array, fit: Fit) -> Run: ...

    def start_fuzzy(self, centers: Array, fit: Fit) -> Descent:
        """Begin fuzzy c-means, which always reports `moved` and never `EMPTY_CLUSTER`.

        A centre becomes the mean of the rows weighted by `w u^m`, however tiny all of those are.
        It stays only if no row pulls on it: every weighted row sits exactly on another centre.
        """

    def nearest(self, centers: Array) -> DeviceArray:
        """Return each row's exact label, as int32."""

    def quality(self, centers: Array, labels: DeviceArray) -> Quality:
        """Sum weighted float64 direct differences, to the same bits on every call."""

    def farthest(self, centers: Array, labels: DeviceArray, count: int) -> tuple[Array, Array]:
        """Return numbers and labels of up to `count` rows, farthest from their centres first.

        Distances are the exact ones that decide labels, and ties go to the lowest row. Rows at
        distance 0 or of weight 0 are left out.
        """

    def distances(self, centers: Array) -> DeviceArray:
        """Return the Euclidean distance of every row to every centre, in the source's dtype."""

    def memberships(self, centers: Array, m: float) -> DeviceArray:
        """Return every row's membership of every cluster, typed and placed as `distances` is."""

    def fuzzy_quality(self, centers: Array, m: float) -> Callable[[], FuzzyQuality]:
        """Return what waits for the result, so that other work can be queued behind it."""

    def entropy(self, centers: Array, m: float) -> float:
        """Return minus the sum of `w_i u_ij ln u_ij`."""

    def silhouette(self, centers: Array) -> float:
        """Return the sum of `w_i (b_i - a_i) / b_i`, given at least two centres.

        `a` and `b` are the Euclidean distances to the nearest and the second-nearest centre.
        A row with `b = 0` adds nothing.
        """

    def to_host(self, array: DeviceArray) -> Array: ...
