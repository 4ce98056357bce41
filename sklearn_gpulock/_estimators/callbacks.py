"""Reports a fit to scikit-learn's callbacks, which it has from version 1.9 on.

The tasks are a fit, its runs and their iterations. A callback that asks to stop at the end of an
iteration ends that run, and at the end of a run ends the restarts.
"""

from collections.abc import Callable
from typing import Any

from .._engine.protocols import Array

try:
    from sklearn.callback import CallbackSupportMixin, with_callbacks
except ImportError:
    CallbackSupportMixin = type("CallbackSupportMixin", (), {})

__all__ = ["CallbackSupportMixin", "Reporter", "has_callbacks", "hook_data", "report_fit"]


def has_callbacks(estimator: Any) -> bool:
    """scikit-learn has no getter, and `clone` hands callbacks on without `set_callbacks`."""
    return "_skl_callbacks" in vars(estimator) and hasattr(estimator, "set_callbacks")


class Reporter:
    """Implements `Watcher`."""

    def __init__(self, estimator: Any, root: Any, hook_data: dict[str, Any]) -> None:
        self._estimator, self._hook_data = estimator, hook_data
        self._open_tasks = [root]

    def begin(self, name: str, most_steps: int, centers: Array, n_iter: int) -> None:
        task = self._open_tasks[-1].subcontext(task_name=name, max_subtasks=most_steps)
        self._open_tasks.append(task)
        task.call_on_fit_task_begin(**self._arguments(centers, n_iter))

    def end(self, centers: Array, n_iter: int) -> bool:
        return self._open_tasks.pop().call_on_fit_task_end(**self._arguments(centers, n_iter))

    def _arguments(self, centers: Array, n_iter: int) -> dict[str, Any]:
        def so_far() -> dict[str, Any]:
            return {"cluster_centers_": centers.copy(), "n_iter_": n_iter}

        return {"estimator": self._estimator, "reconstruction_attributes": so_far} | self._hook_data


def report_fit(
    estimator: Any,
    name: str,
    n_runs: int,
    hook_data: dict[str, Any],
    work: Callable[[Reporter], None],
) -> None:
    """Do some work that fits `estimator`, between the setup and the teardown of its callbacks."""

    def reported(estimator: Any) -> None:
        root = estimator._init_callback_context(task_name=name, max_subtasks=n_runs)
        root.call_on_fit_task_begin(estimator=estimator, **hook_data)
        work(Reporter(estimator, root, hook_data))
        root.call_on_fit_task_end(estimator=estimator, reconstruction_attributes={}, **hook_data)

    with_callbacks(reported)(estimator)


def hook_data(X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
    """Return the arguments of `fit` as the hooks take them."""
    metadata = {} if sample_weight is None else {"sample_weight": sample_weight}
    return {"X": X, "y": y, "metadata": metadata}
