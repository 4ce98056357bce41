"""What the algorithms ask of a back end, and what a back end asks of an objective.

Centres go in and come out as C-ordered NumPy arrays of the data set's dtype. A method that returns
a callable has only queued its work, and the call waits for the result.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from .arrays import Array, DeviceArray
from .fixed_point import Grid
from .fuzziness import Fuzziness
from .results import Clustering, Farthest, FuzzyQuality, Progress, Quality, WeightedMeans
from .scaling import Scaling
from .statistics import DataStatistics, Description, FeatureSummary
from .subsets import Subset
from .weights import HostWeights, Weights

Sweep = TypeVar("Sweep")


class Dataset(Protocol):
    """Rows and their weights, on one device or in blocks, and the way to the work on them."""

    shape: tuple[int, int]
    dtype: Any
    """float32 or float64. Rows that are stored in another type are read as this one."""
    is_spherical: bool
    """Whether rows are read as `unit_rows`. A row of zeros then has weight 0 and label 0."""

    @property
    def weights(self) -> Weights: ...

    def take(self, rows: Array) -> Any:
        """Copy some rows to the host: as CSR if they are sparse, else as NumPy."""

    def summarize(self, origin: Array) -> FeatureSummary:
        """Pass over all rows. NaN and infinity show in the result, unannounced."""

    def describe(self, sample: Array) -> Description:
        """Return what `describe_on_host` would for these rows' numbers, by the fastest means."""

    def summarize_positive(self, origin: Array) -> FeatureSummary:
        """Pass over the rows of positive weight."""

    def max_abs(self) -> Callable[[], float]:
        """Find the largest magnitude, which is finite only if all are."""

    def set_scaling(self, scaling: Scaling, max_abs: float) -> None:
        """Set up the screen, before any of the below. A repeat costs nothing."""

    @property
    def search(self) -> "CenterSearch": ...

    def distances(self, centers: Array) -> "CenterDistances": ...

    def own_distances(self, centers: Array, rows: Array | None = None) -> tuple[Array, Array]:
        """Return on the host each row's nearest centre, and the exact squared distance to it.

        Given the numbers of some `rows`, from least to largest, return those for them alone.
        """

    def visit_subsets(
        self, subsets: Sequence[Subset], visit: Callable[[list["Dataset"]], None]
    ) -> None:
        """Hand over the subsets in order, a few at a time, as data sets with this one's scaling."""

    def seeding(self, max_added: int, cap: float = math.inf) -> "SeedingState":
        """Begin a seeding to which at most so many rows are added at a time."""

    def kmeans_plusplus(self, seedings: Sequence["GreedyStart"]) -> list[Array]:
        """Return what `greedy_rows` would for each of these, by the fastest means."""

    def totals(self, fit: "Fit", labels: Array) -> Array:
        """Sum the rows as a hard sweep does, but under any int32 labels on the host."""

    def to_host(self, array: DeviceArray) -> Array: ...

    def start(self, starts: Sequence["Start"]) -> "RunBatch":
        """Begin some runs, each on this data set or on another of its kind and device."""


class CenterSearch(Protocol):
    """Exact nearest centres. Any `labels` are `nearest(centers)`, or None if not at hand."""

    def nearest(self, centers: Array, within: float = math.inf) -> DeviceArray:
        """Return each row's label, as int32: -1 if its squared distance is not `within` a limit."""

    def nearest_in_one_pass(self, centers: Array) -> DeviceArray | None:
        """Label unchecked rows, if one pass can also tell that the scaling suits their values.

        Once scaled, each value then lies within `2 ** 65` of the origin or of a centre.
        """

    def several_nearest(
        self, centers: Array, n_nearest: int, prices: Array | None = None
    ) -> tuple[DeviceArray, DeviceArray]:
        """Return each row's nearest centres as int32, and the float64 sums that rank them.

        Both have `n_nearest` columns, nearest first by the rule for labels. A row without a
        direction gets the first centres, in their own order. A centre's price, which is float64 and
        not negative, is the last term of its sums.
        """

    def own_costs(self, centers: Array, labels: Array, prices: Array) -> DeviceArray:
        """Return that sum for each row and the centre that any labels on the host name."""

    def assess(
        self, centers: Array, labels: DeviceArray | None, within: float = math.inf
    ) -> tuple[DeviceArray, Callable[[], Quality]]:
        """Label the rows and sum weighted float64 direct differences, to repeatable bits.

        Rows of label -1 are left out.
        """

    def cluster_errors(self, centers: Array, labels: DeviceArray, unit: float) -> Array:
        """Return each cluster's part of the inertia, as `units_by_cluster` counts it."""

    def farthest(self, centers: Array, labels: DeviceArray | None, count: int) -> Farthest:
        """Return up to `count` rows, by exact distance from their centres and then by number.

        Rows at distance 0 or of weight 0 are left out.
        """

    def pair(self, rows: Array, others: Array) -> tuple[Array, Array]:
        """Return each row's nearest among `others`, by place, and the exact squared distance."""

    def same_partition(self, labels: DeviceArray, others: DeviceArray, n_clusters: int) -> bool:
        """Say whether rows that share one of `labels` always share one of `others`."""


class CenterDistances(Protocol):
    """What follows from the distance of every row to every one of some centres."""

    def euclidean(self) -> DeviceArray: ...

    def memberships(self, fuzziness: Fuzziness) -> DeviceArray: ...

    def fuzzy_quality(self, fuzziness: Fuzziness) -> Callable[[], FuzzyQuality]: ...

    def entropy(self, fuzziness: Fuzziness) -> float:
        """Return minus the sum of `w_i u_ij ln u_ij`, with noise shared as in `FuzzyQuality`."""

    def silhouette(self) -> float:
        """Sum `w (b - a) / b` for each row's two least distances `a <= b`, where `b > 0`."""


class GreedyStart(NamedTuple):
    """What decides the picks of one greedy k-means++."""

    first_row: int
    draws: Array
    cap: float = math.inf
    """That of its `SeedingState`."""


class SeedingState(Protocol):
    """Each row's nearest among a growing list of seed rows, the earliest on a tie.

    A row's sampling weight is its weight times its float64 squared distance to that seed. One
    whose squared distance reaches the state's `cap` counts as that far, and belongs to no seed.
    """

    def add(self, rows: Array) -> None:
        """Append the rows of these numbers to the seeds."""

    def draw(self, draws: Array) -> Array:
        """Return, for each uniform number, the first row at which the running sampling weight
        reaches that share of its total. Return none if the total is 0."""

    def owned_weights(self) -> Array:
        """Return for each seed the weight of the rows that are nearest to it."""


class ResidentDataset(Dataset, Protocol):
    """A data set that one device holds whole. It can serve as a block of a larger one."""

    @property
    def weights(self) -> HostWeights: ...

    def potentials(
        self, centers: Array, closest: Array, weights: Array | None
    ) -> tuple[Array, Array]:
        """Sum `weights * min(closest, d^2)` by short segments of rows, good to 1e-14.

        Return a (centres, segments) table, and each segment's first row. All are on the host.
        """


class Fit(NamedTuple):
    """What is fitted, in terms that no longer depend on the estimator."""

    objective: "Objective"
    n_clusters: int
    statistics: DataStatistics
    max_iter: int = 1
    threshold: float = 0.0
    """A run stops once the summed squared centre shift is within this."""
    lock_strategy: str | None = None
    """A name in `STRATEGIES`, which only a GPU needs."""
    lock_type: str = "spin"


class Start(NamedTuple):
    data: Dataset
    fit: Fit
    centers: Array


class Run(Protocol):
    """The iterations from one start. Each is a sweep, which sums the rows, and an update.

    If the objective finds a cluster empty, the update sets `EMPTY_CLUSTER` and changes no more.
    """

    data: Dataset
    fit: Fit
    progress: Progress

    def centers(self) -> Array:
        """Return the current centres, which later iterations will not overwrite."""

    def sums(self) -> Any:
        """Return what the latest sweep summed. It may be the running sums, so leave it as it is."""

    def cluster_weights(self) -> Array:
        """Return each cluster's weight as of the latest update, in float64."""

    def labels(self) -> DeviceArray | None:
        """Return the int32 labels of the latest sweep, or None if the run keeps none."""

    def assess(self, labels_hold: bool) -> tuple[DeviceArray, Callable[[], Quality]]:
        """Do as `CenterSearch.assess` does, for a stopped run of k-means."""

    def farthest(self, count: int) -> Farthest:
        """In a paused iteration, do as `CenterSearch.farthest` does."""

    def totals_of(self, clusters: Array) -> Array:
        """In a paused iteration, return a copy of the totals of some clusters, in rising order."""

    def resume(self, clusters: Array, totals: Array) -> None:
        """Finish a paused iteration as if some clusters had these totals."""


class RunBatch(Protocol):
    """Runs that share each launch or pass over the rows. Each gets the bits that it would alone."""

    @property
    def runs(self) -> Sequence[Run]: ...

    def sweep(self) -> None:
        """Make a first sweep and no update."""

    def advance(self, max_iterations: int) -> None:
        """Make from one to so many iterations of the runs that are running."""


class Sweeps(NamedTuple, Generic[Sweep]):
    """The kinds of sweep that a back end can build."""

    hard: Callable[..., Sweep]
    """Sums each row into its nearest cluster's totals, as `Grid` lays them out."""
    fuzzy: Callable[..., Sweep]
    """Takes `fuzziness`, and sums `WeightedMeans` however tiny the weights `w u^m` are."""


class Objective(Protocol):
    """What a fit minimises. It is sent to Dask's workers, so it can be pickled."""

    name: str
    """Names its weights in the cost model."""
    score_name: str
    stores_distances: bool
    """Whether a sweep may hold some rows' distances to all centres."""
    most_cost: float
    """The squared distance beyond which a row costs no more, and belongs to no cluster."""

    def sweep_from(self, sweeps: Sweeps[Sweep]) -> Callable[..., Sweep]: ...

    def warm_up(self, fit: Fit) -> Fit | None:
        """Return what must first be fitted from starting centres that are rows, if anything."""

    def has_empty_cluster(self, sums: Any) -> bool: ...

    def update(self, sums: Any, part: slice, old: Array, statistics: DataStatistics) -> Array:
        """Return the new centres of a part of the clusters, whose `old` ones are given."""

    def cluster_weights(self, sums: Any, grid: Grid) -> Array: ...

    def weighted_means(self, sums: Any, grid: Grid) -> WeightedMeans: ...

    def mean_lengths(self, sums: Any, grid: Grid) -> Array:
        """Return the float64 lengths of the means, whose last bits may be off."""

    def score(self, data: Dataset, centers: Array, labels: DeviceArray | None = None) -> float:
        """Return the objective's value."""

    def evaluate(self, data: Dataset, result: Clustering, run: Run | None) -> Clustering:
        """Measure enough to compare a result, with the help of the run that gave it, if one did."""

    def improves(self, data: Dataset, result: Clustering, best: Clustering) -> bool: ...

    def finish(self, data: Dataset, best: Clustering, fit: Fit | None) -> Clustering:
        """Complete the winner of a fit, or without `fit` the result of an online update."""
