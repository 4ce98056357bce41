"""What the algorithms ask of a back end that works on many data sets of one shape at once.

Every array has a leading axis of sets, and so has each value in a `Fit`, `DataStatistics`,
`Scaling` or `Grid` that depends on the rows. Each set gets the bits that it would alone.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from .arrays import Array, DeviceArray
from .protocols import Fit
from .scaling import Scaling
from .statistics import FeatureSummary


def of_sets(values: Any, numbers: Array) -> Any:
    """Select some sets' values, unless all share theirs: as None, or on an axis of length 1."""
    return values if values is None or len(values) == 1 else values[numbers]


class SetProgress(NamedTuple):
    """The fields of each run's `Progress`."""

    status: Array
    n_iter: Array
    shift: Array


class SetResults(NamedTuple):
    centers: DeviceArray
    labels: DeviceArray
    inertia: Array
    is_used: Array
    status: Array
    n_iter: Array
    shift: Array


class SampleDescriptions(NamedTuple):
    origins: Array
    spread: Callable[[], Array]
    typical_radii: Array
    """Only speed depends on these, so fewer rows may serve."""


class Sets(Protocol):
    """Dense data sets that one device holds. `Dataset` explains what is not explained here."""

    shape: tuple[int, int, int]
    dtype: Any
    is_spherical: bool
    weights: Array | None
    """On the host. The sets may share them."""

    def take(self, rows: Array) -> Array:
        """Copy rows of each set to the host. The sets may share the numbers."""

    def describe_sample(self, rows: Array, sizes: Array) -> SampleDescriptions:
        """Describe the first so many of these rows, as `Sample` does."""

    def summarize(self, origins: Array) -> Callable[[], FeatureSummary]: ...

    def set_scaling(self, scaling: Scaling, max_abs: Array) -> None: ...

    def kmeans_plusplus(self, first_rows: Array, draws: Array) -> Array:
        """Return what `greedy_rows` would. The sets share the draws."""

    def start(self, fit: Fit, centers: DeviceArray) -> "SetRuns":
        """Begin a run of k-means on each set. The centres are on the host or on this device."""

    def several_nearest(self, centers: Array, n_nearest: int) -> tuple[DeviceArray, DeviceArray]:
        """Do as `CenterSearch.several_nearest` does."""

    def to_host(self, array: DeviceArray) -> Array: ...


class SetRuns(Protocol):
    """A `Run` of k-means for each set."""

    def advance(self) -> SetProgress:
        """Make one or more iterations of the runs that are running."""

    def paused(self, numbers: Array) -> tuple[Array, Array, Array]:
        """Copy to the host some paused runs' totals, labels and exact squared distances."""

    def resume(self, numbers: Array, totals: Array) -> None:
        """Finish the paused iteration of some runs, as if they had these totals."""

    def finish(self) -> tuple[DeviceArray, DeviceArray, Array, Array]:
        """Return the final centres, and by them the labels and the fields of a `Quality`."""
