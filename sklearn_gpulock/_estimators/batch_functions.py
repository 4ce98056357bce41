"""`k_means` and `nearest_centers` on a batch of data sets."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from .._algorithms.sets.seeding import SET_INITS
from .._core.arrays import Array
from .._core.results import Clustering, Progress, Quality
from .._core.row_formats import row_format
from .._core.sets import SetResults
from .._cpu import restoring_blas
from .._execution.arrays import home_gpu
from .._execution.sets import (
    Outcomes,
    SetFit,
    SetRows,
    are_usable_on_gpu,
    run_set_fits,
    run_set_searches,
)
from .batch import Batch, n_axes
from .centers import check_enough_centers, given_centers
from .init import check_enough_rows, checked_centers, count_restarts, warn_of_unused_restarts
from .inputs import check_weights
from .kmeans import KMeansLock
from .parameters import check_parameters

# Unless each other parameter is at its default, every set gets a fit of its own.
_SERVED_TOGETHER = {*SetFit._fields, "metric", "algorithm", "copy_x"}
_OTHERS = {
    name: usual for name, usual in vars(KMeansLock()).items() if name not in _SERVED_TOGETHER
}


@restoring_blas
def fit_batch(model: Any, X: Any, sample_weight: Any) -> tuple[Any, ...]:
    """Return the centres, labels, inertia and iterations that `model` finds in each set."""
    check_parameters(model, model._parameter_names)
    batch, init = Batch(X), model.init
    check_enough_rows(batch.n_rows, model.n_clusters)
    weights_of = batch.argument(sample_weight, "sample_weight", 1)
    init_of = batch.argument(init, "init", 2)
    seed = model.random_state

    @cache  # seeding a generator takes as long as an iteration, and given centres need none
    def generator() -> tuple[np.random.RandomState, Any]:
        state = check_random_state(seed)
        return state, state.get_state(legacy=False)

    def rewound() -> np.random.RandomState:
        state, first_state = generator()
        state.set_state(first_state)
        return state

    def fit_alone(number: int) -> tuple[Any, ...]:
        model.init, model.random_state = init_of(number), rewound()
        model.fit(batch[number], sample_weight=weights_of(number))
        return model.cluster_centers_, model.labels_, model.inertia_, model.n_iter_

    is_served = init in SET_INITS if isinstance(init, str) else not callable(init)
    is_served &= all(getattr(model, name) == usual for name, usual in _OTHERS.items())
    if not (is_served and batch.is_plain):
        return batch.stack([(np.arange(batch.n_sets), None)], fit_alone)
    return batch.stack(_fit_together(model, batch, sample_weight, rewound), fit_alone)


@restoring_blas
def search_batch(
    X: Any, centers: Any, settings: Any, search_one: Callable[[Any, Any], tuple[Any, Any]]
) -> tuple[Any, ...]:
    batch, is_spherical = Batch(X), settings.metric == "cosine"
    centers_of = batch.argument(centers, "centers", 2)
    outcomes: Outcomes = iter([(np.arange(batch.n_sets), None)])
    if batch.is_plain:
        working, shape = row_format(batch.X).working, (batch.n_rows, batch.n_features)
        checked = batch.checked(
            centers, "centers", 2, lambda each, _: given_centers(each, working, shape, is_spherical)
        )
        check_enough_centers(checked.shape[1], settings.n_nearest)
        rows = SetRows(batch.X, None, np.promote_types(working, checked.dtype), is_spherical)
        checked = checked.astype(rows.dtype, copy=False)
        outcomes = run_set_searches(rows, checked, int(settings.n_nearest), settings.device)
    return batch.stack(outcomes, lambda number: search_one(batch[number], centers_of(number)))


def _fit_together(
    model: Any, batch: Batch, sample_weight: Any, rewound: Callable[[], np.random.RandomState]
) -> Outcomes:
    n_clusters, init, is_spherical = int(model.n_clusters), model.init, model.metric == "cosine"
    dtype, shape = row_format(batch.X).working, (batch.n_rows, batch.n_features)

    def check_init(centers: Any, n_sets: int) -> Array:
        return checked_centers(n_sets * n_clusters, dtype, shape, is_spherical, centers)

    weights = batch.checked(
        sample_weight, "sample_weight", 1, lambda each, count: check_weights(each, count * shape[0])
    )
    if not isinstance(init, str):
        on_gpu = None if is_spherical else _ready_on_gpu(batch, init, n_clusters, dtype)
        init = batch.checked(init, "init", 2, check_init) if on_gpu is None else on_gpu
    seeding = (init, count_restarts(model), rewound)
    devices = (model.device, model.lock_strategy, model.lock_type)
    request = SetFit(n_clusters, *seeding, int(model.max_iter), float(model.tol), *devices)
    for numbers, results in run_set_fits(SetRows(batch.X, weights, dtype, is_spherical), request):
        if results is None:
            yield numbers, None
            continue
        _warn_about(model, batch, numbers, results)
        yield numbers, (results.centers, results.labels, results.inertia, results.n_iter)
        del results  # the next part needs their memory


def _ready_on_gpu(batch: Batch, init: Any, n_clusters: int, dtype: Any) -> Any:
    """Return each set's starting centres if a GPU holds them just as a fit needs them."""
    if home_gpu(init) is None or n_axes(init) != 3:
        return None
    centers = batch.stack_of(init, "init", 2)
    fits = centers.shape[1:] == (n_clusters, batch.n_features) and centers.dtype == dtype
    return centers if fits and are_usable_on_gpu(centers, batch.n_rows) else None


def _warn_about(model: Any, batch: Batch, numbers: Array, results: SetResults) -> None:
    """Say what is wrong with the first set that leaves a cluster unused, or else with any."""
    place = results.is_used.all(axis=1).argmin()
    quality = partial(Quality, results.inertia[place], results.is_used[place])
    with batch.naming(numbers[place]):
        warn_of_unused_restarts(model)
        model._warn_about(Clustering(results.centers[place], Progress(), np.nan, quality=quality))
