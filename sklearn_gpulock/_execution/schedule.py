"""Sorts requests into groups that share a data set, and runs the CPU's beside the GPUs'."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from threading import Event
from typing import TypeAlias

from sklearn import config_context, get_config

from .._cpu import stopped_by
from .._planning.footprint import Streaming, workspace_bytes
from .._planning.plan import Placement
from .request import FitRequest

Group: TypeAlias = list[FitRequest]
_DatasetKind: TypeAlias = tuple[str, bool, bool]


def plan_stages(requests: Sequence[FitRequest]) -> list[list[Group]]:
    """Return stages that run one after another, each of groups that may run in any order.

    There is more than one only if requests of different groups must take turns at one generator.
    """
    stages: defaultdict[int, dict[_DatasetKind, Group]] = defaultdict(dict)
    latest_draw: dict[object, tuple[int, _DatasetKind]] = {}
    kinds = [
        (each.placement.plan.device, each.placement.streaming is not None, each.is_spherical)
        for each in requests
    ]
    if len(set(kinds)) == 1:
        return [[list(requests)]]
    for request, kind in zip(requests, kinds, strict=True):
        stage, state = 0, request.seeder.shared_state()
        if state is not None and (
            state in latest_draw or not request.seeder.draw_ahead(state, request.objective)
        ):
            stage, earlier_kind = latest_draw.get(state, (0, kind))
            stage += kind != earlier_kind
            latest_draw[state] = stage, kind
        stages[stage].setdefault(kind, []).append(request)
    return [list(groups.values()) for groups in stages.values()]


def common_placement(group: Group) -> Placement:
    """Return a placement that leaves room for any request of the group."""
    first = group[0].placement
    if problems := [asked for each in group if (asked := each.placement.for_workers)]:
        largest = max(problems, key=lambda each: workspace_bytes(each[0], each[0].n_rows))
        return first._replace(for_workers=largest)
    if first.streaming is None:
        return first._replace(borrows=any(each.placement.borrows for each in group))
    wishes = [each for request in group if (each := request.placement.streaming)]
    block_rows = min(each.block_rows for each in wishes)
    kept_rows = min(each.block_rows * each.kept_blocks for each in wishes)
    return first._replace(streaming=Streaming(block_rows, kept_rows // block_rows))


def run_side_by_side(groups: Sequence[Group], run: Callable[[Group], None]) -> None:
    """Keep the GPUs' groups on this thread, whose CUDA stream is the one that the user chose."""
    on_cpu = [group for group in groups if group[0].placement.plan.device == "cpu"]
    # A cluster's workers serve both devices.
    if len(on_cpu) in (0, len(groups)) or groups[0][0].placement.for_workers is not None:
        for group in groups:
            run(group)
        return

    stop, config = Event(), get_config()

    def run_on_cpu() -> None:
        with config_context(**config), stopped_by(stop):
            for group in on_cpu:
                run(group)

    with ThreadPoolExecutor(1, "sklearn_gpulock") as pool:
        try:
            cpu_work = pool.submit(copy_context().run, run_on_cpu)
            for group in groups:
                if group not in on_cpu:
                    run(group)
            cpu_work.result()
        finally:
            stop.set()  # after an error or Ctrl-C, the CPU gives up at its next chunk
