"""Turns what users pass into arrays that a back end accepts."""

from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, validate_data

from .._core.arrays import Array
from .._core.disk import is_on_disk
from .._execution.arrays import (
    check_on_host,
    disk_rows,
    home_gpu,
    is_lazy,
    is_xarray,
    refuse_missing,
    to_host,
    unwrapped,
)


def check_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Return `X` as a NumPy, CuPy, CSR or Dask matrix or as `DiskRows`, without needless copies.

    An array of numbers keeps its dtype, and is read as its `RowFormat` says a chunk at a time. The
    values are checked later, by the device that reads them anyway.
    """
    given, X = X, unwrapped(X)
    if home_gpu(X) is not None:
        from .._cuda.runtime.transfer import borrow_matrix

        return check_unnamed_features(estimator, borrow_matrix(X), reset)
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return check_unnamed_features(estimator, X, reset)
    if is_lazy(X):
        return _check_lazy_rows(estimator, X, reset, may_hold=not is_xarray(given))
    if is_on_disk(X) and 0 not in X.shape:
        rows = disk_rows(X)
        return check_unnamed_features(estimator, rows if len(rows.parts) > 1 else rows[:], reset)
    return check_on_host(X, partial(validate_data, estimator, reset=reset))


def check_unnamed_features(estimator: Any, rows: Any, reset: bool) -> Any:
    """`validate_data` would take two iterations' time to find that there are no feature names."""
    if reset:
        vars(estimator).pop("feature_names_in_", None)
        estimator.n_features_in_ = rows.shape[1]
    elif hasattr(estimator, "feature_names_in_") or (
        getattr(estimator, "n_features_in_", None) != rows.shape[1]
    ):
        validate_data(estimator, rows, reset=False, skip_check_array=True)
    return rows


def _check_lazy_rows(estimator: Any, X: Any, reset: bool, may_hold: bool) -> Any:
    from .._blocks.dask.arrays import as_matrix, never_held, without_rows

    rows = as_matrix(X)
    columns = without_rows(X) if hasattr(X, "columns") else np.empty((0, rows.shape[1]))
    validate_data(estimator, columns, reset=reset, skip_check_array=True)
    return rows if may_hold else never_held(rows)


def check_weights(sample_weight: Any, n_rows: int) -> Any:
    """Return float64 weights on the host, lazy if they were, or None if every row weighs 1."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    if is_lazy(sample_weight := unwrapped(sample_weight)):
        from .._blocks.dask.arrays import as_array

        weights = as_array(sample_weight).map_blocks(_finite_weights, meta=np.empty(0))
    else:
        weights = _finite_weights(sample_weight)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}.")
    # Stacked, so that lazy weights are computed once.
    lightest, heaviest = np.asarray(np.stack([weights.min(), weights.max()])).tolist()
    if lightest < 0:
        raise ValueError(f"sample_weight must not be negative, but holds {lightest}.")
    if heaviest == 0:
        raise ValueError("sample_weight is zero for every row; at least one must be positive.")
    if heaviest * n_rows == np.inf:
        raise ValueError("sample_weight is too large: its sum overflows float64. Rescale it.")
    return None if lightest == heaviest == 1 else weights


def _finite_weights(weights: Any) -> Array:
    any_shape = {"ensure_2d": False, "allow_nd": True, "ensure_min_samples": 0}
    weights = to_host(weights)
    checked = check_array(weights, dtype=float, order="C", input_name="sample_weight", **any_shape)
    refuse_missing(weights, checked, "sample_weight")
    return checked
