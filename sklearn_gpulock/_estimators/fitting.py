"""Turns estimators into requests, and results into fitted attributes: for all, or for none."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from .._algorithms.driver import Observer
from .._algorithms.online import history_for, idle_clusters, no_history
from .._core.arrays import Array
from .._core.caller import warn_caller
from .._core.protocols import Objective
from .._core.results import Clustering, History
from .._core.row_formats import row_format
from .._execution.arrays import in_kind_of
from .._execution.fitting import run_fits, run_online_update
from .._execution.request import FitRequest
from .._execution.seeds import Seeder
from .callbacks import CallbackSupportMixin, has_callbacks, hook_data, report_fit
from .centers import assigned_centers, with_checked_values
from .init import seeder_for, warn_of_unused_restarts
from .inputs import check_rows, check_weights
from .parameters import check_parameters

_KNOWN_BEFORE_THE_WORK = ("n_features_in_", "feature_names_in_", "plan_", "m_")
_MOST_NAMED = 20


class CenterFitter(CallbackSupportMixin, ClusterMixin, BaseEstimator):
    _parameter_names: ClassVar[tuple[str, ...]]
    """What `fit` checks."""
    _further_cause_of_unused_clusters: ClassVar[str] = ""
    _history: tuple[Any, ...]

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : {array-like, sparse matrix, GPU array, Dask array} of shape (n_samples, n_features)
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
        fit_all([self], X, y, sample_weight)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the centres from one batch of rows.

        The batch is shared out among the current centres once. Each centre then becomes the
        weighted mean of all that it has been given so far, by :meth:`fit` too, as in
        :class:`~sklearn.cluster.MiniBatchKMeans` without reassignment.

        On an unfitted estimator the batch also supplies the starting centres, once whatever
        `n_init` is, so it needs at least `n_clusters` rows. Later batches may have any size. The
        centres' dtype and the metric stay as they are until the next :meth:`fit`.

        Any number of centres may be assigned to `cluster_centers_` between batches. An unchanged
        centre keeps its weight wherever it now stands. An edited one keeps the weight of its index
        if no unchanged centre claims that, and otherwise starts from none. Centres that have long
        had no row are named in one `ConvergenceWarning`.

        Parameters
        ----------
        X : {array-like, sparse matrix, GPU array, Dask array} of shape (n_samples, n_features)
            The batch.
        y : Ignored
            Present for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            A non-negative weight for each row.

        Returns
        -------
        self : object
            The updated estimator. `labels_`, `inertia_` and the other measures describe this batch
            under the new centres, and `n_iter_` is 1. A call that fails leaves it as it was.

        Examples
        --------
        >>> from sklearn_gpulock import KMeansLock
        >>> model = KMeansLock(2, init=[[0.0], [10.0]]).partial_fit([[1.0], [11.0]])
        >>> model.partial_fit([[3.0]]).cluster_centers_.ravel().tolist()
        [2.0, 11.0]
        """
        with restored_on_failure([self]):
            work = partial(self._fit_batch, X, sample_weight)
            if has_callbacks(self):
                report_fit(self, "partial_fit", 0, hook_data(X, y, sample_weight), lambda _: work())
            else:
                work()
        return self

    def _fit_batch(self, X: Any, sample_weight: Any) -> None:
        check_parameters(self, self._parameter_names)
        is_first = getattr(self, "cluster_centers_", None) is None
        rows = check_rows(self, X, reset=is_first or not hasattr(self, "n_features_in_"))
        weights, dtype = check_weights(sample_weight, rows.shape[0]), row_format(rows).working
        if is_first or not hasattr(self, "_fitted_metric"):
            self._fitted_metric = self.metric
        if is_first:
            centers, seeder = None, seeder_for(self, X, rows)
        else:
            centers = self._centers_beside(rows)
            centers = with_checked_values(centers, rows.shape[0], self._is_spherical())
            dtype = np.result_type(dtype, centers.dtype)
            seeder = Seeder(centers, len(centers), 1, None)
        seeder.n_init = 1
        self._resolve_parameters(rows, weights, carries_on=centers is not None)
        results: list[Clustering] = []
        request = self._request(seeder, partial(self._deliver, X, results.append), 1, 0.0)
        self.plan_ = request.place(rows, dtype)
        if centers is not None and hasattr(self, "_history"):
            history = history_for(centers, self._fitted_centers, History(*self._history))
        else:
            history = no_history(seeder.n_clusters)
        run_online_update(request, rows, weights, dtype, centers, history)
        self._warn_about_batch(results[0])

    def _resolve_parameters(self, rows: Any, weights: Any, carries_on: bool) -> None:
        """Work out the parameters that follow from the rows."""

    def _warn_about_batch(self, result: Clustering) -> None:
        """Say what is wrong after an online update: that some centres have long had no row."""
        history = History(*self._history)
        if history.has_warned or not len(idle := idle_clusters(history)):
            return
        self._history = tuple(history._replace(has_warned=True))
        named = ", ".join(map(str, idle[:_MOST_NAMED].tolist()))
        if len(idle) > _MOST_NAMED:
            named += f" and {len(idle) - _MOST_NAMED} more"
        warn_caller(
            f"These centers have had no row for many batches: {named}. They are not moved, as "
            "their rows may be yet to come. Shuffle the rows before cutting them into batches, or "
            "assign other centers to cluster_centers_.",
            ConvergenceWarning,
        )

    def _centers_beside(self, rows: Any) -> Array:
        """Return `cluster_centers_` as an array as wide as `rows`. Its values are not checked."""
        dtype = row_format(rows).working
        if hasattr(self, "_fitted_centers"):
            dtype = np.promote_types(dtype, self._fitted_centers.dtype)
        return assigned_centers(self.cluster_centers_, dtype, rows.shape[1])

    def _objective(self) -> Objective:
        raise NotImplementedError

    def _is_spherical(self) -> bool:
        """Go by the metric of the fit, unless the centres were assigned without one."""
        return getattr(self, "_fitted_metric", self.metric) == "cosine"

    def _request(
        self, seeder: Seeder, deliver: Callable[[Clustering], None], max_iter: int, tol: float
    ) -> FitRequest:
        devices = (self.device, self.lock_strategy, self.lock_type)
        work = (self._objective(), seeder, int(max_iter), float(tol), self._is_spherical())
        return FitRequest(*work, *devices, bool(self.verbose), deliver)

    def _extend_request(self, request: FitRequest, rows: Any, weights: Any) -> None:
        """Add what `fit` does and `partial_fit` does not."""

    def _deliver(self, X: Any, keep: Callable[[Clustering], None], result: Clustering) -> None:
        self._record(X, result)
        keep(result._replace(labels=None))  # which may be all that holds GPU memory

    def _record(self, X: Any, result: Clustering) -> None:
        self.cluster_centers_, self.labels_ = result.centers, in_kind_of(X, result.labels)
        self._fitted_centers = result.centers.copy()  # by which edits to the attribute are known
        # Plain tuples, so that pickles name no class.
        self._history, scaling = tuple(result.history), result.scaling
        self._fitted_scaling = (*scaling, result.centers[-1].copy()) if scaling else ()
        self.inertia_, self.n_iter_ = result.quality().inertia, result.progress.n_iter

    def _report(
        self, n_runs: int | None, data: dict[str, Any], work: Callable[[Observer], None]
    ) -> None:
        for name in list(vars(self)):  # or the callbacks would take earlier results for this fit's
            if name.endswith("_") and name not in _KNOWN_BEFORE_THE_WORK:
                delattr(self, name)
        report_fit(self, "fit", n_runs, data, work)

    def _warn_about(self, best: Clustering) -> None:
        """Say what is wrong with a fit."""
        if best.is_cut_short:
            warn_caller(
                f"A few far rows made tol={self.tol} stop the fit early, after iteration "
                f"{best.progress.n_iter}: tol is relative to the variance, which such outliers "
                "inflate. Remove them, give them sample_weight 0, or lower tol.",
                ConvergenceWarning,
            )
        if (n_used := np.count_nonzero(best.quality().is_used)) < len(best.centers):
            warn_caller(
                f"Number of distinct clusters ({n_used}) found smaller than "
                f"n_clusters ({len(best.centers)}). Possibly due to duplicate points in X."
                f"{self._further_cause_of_unused_clusters}",
                ConvergenceWarning,
            )


def fit_all(estimators: Sequence[CenterFitter], X: Any, y: Any, sample_weight: Any) -> None:
    for estimator in estimators:
        check_parameters(estimator, estimator._parameter_names)
    results: dict[int, Clustering] = {}
    with restored_on_failure(estimators):
        rows = check_rows(estimators[0], X, reset=True)
        for estimator in estimators[1:]:
            _copy_features(estimators[0], estimator)
        weights, requests = check_weights(sample_weight, rows.shape[0]), []
        for place, each in enumerate(estimators):
            seeder, each._fitted_metric = seeder_for(each, X, rows), each.metric
            each._resolve_parameters(rows, weights, carries_on=False)
            deliver = partial(each._deliver, X, partial(results.__setitem__, place))
            requests.append(each._request(seeder, deliver, each.max_iter, each.tol))
            each._extend_request(requests[-1], rows, weights)
            each.plan_ = requests[-1].place(rows, row_format(rows).working)
            warn_of_unused_restarts(each)
            if has_callbacks(each):
                data = hook_data(X, y, sample_weight)
                requests[-1].observe = partial(each._report, requests[-1].n_runs, data)
        run_fits(requests, rows, weights)
        for place, estimator in enumerate(estimators):  # here, on the user's thread
            estimator._warn_about(results[place])


@contextmanager
def restored_on_failure(estimators: Sequence[CenterFitter]) -> Iterator[None]:
    """Undo every assignment to these estimators after an error or Ctrl-C."""
    states = [vars(estimator).copy() for estimator in estimators]
    try:
        yield
    except BaseException:
        for estimator, state in zip(estimators, states, strict=True):
            estimator.__dict__ = state
        raise


def _copy_features(first: CenterFitter, other: CenterFitter) -> None:
    other.n_features_in_ = first.n_features_in_
    other.__dict__.pop("feature_names_in_", None)
    if "feature_names_in_" in vars(first):
        other.feature_names_in_ = first.feature_names_in_.copy()
