"""Checks a data set's values and readies it for fits or for predictions."""

import numpy as np

from .._core.arrays import Array, DeviceArray, magnitude_bound
from .._core.fixed_point import choose_grid
from .._core.protocols import Dataset
from .._core.scaling import Sample, Scaling, sample_rows, scaling_around
from .._core.statistics import DataStatistics, Description, FeatureSummary, check_values, is_usable

# Enough to tell the size of the rows to within a factor that only speed depends on.
_FEW_ROWS = 16
# Once scaled, so that a typical centre reaches 2 to 4.
_USUAL_EXTENT = 64
# How many times rows of weight 0 may multiply the variance, and what a sample makes that look like
# at the least.
_MOST_INFLATION, WORTH_A_PASS = 10, 2.5


def gather_statistics(data: Dataset, significant_bits: int = 53) -> DataStatistics:
    """Check the values, and derive the scaling and the grid from them.

    Give the values' `significant_bits` only if the grid is for nothing but sums of whole rows.
    """
    n_rows, weights = data.shape[0], data.weights
    if not weights.n_positive:
        raise ValueError("With metric='cosine', X needs a row of positive weight that is not zero.")
    scaling, spread, summary = data.describe(_sampled_rows(data))
    check_values(summary.largest, n_rows)
    ranges = (summary.largest, summary.smallest, spread, weights.span)
    grid = choose_grid(data.dtype, n_rows, *ranges, 53 if data.is_spherical else significant_bits)
    max_abs = float(summary.largest.max())
    data.set_scaling(scaling, max_abs)
    variance = _variance(data, scaling.origin, summary)
    return DataStatistics(n_rows, summary, max_abs, scaling, grid, data.is_spherical, variance)


def describe_on_host(data: Dataset, rows: Array) -> Description:
    sample = Sample(data.take(rows))
    summary = data.summarize(np.where(np.isfinite(sample.origin), sample.origin, 0))
    return Description(sample.scaling(), sample.spread(), summary)


def sample_of(data: Dataset) -> Sample:
    return Sample(data.take(_sampled_rows(data)))


def _sampled_rows(data: Dataset) -> Array:
    return data.weights.positive_rows(sample_rows(data.weights.n_positive))


def _variance(data: Dataset, origin: Array, summary: FeatureSummary) -> float:
    """Count the rows of weight 0 as scikit-learn does, unless they swamp the others."""
    n_rows, n_positive = data.shape[0], data.weights.n_positive
    of_all = summary.mean_variance(n_rows)
    if n_positive == n_rows or of_all <= WORTH_A_PASS * sample_of(data).trimmed_variance():
        return of_all
    of_positive = data.summarize_positive(origin).mean_variance(n_positive)
    return of_positive if of_all > _MOST_INFLATION * of_positive else of_all


def label_new_rows(data: Dataset, centers: Array, scaling: Scaling | None) -> DeviceArray:
    """Check the values and label the rows, in one pass if the device can. Any scaling will do."""
    scaling, extent = scaling or scaling_around(centers), 0.0
    if centers.dtype == np.float64:  # float32 has no value that is too large
        extent = 2 * magnitude_bound(centers) + float(np.abs(scaling.origin).max())
        extent += 2**65 / scaling.scale
    data.set_scaling(scaling, np.inf)
    labels = data.search.nearest_in_one_pass(centers) if is_usable(extent, *data.shape) else None
    if labels is None:
        _prepare_to_label(data, centers, scaling, data.max_abs()())
        labels = data.search.nearest(centers)
    return labels


def set_up_prediction(data: Dataset, centers: Array, labels_rows: bool) -> None:
    """Check the values, and fit the screen around the centres."""
    wait_for_max_abs = data.max_abs()  # the device looks for it while the scaling is worked out
    if labels_rows:
        _prepare_to_label(data, centers, scaling_around(centers), wait_for_max_abs())
    else:
        scaling, max_abs = Sample.of(centers).scaling(), wait_for_max_abs()
        _check_max_abs(data, scaling, max_abs)
        data.set_scaling(scaling, max_abs)


def _prepare_to_label(data: Dataset, centers: Array, scaling: Scaling, max_abs: float) -> None:
    _check_max_abs(data, scaling, max_abs)
    # Rows that may reach far beyond the centres are worth a look, which costs a trip to the device.
    if max_abs * scaling.scale > _USUAL_EXTENT:
        few_rows = data.take(sample_rows(data.shape[0])[:_FEW_ROWS])
        scaling = scaling_around(centers, Sample(few_rows).scaling())
    data.set_scaling(scaling, max_abs)


def _check_max_abs(data: Dataset, scaling: Scaling, max_abs: float) -> None:
    if not is_usable(max_abs, *data.shape):
        check_values(data.summarize(scaling.origin).largest, data.shape[0])
