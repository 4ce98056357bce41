"""Exact, repeatable clustering on the GPU, as scikit-learn estimators."""

from . import metrics
from ._estimators.fuzzy import FuzzyCMeansLock
from ._estimators.kmeans import KMeansLock

__all__ = ["FuzzyCMeansLock", "KMeansLock", "metrics"]
__version__ = "0.1.0"
