"""Merges the launches of several runs into one launch per stage, by `runtime/runs.cuh`."""

import struct
from collections.abc import Iterator, Sequence
from itertools import accumulate

import numpy as np

from ..._core.arrays import DeviceArray
from .launch import MOST_BATCHED_BLOCKS, Launch, batches, most_per_launch
from .transfer import to_current_gpu


class BatchLaunch(Launch):
    """Does the work of launches of one kernel, whose descriptors lie side by side on the GPU."""

    def __init__(self, runs: list[Launch], descriptors: DeviceArray) -> None:
        self.runs, self._descriptors = runs, descriptors  # kept alive, and so is all they point to
        self.kernel, self.threads = runs[0].kernel, runs[0].threads
        self.shared_bytes = max(run.shared_bytes for run in runs)
        grid = (len(runs), *map(max, zip(*(run.grid for run in runs), strict=True)))
        self._bind(self.kernel.load_batched(), grid, struct.pack("Q", descriptors.data.ptr))


def merge(sequences: Sequence[list[Launch]]) -> list[Launch]:
    """Return launches that do the work of all the sequences, each in its own order."""
    if len(sequences) == 1:
        return sequences[0]
    stages = list(_stages(sequences))
    tables = [b"".join(run.descriptor for run in runs) if len(runs) > 1 else b"" for runs in stages]
    if not any(tables):
        return [launch for (launch,) in stages]
    descriptors = to_current_gpu(np.frombuffer(b"".join(tables), np.uint8))
    return [
        BatchLaunch(runs, descriptors[start:]) if len(runs) > 1 else runs[0]
        for runs, start in zip(stages, accumulate(map(len, tables), initial=0), strict=False)
    ]


def _stages(sequences: Sequence[list[Launch]]) -> Iterator[list[Launch]]:
    """Yield the groups of launches that can run as one."""
    waiting = [sequence[::-1] for sequence in sequences]
    while longest := max(waiting, key=len):
        stage = (longest[-1].kernel, longest[-1].threads)
        alike = [
            each.pop() for each in waiting if each and (each[-1].kernel, each[-1].threads) == stage
        ]
        if all(launch.grid[0] <= MOST_BATCHED_BLOCKS for launch in alike):
            most_terms = max(launch.most_terms for launch in alike)
            parts = batches(len(alike), most_per_launch(most_terms + 1))
            yield from (alike[part] for part in parts)
        else:
            yield from ([launch] for launch in alike)
