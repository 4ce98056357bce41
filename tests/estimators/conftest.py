import pytest

pytest.register_assert_rewrite("tests.estimators.helpers")


@pytest.fixture(params=[(3, 7), (40, 70)], ids=["narrow", "wide"])
def shape(request):
    """Features and clusters: one pair for the GPU's FMA kernel, one for its tensor cores."""
    return request.param
