"""A pickle holds NumPy only, and predicts anywhere."""

import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_gpulock import KMeansLock
from sklearn_gpulock._estimators import persistence

from .helpers import assert_same_bits, blobs, run_python

STORED_MODELS = Path(__file__).parents[1] / "stored_models"


class OnlyNumPy(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.split(".")[0] == "numpy" or module == "sklearn_gpulock"
        return super().find_class(module, name)


@pytest.fixture
def X():
    return blobs(dtype=np.float32)


@pytest.fixture
def model(X, device, estimator_class):
    if device == "cuda":
        X = pytest.importorskip("cupy").asarray(X)
    return estimator_class(7, random_state=0, device=device).fit(X)


def through_pickle(model, path):
    return OnlyNumPy(io.BytesIO(pickle.dumps(model))).load()


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_skops(model, path):
    skops = pytest.importorskip("skops.io")
    skops.dump(model, path)
    return skops.load(path, trusted=[f"sklearn_gpulock.{type(model).__name__}"])


@pytest.mark.parametrize("round_trip", [through_pickle, through_joblib, through_skops])
def test_a_model_comes_back_whole(model, X, round_trip, tmp_path):
    restored = round_trip(model, tmp_path / "model")
    assert_same_bits(restored, clone(model).fit(X))
    assert_array_equal(restored.predict(X), restored.labels_)
    assert vars(restored).keys() == vars(model).keys()
    assert restored.plan_ == model.plan_
    assert restored.get_params() == model.get_params()


def test_a_pickle_predicts_without_cupy(model, X, tmp_path):
    path = tmp_path / "model.pickle"
    path.write_bytes(pickle.dumps((model, X)))
    code = """
        import pathlib, pickle, sys
        sys.modules["cupy"] = None
        model, X = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
        print(model.predict(X).tolist())
    """
    assert run_python(code, path) == str(model.labels_.tolist())


def test_the_fitted_scaling_is_stored_under_its_released_name(model):
    state = model.__getstate__()
    assert "_fitted_scaling" not in state
    np.testing.assert_equal(state["_fitted_frame"], model._fitted_scaling)


def test_an_unfitted_model_can_be_pickled():
    model = KMeansLock(3, lock_strategy="shared_cluster", device="cuda:1")
    assert vars(pickle.loads(pickle.dumps(model))) == vars(model)


def test_a_pickle_from_a_later_release_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(persistence, "FORMAT_VERSION", persistence.FORMAT_VERSION + 1)
        stored = pickle.dumps(KMeansLock())
    with pytest.raises(ValueError, match="Upgrade the package"):
        pickle.loads(stored)


@pytest.fixture(params=range(1, persistence.FORMAT_VERSION + 1), ids="format-{}".format)
def stored(request, estimator_class):
    """A file from `stored_models/store.py`, which every format must have."""
    path = STORED_MODELS / f"{estimator_class.__name__}-format-{request.param}.pickle"
    return pickle.loads(path.read_bytes())


def test_the_stored_models_load_without_cupy():
    code = """
        import pathlib, pickle, sys
        sys.modules["cupy"] = None
        for path in sys.argv[1:]:
            stored = pickle.loads(pathlib.Path(path).read_bytes())
            print(stored["model"].predict(stored["X"]).tolist())
    """
    paths = sorted(STORED_MODELS.glob("*.pickle"))
    expected = [str(pickle.loads(path.read_bytes())["predict"].tolist()) for path in paths]
    assert run_python(code, *paths).splitlines() == expected != []


def test_a_stored_model_answers_as_it_did(stored):
    model, X = stored["model"], stored["X"]
    assert_array_equal(model.labels_, stored["predict"])
    assert_allclose(model.transform(X), stored["transform"], rtol=1e-12)
    assert_allclose(model.score(X), stored["score"], rtol=1e-12)
    assert model.plan_.device == "cpu"


def test_a_stored_model_gets_the_defaults_of_later_parameters(stored, estimator_class):
    assert stored["model"].get_params() == estimator_class(**stored["parameters"]).get_params()


def test_a_stored_fuzzy_model_knows_its_m(stored):
    assert getattr(stored["model"], "m_", None) == stored["parameters"].get("m")


def test_a_stored_model_can_be_cloned_and_refitted(stored):
    model, X = stored["model"], stored["X"]
    centers = model.cluster_centers_
    assert_same_bits(clone(model).fit(X), model.fit(X))
    assert_allclose(model.cluster_centers_, centers, rtol=1e-9)
