"""The pickled form of a model: NumPy arrays and built-in values, under a format version."""

from dataclasses import asdict
from typing import Any

from .._engine.plan import Plan
from .inputs import to_host

FORMAT_VERSION = 1
_VERSION_KEY = "_format_version"


def to_stored(state: dict[str, Any]) -> dict[str, Any]:
    stored = {name: to_host(value) for name, value in state.items()}
    if "plan_" in stored:
        stored["plan_"] = asdict(stored["plan_"])
    return {**stored, _VERSION_KEY: FORMAT_VERSION}


def from_stored(stored: dict[str, Any]) -> dict[str, Any]:
    state = dict(stored)
    version = state.pop(_VERSION_KEY)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model is stored in format {version}, and this release of sklearn_gpulock reads "
            f"formats up to {FORMAT_VERSION}. Upgrade the package."
        )
    if "plan_" in state:
        state["plan_"] = Plan(**state["plan_"])
    return state
