"""The estimator works with the rest of scikit-learn."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from sklearn_gpulock import FuzzyCMeansLock, KMeansLock
from sklearn_gpulock._core.strategies import STRATEGIES

from .helpers import assert_same_bits, blobs, uneven_weights

# Repeating rows changes the random draws, so scikit-learn's own KMeans fails these too.
MAY_FAIL = {
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weight_equivalence_on_sparse_data",
}
# These take anything with `predict_proba` for a classifier.
MAY_FAIL_IF_FUZZY = {"check_estimator_sparse_array", "check_estimator_sparse_matrix"}


@pytest.fixture
def model(device):
    return KMeansLock(2, random_state=0, device=device)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_estimator_checks(device, estimator_class):
    estimator = estimator_class(2, n_init=2, max_iter=5, device=device)
    may_fail = MAY_FAIL | MAY_FAIL_IF_FUZZY if estimator_class is FuzzyCMeansLock else MAY_FAIL
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert {name: error for name, error in failed.items() if name not in may_fail} == {}
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("settings", [{"refine": True}, {"size_min": 1}], ids=str)
def test_estimator_checks_beyond_lloyd(device, settings):
    estimator = KMeansLock(2, max_iter=5, device=device, **settings)
    for result in check_estimator(estimator, on_skip=None, on_fail=None):
        if result["status"] == "failed" and result["check_name"] not in MAY_FAIL:
            error = result["exception"]
            assert "size_min" in settings, result["check_name"]
            assert "unequal weights" in f"{error} {error.__cause__}", result["check_name"]


def test_defaults_are_those_of_kmeans():
    assert KMeans().get_params().items() <= KMeansLock().get_params().items()


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_feature_names_and_set_output(model, library):
    frames, X = pytest.importorskip(library), blobs()
    frame = frames.DataFrame(dict(zip("abc", X.T, strict=True)))
    distances = model.set_output(transform=library).fit_transform(frame)
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert list(model.get_feature_names_out()) == ["kmeanslock0", "kmeanslock1"]
    assert isinstance(distances, frames.DataFrame)
    assert list(distances.columns) == ["kmeanslock0", "kmeanslock1"]
    assert_array_equal(distances.to_numpy().argmin(axis=1), model.labels_)

    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[["c", "b", "a"]])
    assert not hasattr(model.fit(X), "feature_names_in_")


def test_fuzzy_memberships_as_a_frame():
    frame = pytest.importorskip("pandas").DataFrame(blobs(), np.arange(1000)[::-1], list("abc"))
    model = FuzzyCMeansLock(2, random_state=0, transform_to="membership")
    pipeline = make_pipeline(StandardScaler(), model).set_output(transform="pandas")
    memberships = pipeline.fit_transform(frame)
    assert list(memberships.columns) == ["fuzzycmeanslock0", "fuzzycmeanslock1"]
    assert memberships.index.equals(frame.index)
    assert_array_equal(memberships, pipeline.predict_proba(frame))
    assert model.set_params(transform_to="distance").transform(frame).index.equals(frame.index)


def test_pipeline(model):
    X = blobs() * [1, 100, 0.01]
    ours = make_pipeline(StandardScaler(), model)
    theirs = make_pipeline(StandardScaler(), KMeans(2, random_state=0))
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    assert_allclose(ours.transform(X), theirs.transform(X))
    assert_allclose(ours.score(X), theirs.score(X))


def test_metadata_routing(model):
    X, weights = blobs(), uneven_weights(1000)
    expected = sklearn.clone(model).fit(X, sample_weight=weights)
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight="mass").set_score_request(sample_weight=True)
        pipeline = make_pipeline(model).fit(X, mass=weights)
        assert_allclose(pipeline.score(X, sample_weight=weights), -expected.inertia_)
    assert_same_bits(pipeline[-1], expected)


@pytest.mark.slow
def test_parallel_grid_search_over_the_strategies(model):
    X = blobs(dtype=np.float32)
    grid = {"kmeanslock__lock_strategy": ["auto", *STRATEGIES], "kmeanslock__n_clusters": [2, 7]}
    pipeline = make_pipeline(StandardScaler(), model)
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X)
    by_strategy = search.cv_results_["mean_test_score"].reshape(-1, 2)
    assert len(np.unique(by_strategy, axis=0)) == 1
    assert search.best_params_["kmeanslock__n_clusters"] == 7
    assert search.best_estimator_[-1].plan_.device.startswith(model.device)
