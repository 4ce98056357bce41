"""Exact, repeatable clustering on the GPU, as scikit-learn estimators."""

from ._estimators.kmeans import KMeansLock

__all__ = ["KMeansLock"]
__version__ = "0.1.0"
