"""What the two estimators share: everything but their parameters and their objective."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Self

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

from .._engine.loop import Job, hard_update, run_jobs
from .._engine.problem import Work
from .._engine.protocols import Array, Fit, Source
from .._engine.seeding import NAMED_INITS
from .._engine.set_up import set_up_prediction, survey_rows
from .._engine.winners import Clustering
from .inputs import check_centers, check_rows, check_weights, home_gpu, in_kind_of, working_dtype
from .parameters import SHARED_PARAMETERS, check_parameters
from .persistence import from_stored, to_stored
from .placement import open_source, place_fit, place_prediction

_AUTO_RESTARTS = 10


class CenterClusterer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator, ABC
):
    """Fits and applies a set of centres."""

    _own_parameters: ClassVar[tuple[str, ...]]
    """What `fit` checks besides `SHARED_PARAMETERS`."""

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
        check_parameters(self, SHARED_PARAMETERS + self._own_parameters)
        rows = check_rows(self, X, reset=True)
        n_rows, n_clusters = rows.shape[0], int(self.n_clusters)
        if n_rows < n_clusters:
            raise ValueError(f"n_samples={n_rows} should be >= n_clusters={n_clusters}.")
        weights = check_weights(sample_weight, n_rows)
        seed, n_init = self._seeding(rows if home_gpu(X) is None else X, rows)
        m = self._exponent()

        dtype, max_iter = working_dtype(rows), int(self.max_iter)
        init = self.init if isinstance(self.init, str) else None
        work = Work(n_clusters, m, max_iter, init, n_init, is_spherical=False)
        placement = place_fit(rows, dtype, work, self.device, self.lock_strategy)
        self.plan_ = plan = placement.plan
        with open_source(placement, rows, weights, dtype, is_spherical=False) as source:
            survey = survey_rows(source)
            threshold = float(self.tol) * survey.summary.mean_variance(n_rows)
            fit = Fit(
                n_clusters, max_iter, threshold, survey, m, plan.lock_strategy, self.lock_type
            )
            start = partial(seed, source, fit)
            job = Job(fit, start, n_init, placement.runs_at_once, bool(self.verbose))
            (best,) = run_jobs(source, [job])
            total_weight = source.weights.total
            self.labels_ = in_kind_of(X, best.labels)
        self.cluster_centers_ = best.centers
        self.inertia_ = best.quality.inertia
        self.n_iter_ = best.progress.n_iter
        self._conclude(best, total_weight)

    def _exponent(self) -> float | None:
        """Return the fuzzy exponent, or None for k-means."""
        return None

    @abstractmethod
    def _conclude(self, best: Clustering, total_weight: float) -> None:
        """Set any further attributes, and warn about what is wrong with the fit."""

    def _warn_of_unused_clusters(self, best: Clustering) -> None:
        if (n_used := np.count_nonzero(best.quality.is_used)) < len(best.centers):
            warnings.warn(
                f"Number of distinct clusters ({n_used}) found smaller than "
                f"n_clusters ({len(best.centers)}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=5,
            )

    def _seeding(self, X: Any, rows: Any) -> tuple[Callable[[Source, Fit], Array], int]:
        """Return what makes one set of starting centres, and how often to call it."""
        init, n_clusters = self.init, int(self.n_clusters)
        random_state = check_random_state(self.random_state)

        if isinstance(init, str):

            def draw(source: Source, fit: Fit) -> Array:
                centers = NAMED_INITS[init](source, n_clusters, random_state)
                # These are rows, and a fuzzy centre that sits on a row can stay stuck there.
                return centers if fit.m is None else hard_update(source, fit, centers)

            return draw, self._restarts(_AUTO_RESTARTS if init == "random" else 1)

        if callable(init):

            def call_init(*_: object) -> Array:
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
        return lambda *_: given, 1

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
        with self._open_fitted(X, labels_rows=True) as (source, centers):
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
        """Compute minus what `fit` minimises, for `X` and the fitted centres.

        That is the inertia for k-means, and the objective for fuzzy c-means.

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
        m = self._exponent()
        with self._open_fitted(X, sample_weight, labels_rows=m is None) as (source, centers):
            if m is not None:
                return -source.fuzzy_quality(centers, m)().objective
            return -source.assess(centers, None)[1].inertia

    @contextmanager
    def _open_fitted(
        self, X: Any, sample_weight: Any = None, labels_rows: bool = False
    ) -> Iterator[tuple[Source, Array]]:
        """Open `X` beside the centres, both in the wider of their two dtypes."""
        check_is_fitted(self)
        check_parameters(self, ["device"])
        rows = check_rows(self, X, reset=False)
        weights = check_weights(sample_weight, rows.shape[0])
        dtype = np.result_type(working_dtype(rows), self.cluster_centers_.dtype)
        centers = np.ascontiguousarray(self.cluster_centers_, dtype)
        placement = place_prediction(rows, dtype, len(centers), False, self.device)
        with open_source(placement, rows, weights, dtype, is_spherical=False) as source:
            set_up_prediction(source, centers, labels_rows)
            yield source, centers

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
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
