"""The k-means estimator."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from .._engine.loop import best_of_restarts, set_up_fit, set_up_prediction
from .._engine.protocols import Array, Source
from .._engine.seeding import NAMED_INITS
from .inputs import check_centers, check_rows, check_weights, home_gpu, in_kind_of
from .parameters import check_parameters
from .persistence import from_stored, to_stored
from .placement import open_source, plan_fit, plan_prediction

_AUTO_RESTARTS = 10


class KMeansLock(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Exact, repeatable k-means on the GPU or the CPU.

    It takes the place of :class:`sklearn.cluster.KMeans`. Each label is the centre that float64
    direct differences find nearest, and a seed gives the same result on every device.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"k-means++", "random"}, callable or array-like, default="k-means++"
        The starting centres: greedy k-means++, rows drawn by weight, the result of
        ``init(X, n_clusters, random_state=random_state)``, or an array of shape
        (n_clusters, n_features).
    n_init : "auto" or int, default="auto"
        How many starts to try; the lowest inertia wins. "auto" is 10 for "random" or a
        callable, and otherwise 1.
    max_iter : int, default=300
        The most iterations from one start.
    tol : float, default=1e-4
        A run stops when no label changes, or when the summed squared shift of the centres is
        within `tol` times the mean variance of the features.
    verbose : int, default=0
        If positive, print the inertia at each iteration. That slows the fit down.
    random_state : int, RandomState instance or None, default=None
        Drives the choice of starting centres.
    copy_x : bool, default=True
        Accepted for compatibility. `X` is never modified.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted for compatibility. Both give Lloyd's result.
    lock_strategy : str, default="auto"
        How GPU threads share the centre sums: "global_cluster", "global_dimension",
        "shared_cluster", "shared_dimension", "atomic", "partial_sums", "segmented", or "auto"
        for the one expected to be fastest. It changes the time and never the result. The CPU
        ignores it.
    lock_type : {"spin", "ticket"}, default="spin"
        The lock of the four locking strategies: test-and-test-and-set with back-off, or first
        come, first served.
    device : {"auto", "cpu", "cuda", "cuda:N"}, default="auto"
        Where to compute. "auto" takes a usable GPU for a named `lock_strategy`, for data
        already there and for large dense data, and otherwise the CPU.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres, always in NumPy.
    labels_ : array of shape (n_samples,)
        Each row's cluster, equal to ``predict(X)``. It lives where `X` does.
    inertia_ : float
        The weighted sum of squared distances from the rows to their centres.
    n_iter_ : int
        The iterations of the winning run.
    plan_ : object
        What ran: ``plan_.device``, ``plan_.lock_strategy`` and ``plan_.reason``.
    n_features_in_ : int
        The number of features seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` had string column names.

    Examples
    --------
    >>> from sklearn_gpulock import KMeansLock
    >>> model = KMeansLock(2, random_state=0).fit([[0.0], [2.0], [10.0], [12.0]])
    >>> model.cluster_centers_.ravel().tolist()
    [11.0, 1.0]
    >>> model.predict([[3.0], [9.0]]).tolist()
    [1, 0]
    """

    # Pickles then name the public path, and survive a move of this file.
    __module__ = "sklearn_gpulock"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        lock_strategy: str = "auto",
        lock_type: str = "spin",
        device: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.lock_strategy = lock_strategy
        self.lock_type = lock_type
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : {array-like, sparse matrix, GPU array} of shape (n_samples, n_features)
            The rows to cluster.
        y : Ignored
            Present for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            A non-negative weight for each row.

        Returns
        -------
        self : object
            The fitted estimator. A fit that fails leaves it as it was.
        """
        draft = copy.copy(self)
        draft._fit(X, sample_weight)
        self.__dict__ = draft.__dict__
        return self

    def _fit(self, X: Any, sample_weight: Any) -> None:
        check_parameters(self)
        rows = check_rows(self, X, reset=True)
        n_rows, n_clusters = rows.shape[0], int(self.n_clusters)
        if n_rows < n_clusters:
            raise ValueError(f"n_samples={n_rows} should be >= n_clusters={n_clusters}.")
        weights = check_weights(sample_weight, n_rows)
        seed, n_init = self._seeding(rows if home_gpu(X) is None else X, rows)
        if self.algorithm == "elkan" and n_clusters == 1:
            warnings.warn(
                "algorithm='elkan' doesn't make sense for a single cluster. Using 'lloyd' instead.",
                RuntimeWarning,
                stacklevel=3,
            )

        self.plan_ = plan_fit(rows, n_clusters, self.device, self.lock_strategy)
        with open_source(self.plan_, rows, weights, self.lock_type) as source:
            fit = set_up_fit(source, n_clusters, int(self.max_iter), float(self.tol))
            best = best_of_restarts(source, fit, partial(seed, source), n_init, bool(self.verbose))
            self.labels_ = in_kind_of(X, best.labels)
        self.cluster_centers_ = best.centers
        self.inertia_ = best.quality.inertia
        self.n_iter_ = best.n_iter

        if best.quality.n_used < n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({best.quality.n_used}) found smaller than "
                f"n_clusters ({n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _seeding(self, X: Any, rows: Any) -> tuple[Callable[[Source], Array], int]:
        """Return what makes one set of starting centres, and how often to call it."""
        init, n_clusters = self.init, int(self.n_clusters)
        random_state = check_random_state(self.random_state)

        if isinstance(init, str):
            seed = partial(NAMED_INITS[init], n_clusters=n_clusters, random_state=random_state)
            return seed, self._restarts(1 if init == "k-means++" else _AUTO_RESTARTS)

        if callable(init):

            def call_init(_: Source) -> Array:
                centers = init(X, n_clusters, random_state=random_state)
                return check_centers(centers, n_clusters, rows)

            return call_init, self._restarts(_AUTO_RESTARTS)

        given = check_centers(init, n_clusters, rows)
        if self._restarts(1) != 1:
            warnings.warn(
                "Explicit initial center position passed: performing only one init in "
                f"{type(self).__name__} instead of n_init={self.n_init}.",
                RuntimeWarning,
                stacklevel=4,
            )
        return lambda _: given, 1

    def _restarts(self, if_auto: int) -> int:
        return if_auto if self.n_init == "auto" else int(self.n_init)

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Call :meth:`fit` with these arguments and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Call :meth:`fit` with these arguments and return ``transform(X)``."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> Any:
        """Find each row's nearest centre, the lowest index on a tie.

        Parameters
        ----------
        X : {array-like, sparse matrix, GPU array} of shape (n_samples, n_features)
            The rows to label.

        Returns
        -------
        labels : int32 array of shape (n_samples,)
            It lives where `X` does.
        """
        with self._open_fitted(X) as (source, centers):
            return in_kind_of(X, source.nearest(centers))

    def transform(self, X: Any) -> Any:
        """Compute the Euclidean distance from each row to each centre.

        Parameters
        ----------
        X : {array-like, sparse matrix, GPU array} of shape (n_samples, n_features)
            The rows to measure.

        Returns
        -------
        distances : array of shape (n_samples, n_clusters)
            It lives where `X` does, and is float32 if both `X` and the centres are.
        """
        with self._open_fitted(X) as (source, centers):
            return in_kind_of(X, source.distances(centers))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Compute minus the inertia of `X` around the fitted centres.

        Parameters
        ----------
        X : {array-like, sparse matrix, GPU array} of shape (n_samples, n_features)
            The rows to score.
        y : Ignored
            Present for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            A non-negative weight for each row.

        Returns
        -------
        score : float
            Greater is better.
        """
        with self._open_fitted(X, sample_weight) as (source, centers):
            return -source.quality(centers, source.nearest(centers)).inertia

    @contextmanager
    def _open_fitted(self, X: Any, sample_weight: Any = None) -> Iterator[tuple[Source, Array]]:
        """Open `X` beside the centres, both in the wider of their two dtypes."""
        check_is_fitted(self)
        check_parameters(self, ["device"])
        rows = check_rows(self, X, reset=False)
        weights = check_weights(sample_weight, rows.shape[0])
        dtype = np.result_type(rows.dtype, self.cluster_centers_.dtype)
        centers = np.ascontiguousarray(self.cluster_centers_, dtype)
        plan = plan_prediction(rows, len(centers), self.device)
        with open_source(plan, rows.astype(dtype, copy=False), weights) as source:
            set_up_prediction(source, centers)
            yield source, centers

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not str(self.device).startswith("cuda")
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def __copy__(self) -> Self:
        """Share the attributes as they are: the pickled form would move labels off the GPU."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return to_stored(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(from_stored(state))
