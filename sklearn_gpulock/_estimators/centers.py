"""Checks the centres that a user supplies: as `init`, or by assigning or editing the attribute."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from .._core.arrays import Array, magnitude_bound
from .._core.normalization import off_sphere, unit_rows
from .._core.statistics import check_values, is_usable
from .._execution.arrays import refuse_missing, to_host, unwrapped

ASSIGNED = "cluster_centers_"


def as_centers(centers: Any, dtype: Any, name: str) -> Array:
    """Return a dense, C-ordered matrix of `dtype`, which may be the user's own."""
    centers = to_host(unwrapped(centers))
    if sparse.issparse(centers):
        centers = centers.toarray()
    # `check_array` takes as long as several iterations of a small fit on the GPU.
    if (
        type(centers) is np.ndarray
        and centers.ndim == 2
        and centers.size
        and centers.dtype in (dtype, np.float32)
    ):
        return np.ascontiguousarray(centers, dtype)
    try:
        converted = check_array(centers, dtype=dtype, order="C", ensure_all_finite=False)
    except ValueError as error:
        raise ValueError(f"{name} must be a matrix with a row for each center. {error}") from None
    refuse_missing(centers, converted, name)
    return converted


def assigned_centers(
    centers: Any, default_dtype: Any, n_features: int | None = None, name: str = ASSIGNED
) -> Array:
    """Convert `cluster_centers_`, and check their shape. float32 and float64 arrays stay so."""
    centers = to_host(centers)
    dtype = getattr(centers, "dtype", None)
    keeps_dtype = isinstance(dtype, np.dtype) and dtype.type in (np.float32, np.float64)
    centers = as_centers(centers, centers.dtype.type if keeps_dtype else default_dtype, name)
    if n_features not in (None, centers.shape[1]):
        raise ValueError(
            f"X has {n_features} features, but {name} has {centers.shape[1]} features."
        )
    return centers


def with_checked_values(
    centers: Array, n_rows: int, is_spherical: bool, name: str = ASSIGNED
) -> Array:
    """Return assigned centres as a fit would have left them, in a copy if they were not."""
    if not is_spherical:
        check_center_values(centers, n_rows, name)
    elif len(stray := off_sphere(centers)):  # normalising the others again could change their bits
        check_center_values(centers, n_rows, name)
        check_directions(centers, name)
        centers = centers.copy()
        centers[stray] = unit_rows(centers[stray], centers.dtype)
    return centers


def given_centers(centers: Any, dtype: Any, shape: tuple[int, int], is_spherical: bool) -> Array:
    """Check the `centers` of `nearest_centers`, for rows of this dtype and shape."""
    centers = assigned_centers(centers, dtype, shape[1], "centers")
    return with_checked_values(centers, shape[0], is_spherical, "centers")


def check_enough_centers(n_centers: int, n_nearest: int) -> None:
    if n_nearest > n_centers:
        raise ValueError(f"n_nearest={n_nearest} is more than the {n_centers} centers given.")


def checked_prices(estimator: Any, n_centers: int) -> Array | None:
    """Return `center_prices_` less their lowest, unless that leaves none. Users may edit them."""
    if (prices := getattr(estimator, "center_prices_", None)) is None:
        return None
    prices = np.asarray(to_host(prices), np.float64)
    if prices.shape != (n_centers,) or not np.isfinite(float(prices.max()) - float(prices.min())):
        raise ValueError(
            f"center_prices_ must hold a finite number for each of the {n_centers} centers. Assign "
            "such prices, or delete the attribute to predict the nearest center."
        )
    return prices - prices.min() if np.ptp(prices) else None


def check_center_values(centers: Array, n_rows: int, name: str) -> None:
    if not is_usable(magnitude_bound(centers), n_rows, centers.shape[1]):
        check_values(np.abs(centers).max(axis=0), n_rows, name)


def check_directions(centers: Array, name: str) -> None:
    if not (has_direction := centers.any(axis=1)).all():
        raise ValueError(
            f"With metric='cosine' every center needs a direction, but center "
            f"{has_direction.argmin()} of {name} is all zeros."
        )
