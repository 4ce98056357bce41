"""Turns `tol` into a threshold on the centres' shift, and notices when far rows inflate that."""

from functools import partial

import numpy as np

from .._core.protocols import Dataset, Fit, Start
from .._core.results import Clustering, Status
from .._core.statistics import DataStatistics
from .driver import iterate
from .set_up import sample_of

# Far rows must have multiplied the variance by this much,
INFLATION = 100
# and one more iteration must lower the objective by this many times `tol`, relatively.
_GAIN = 10
# Normalising a mean anew can move it this far, and rows of one direction with it, for ever.
_ROUNDING_ON_SPHERE = 4 * float(np.finfo(np.float64).eps)


def shift_threshold(tol: float, n_clusters: int, statistics: DataStatistics) -> float:
    threshold = tol * statistics.variance
    if statistics.is_spherical:
        threshold = np.maximum(threshold, n_clusters * _ROUNDING_ON_SPHERE**2)
    return threshold


def is_cut_short(data: Dataset, fit: Fit, tol: float, result: Clustering) -> bool:
    """Say whether a few far rows let `tol` stop a run that had far to go."""
    # The tests go from cheap to costly. So small a shift promises no gain.
    if not tol or result.progress.status != Status.SHIFT_SETTLED:
        return False
    if result.progress.shift <= tol * (result.quality().inertia / result.total_weight):
        return False
    if fit.statistics.variance <= INFLATION * sample_of(data).trimmed_variance():
        return False
    (further,) = iterate([Start(data, fit._replace(max_iter=1), result.centers)])
    score = partial(fit.objective.score, data)
    return score(further.centers()) < score(result.centers) * (1 - _GAIN * tol)
