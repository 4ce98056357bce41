"""Runs the jobs on every card of the stand-in, and describes what reaches the driver.

That takes a process of its own, as the package keeps the CuPy and the cards that it first sees.
"""

import ctypes
import inspect
import os
import struct
import sys
import warnings
from collections import Counter
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_gpulock._core.results import Status

from ..cards import RTX4090, Card
from . import fake_cupy, jobs


class Field(NamedTuple):
    """Where Python put a value in a descriptor, and what the kernel may declare there."""

    offset: int
    kind: str
    """One of pointer, integer, float and struct."""
    sizes: tuple
    item_size: int = 0
    """Of an array that is itself an argument, unless that is raw bytes."""
    fields: tuple = ()
    packed_at: tuple = ()
    """The file and line that made a struct."""


class Launched(NamedTuple):
    card: Card
    file: str
    expression: str
    entry: str
    architecture: str
    grid: tuple
    threads: int
    shared_bytes: int
    descriptors: frozenset
    """The size and the arguments of each run's."""
    most_terms: int

    @property
    def function(self):
        return self.expression.partition("<")[0]

    def __repr__(self):
        shape = f"{self.grid} x {self.threads} threads, {self.shared_bytes} shared bytes"
        return f"{self.entry} on the {self.card.name}: {shape}"


class Recording(NamedTuple):
    job: jobs.Job
    launches: Counter
    n_allocations: int


class Recordings(NamedTuple):
    jobs: list
    """Of every job on every card."""
    iteration_pairs: list
    set_pairs: list


class Recorder:
    def __init__(self):
        # These import CuPy, so they have to wait for the stand-in.
        from sklearn_gpulock._cuda.runtime import dependent_launch
        from sklearn_gpulock._cuda.runtime.launch import Launch, Struct
        from sklearn_gpulock._cuda.runtime.progress import PROGRESS

        self._progress, self._structs = PROGRESS, {}
        self._set, self._n_sets = 0, 1
        pack, call = Struct.__init__, Launch.__call__

        def pack_and_note(packed, layout, *values):
            caller = inspect.currentframe().f_back
            self._structs[id(packed)] = layout, (caller.f_code.co_filename, caller.f_lineno)
            pack(packed, layout, *values)

        def note_and_call(launch):
            self._calling = launch
            call(launch)

        Struct.__init__, Launch.__call__ = pack_and_note, note_and_call
        fake_cupy.cuda.driver.launchKernel = self._launch
        dependent_launch.prepare = self._prepare_dependent

    def _prepare_dependent(self, function, shape, stream, parameters):
        assert function.architecture.startswith("sm_90"), "only Hopper's kernels wait"
        return partial(self._launch, function, *shape, stream, parameters, 0)

    def record(self, job, gpu):
        self._job, self._launches, fake_cupy.state.n_allocations = job, Counter(), 0
        try:
            job.run(gpu)
        except Exception as error:
            error.add_note(f"On the {fake_cupy.CARDS[gpu].name}: {job}")
            raise
        return Recording(job, self._launches, fake_cupy.state.n_allocations)

    def _launch(self, function, *call):
        *grid, threads, _, _, shared_bytes, _, parameters, _ = call
        assert function.gpu == fake_cupy.current_gpu(), "the kernel is loaded on another GPU"
        launch = self._calling
        runs = getattr(launch, "runs", [launch])
        # Read the descriptors from where the kernel would.
        address, count = ctypes.c_void_p.from_address(parameters).value, 1
        if function.entry.startswith("batch_entry"):
            address, count = ctypes.c_void_p.from_address(address).value, grid[0]
        size = len(runs[0].descriptor)
        found = [ctypes.string_at(address + place * size, size) for place in range(count)]
        if is_for_sets := hasattr(launch, "_of_sets"):
            assert set(found) <= set(map(bytes, launch._of_sets.table()))
        if not hasattr(launch, "recorded") or is_for_sets:
            if is_for_sets:
                descriptors = frozenset([self._describe_sets(launch)])
            else:
                descriptors = frozenset(map(self._describe_run, runs, found))
            kernel = (
                launch.kernel.file,
                launch.kernel.expression,
                function.entry,
                function.architecture,
            )
            shape = (tuple(grid), threads, shared_bytes)
            card, terms = fake_cupy.CARDS[function.gpu], sum(run.most_terms for run in runs)
            launch.recorded = Launched(card, *kernel, *shape, descriptors, terms)
        self._launches[launch.recorded] += 1
        if launch.recorded.function == "update_centers":
            for run, descriptor in zip(cycle(runs), found):
                self._count_iteration(run, descriptor)

    def _count_iteration(self, run, descriptor):
        """Do the one thing that the host cannot go on without, which is to end a run."""
        (totals, *_, rules, _, _), words = (
            run._arguments,
            np.frombuffer(descriptor, np.int64).tolist(),
        )
        record = (ctypes.c_char * self._progress.itemsize).from_address(words[-1])
        progress = np.frombuffer(record, self._progress)
        if progress["status"] == Status.RUNNING:
            if progress["n_iter"] == 0 and not progress["latest_move"]:
                progress["status"], progress["latest_move"] = self._job.first_status, 1
            if progress["status"] == Status.EMPTY_CLUSTER:
                ctypes.memset(words[1], 0, totals.host[0].nbytes)
            else:
                progress["n_iter"] += 1
            if progress["n_iter"] == rules._fields[1]:
                progress["status"] = Status.OUT_OF_ITERATIONS

    def _describe_sets(self, launch):
        """Check that each set has its own values, and its own part of every array."""
        table = launch._of_sets.table()
        for self._set, descriptor in enumerate(table):
            self._n_sets = len(table)
            described = self._describe_run(launch, descriptor.tobytes())
        self._set = 0
        return described

    def _of_set(self, value):
        return value[self._set % len(value)].item() if isinstance(value, np.ndarray) else value

    def _address(self, array, descriptor, offset):
        """The sets divide an allocation evenly. Or they share one line from the host."""
        allocation, first = array.data.allocation, array.data.ptr
        is_first = descriptor.startswith(struct.pack("P", first), offset)
        if is_first and (not self._set or allocation.ctypes.data in fake_cupy.state.single_lines):
            return first
        return first + self._set * allocation.nbytes // self._n_sets

    def _describe_run(self, run, descriptor):
        assert struct.unpack_from("II", descriptor) == run.grid
        arguments, offset = [], 8
        for value in map(self._of_set, run._arguments):
            codes = {int: "q", bool: "q", float: "d", np.float64: "d", np.float32: "f"}
            code = "S" if hasattr(value, "packed") else codes.get(type(value), "P")
            field = self._describe(code, value, descriptor, offset)
            offset += max(8, *field.sizes)
            if code == "q" and -(2**31) <= value < 2**31:
                field = field._replace(sizes=(4, 8))
            if code == "P" and value is not None and value.itemsize > 1:
                field = field._replace(item_size=value.itemsize)
            arguments.append(field)
        return len(descriptor), tuple(arguments)

    def _describe(self, code, value, descriptor, offset):
        if code == "S":
            (layout, packed_at), fields, end = self._structs[id(value)], [], offset
            for inner_code, inner in zip(layout, value._fields, strict=True):
                end += -end % struct.calcsize(inner_code.replace("S", "q"))
                fields.append(self._describe(inner_code, self._of_set(inner), descriptor, end))
                end += fields[-1].sizes[0]
            return Field(offset, "struct", (len(value.packed),), 0, tuple(fields), packed_at)
        if code == "P":
            assert value is None or value.device.id == fake_cupy.current_gpu(), (
                "another GPU's array"
            )
            value = 0 if value is None else self._address(value, descriptor, offset)
        assert descriptor.startswith(struct.pack(code, value), offset), "not packed where expected"
        kind = "pointer" if code == "P" else "float" if code in "fd" else "integer"
        return Field(offset, kind, (struct.calcsize(code),))


def start_recorder():
    sys.modules["cupy"] = fake_cupy
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", "All values are below")  # integer ones, read as float64
    return Recorder()


def record_all():
    recorder, gpus = start_recorder(), range(len(fake_cupy.CARDS))
    return Recordings(
        [recorder.record(job, gpu) for gpu in gpus for job in jobs.JOBS],
        [[recorder.record(job, 0) for job in pair] for pair in jobs.ITERATION_PAIRS],
        [[recorder.record(job, 0) for job in pair] for pair in jobs.SET_PAIRS],
    )


def record_common():
    fake_cupy.CARDS.append(RTX4090)
    recorder, gpus = start_recorder(), range(len(fake_cupy.CARDS))
    recordings = [recorder.record(job, gpu) for gpu in gpus for job in jobs.COMMON_JOBS]
    return {launch for each in recordings for launch in each.launches}
