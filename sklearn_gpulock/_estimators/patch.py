"""Makes scikit-learn's `KMeans` run on this package.

Its public methods are wrapped and the class stays, so earlier imports, subclasses, `isinstance`
and pickles are not affected. Each call is served by a `KMeansLock` that lives for that call alone.
"""

import logging
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._execution.arrays import home_gpu, to_host
from .export.scikit_learn import kmeans_accepts, kmeans_parameters, store_fit
from .inputs import check_unnamed_features
from .kmeans import known_as

_logger = logging.getLogger("sklearn_gpulock")
# While the patch is on: what `KMeans` itself held under each name, or None if it inherited it.
_replaced: dict[str, Any] = {}
_StandIn = known_as("KMeans")


def patch_sklearn() -> None:
    """Make `sklearn.cluster.KMeans` run on this package, in code that imported it earlier too.

    That includes what scikit-learn builds on it, such as `SpectralClustering`. Models stay real
    `KMeans` objects, whose pickles load without this package. A call that cannot be served runs
    scikit-learn's code, and the logger "sklearn_gpulock" tells at INFO level what ran where.

    `MiniBatchKMeans` and other processes are not affected. A second call does nothing.

    Examples
    --------
    >>> from sklearn.cluster import KMeans
    >>> from sklearn_gpulock import patch_sklearn, unpatch_sklearn
    >>> patch_sklearn()
    >>> KMeans(2, random_state=0).fit([[0.0], [2.0], [10.0], [12.0]]).inertia_
    4.0
    >>> unpatch_sklearn()
    """
    from sklearn.cluster import KMeans

    if _replaced:
        return
    methods = {name: _wrap(KMeans, name, serve) for name, serve in _SERVED.items()}
    # Defining a transformer is the public way to make methods obey `set_output`.
    transformer = type("Transformer", (TransformerMixin,), methods)
    for name in methods:
        _replaced[name] = vars(KMeans).get(name)
        setattr(KMeans, name, getattr(transformer, name))


def unpatch_sklearn() -> None:
    """Undo :func:`patch_sklearn`, if it is in force. Models fitted meanwhile keep working."""
    from sklearn.cluster import KMeans

    while _replaced:
        name, original = _replaced.popitem()
        if original is None:
            delattr(KMeans, name)
        else:
            setattr(KMeans, name, original)


def _wrap(kmeans_class: type, name: str, serve: Callable[..., Any]) -> Callable[..., Any]:
    original = getattr(kmeans_class, name)

    @wraps(original)
    def method(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            _check_not_customized(type(self), kmeans_class)
            return serve(self, X, *args, **kwargs)
        except (TypeError, ValueError) as refusal:
            if home_gpu(X) is not None:  # scikit-learn cannot read it, and would hide the cause
                raise
            _logger.info("KMeans.%s runs scikit-learn's code. %s", name, refusal)
        # It may accept what we refuse, such as negative weights. If not, the error is its own.
        return original(self, X, *args, **kwargs)

    method.__qualname__ = f"KMeans.{name}"  # by which pickle looks a function up
    return method


def _check_not_customized(subclass: type, kmeans_class: type) -> None:
    """Only scikit-learn's code would call a private method that a subclass has overridden."""
    for each in subclass.__mro__[: subclass.__mro__.index(kmeans_class)]:
        for name, value in vars(each).items():
            is_private = name.startswith("_") and not name.endswith("__")
            if is_private and callable(value) and hasattr(kmeans_class, name):
                raise TypeError(f"{each.__name__} overrides the private method {name}.")


def _fit(kmeans: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    if not kmeans_accepts(kmeans.init):
        raise ValueError(f"KMeans has no init={kmeans.init!r}.")
    model = _StandIn(**{name: getattr(kmeans, name) for name in kmeans_parameters()})
    model.fit(_read(kmeans, X, reset=True), sample_weight=sample_weight)
    store_fit(kmeans, model.cluster_centers_, model)
    _logger.info("KMeans.fit ran on %s. %s", model.plan_.device, model.plan_.reason)
    return kmeans


def _fit_transform(kmeans: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """scikit-learn's goes around `transform`, and would give other distances."""
    return _apply("transform", kmeans.fit(X, sample_weight=sample_weight), X)


def _apply(name: str, kmeans: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
    check_is_fitted(kmeans, "cluster_centers_")
    model = _StandIn().set_output(transform="default")
    model.cluster_centers_ = kmeans.cluster_centers_
    model.n_features_in_ = np.shape(kmeans.cluster_centers_)[-1]
    result = getattr(model, name)(_read(kmeans, X, reset=False), *args, **kwargs)
    _logger.info("KMeans.%s ran on sklearn_gpulock.", name)
    return to_host(result)


def _read(kmeans: Any, X: Any, reset: bool) -> Any:
    """Read `X` as `KMeans` does, but leave the values of an array where and as they are."""
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return check_unnamed_features(kmeans, X, reset)
    if isinstance(X, np.ndarray) or home_gpu(X) is not None:
        return validate_data(kmeans, X, reset=reset, skip_check_array=True)
    dtypes = [np.float64, np.float32]
    return validate_data(
        kmeans, X, reset=reset, accept_sparse="csr", dtype=dtypes, ensure_all_finite=False
    )


_SERVED: dict[str, Callable[..., Any]] = {
    "fit": _fit,
    "fit_transform": _fit_transform,
    **{name: partial(_apply, name) for name in ("predict", "transform", "score")},
}
