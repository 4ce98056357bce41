"""Pickle one small model of each estimator in the current format, with what it predicts.

Run it once when `FORMAT_VERSION` rises. The files of earlier formats must never be rewritten.
"""

import pickle
from pathlib import Path

from sklearn.datasets import load_iris

from sklearn_gpulock import FuzzyCMeansLock, KMeansLock
from sklearn_gpulock._estimators.persistence import FORMAT_VERSION

X = load_iris().data[::5]
for model in [
    KMeansLock(3, random_state=0, lock_type="ticket"),
    FuzzyCMeansLock(3, m=1.5, random_state=0, transform_to="membership"),
]:
    model.fit(X)
    stored = {
        "model": model,
        "parameters": model.get_params(),
        "X": X,
        "predict": model.predict(X),
        "transform": model.transform(X),
        "score": model.score(X),
    }
    path = Path(__file__).with_name(f"{type(model).__name__}-format-{FORMAT_VERSION}.pickle")
    with path.open("xb") as file:
        pickle.dump(stored, file, protocol=4)  # under 5, NumPy 1 and 2 name different helpers
