"""Checks a source's values and readies it for fits or for predictions."""

import numpy as np

from .fixed_point import choose_grid
from .protocols import Array, Source, Survey
from .survey import Sample, check_values, frame_around, is_usable, sample_rows

# Enough to tell the size of the rows to within a factor that only speed depends on.
_FEW_ROWS = 16
# In a frame where a typical centre reaches 2 to 4.
_PLAIN_REACH = 64


def survey_rows(source: Source) -> Survey:
    """Check the values, and derive the screen's frame and the grid from them."""
    n_rows, weights = source.shape[0], source.weights
    if not weights.n_positive:
        raise ValueError("With metric='cosine', X needs a row of positive weight that is not zero.")
    sample = Sample(source.take(weights.positive_rows(sample_rows(weights.n_positive))))
    # The device makes its pass while the sample is described.
    wait_for_summary = source.summarize(np.where(np.isfinite(sample.origin), sample.origin, 0))
    frame, spread = sample.frame(), sample.spread()
    summary = wait_for_summary()
    check_values(summary.largest, n_rows)
    grid = choose_grid(source.dtype, n_rows, summary, spread, weights.span)
    survey = Survey(n_rows, summary, frame, grid, source.is_spherical)
    source.prepare(frame, survey.peak)
    return survey


def set_up_prediction(source: Source, centers: Array, labels_rows: bool) -> None:
    """Check the values, and fit the screen around the centres."""
    wait_for_peak = source.peak()  # the device looks for it while the frame is worked out
    frame = frame_around(centers) if labels_rows else Sample.of(centers).frame()
    if not is_usable(peak := wait_for_peak(), *source.shape):
        check_values(source.summarize(frame.origin)().largest, source.shape[0])
    # Rows that may reach far beyond the centres are worth a look, which costs a trip to the device.
    if labels_rows and peak * frame.scale > _PLAIN_REACH:
        few_rows = source.take(sample_rows(source.shape[0])[:_FEW_ROWS])
        frame = frame_around(centers, Sample(few_rows).frame())
    source.prepare(frame, peak)
