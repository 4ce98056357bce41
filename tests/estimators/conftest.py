import pytest

from sklearn_gpulock import FuzzyCMeansLock, KMeansLock


@pytest.fixture(params=[(3, 7), (40, 70)], ids=["narrow", "wide"])
def shape(request):
    """Features and clusters: one pair for the GPU's FMA kernel, one for its tensor cores."""
    return request.param


@pytest.fixture(params=[KMeansLock, FuzzyCMeansLock], ids=["kmeans", "fuzzy"])
def estimator_class(request):
    return request.param
