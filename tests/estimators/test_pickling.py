"""A pickle holds NumPy only, and predicts anywhere."""

import io
import pickle

import numpy as np
import pytest
from sklearn.base import clone

from sklearn_gpulock import KMeansLock
from sklearn_gpulock._estimators import persistence

from .helpers import assert_same_bits, blobs, run_python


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


def test_a_pickle_names_only_numpy_and_the_public_class(model, X):
    restored = OnlyNumPy(io.BytesIO(pickle.dumps(model))).load()
    assert_same_bits(restored, clone(model).fit(X))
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


def test_an_unfitted_model_can_be_pickled():
    model = KMeansLock(3, lock_strategy="shared_cluster", device="cuda:1")
    assert vars(pickle.loads(pickle.dumps(model))) == vars(model)


def test_a_pickle_from_a_later_release_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(persistence, "FORMAT_VERSION", persistence.FORMAT_VERSION + 1)
        stored = pickle.dumps(KMeansLock())
    with pytest.raises(ValueError, match="Upgrade the package"):
        pickle.loads(stored)
