"""Names the kernels, and loads each on its first use."""

from functools import cache, lru_cache
from typing import Any, NamedTuple

import cupy
import numpy as np

from . import compile_ahead, nvrtc
from .set_axis import share_of

_C_TYPES = {"float32": "float", "float64": "double", "int32": "int", "uint8": "unsigned char"}
# Threads that miss a cache together each load the kernel, and the cache keeps only one. Launches
# hold just an address, so all must stay loaded.
_loaded_functions: list[Any] = []


class Card(NamedTuple):
    """The properties of a GPU that size its launches."""

    multiprocessors: int
    shared_per_multiprocessor: int
    shared_per_block: int
    has_warpgroups: bool
    """Whether it runs `runtime/ptx_hopper.cuh`, as compute capability 9.0 alone does."""
    has_fine_products: bool
    """Whether its tensor cores sum as finely as they do from compute capability 9.0 on."""
    terms_per_launch: int
    """Rows x features x centres of float64 direct differences that take it half a second.

    A display's watchdog ends a launch after two, and if all centres tie, every term is needed.
    """


class Entry(NamedTuple):
    """An entry of `runtime/runs.cuh`, loaded on one GPU."""

    kernel: Any
    """None in a dry run."""
    max_threads_per_block: int
    shared_size_bytes: int
    """Of static shared memory."""
    waits_for_earlier_kernels: bool = False


class Kernel(NamedTuple):
    """Names one instance of a kernel template, as `runtime/runs.cuh` defines kernels."""

    file: str
    expression: str
    uses_warpgroups: bool = False
    """Whether it calls into `runtime/ptx_hopper.cuh`, which compiles for sm_90a alone."""

    @staticmethod
    def of(file: str, function: str, *parameters: Any) -> "Kernel":
        return Kernel(file, template(function, *parameters))

    def entry(self, name: str, *bounds: int) -> str:
        """Spell the instance of one of the entries in `runtime/runs.cuh` that calls this kernel."""
        return template(name, f"&{self.expression}", *bounds)

    def load(self) -> Entry:
        """Return the entry for one run, on the current GPU."""
        gpu = cupy.cuda.runtime.getDevice()
        if compile_ahead.is_dry_run():
            compile_ahead.start(self.file, self.entry("single_entry"), _architecture(self, gpu))
            return Entry(None, 0, 0)
        return _load(self, gpu)

    def load_batched(self) -> Entry:
        """Return the entry for many runs, held to as few registers as the one for one run."""
        return _load_batched(self, cupy.cuda.runtime.getDevice())

    def resident_blocks(self, threads: int, shared_bytes: int = 0) -> int:
        """Return how many of its blocks the current GPU holds at once, or one set's share."""
        if compile_ahead.is_dry_run():
            return current_card().multiprocessors
        return share_of(
            _resident_blocks(self, threads, shared_bytes, cupy.cuda.runtime.getDevice())
        )


def current_card() -> Card:
    return _card(cupy.cuda.runtime.getDevice())


@cache
def _card(gpu: int) -> Card:
    device = cupy.cuda.Device(gpu)
    attributes = device.attributes
    # A term takes five float64 instructions. With two lanes for those they are the limit.
    per_cycle = 0.4 if attributes["SingleToDoublePrecisionPerfRatio"] > 4 else 3
    cycles = attributes["MultiProcessorCount"] * attributes["ClockRate"] * 500  # from kHz
    return Card(
        attributes["MultiProcessorCount"],
        attributes["MaxSharedMemoryPerMultiprocessor"],
        attributes["MaxSharedMemoryPerBlockOptin"],
        device.compute_capability == "90",
        int(device.compute_capability) >= 90,
        int(per_cycle * cycles),
    )


@lru_cache(maxsize=None, typed=True)
def template(name: str, *parameters: Any) -> str:
    """Spell an instance of a C++ template."""
    return f"{name}<{', '.join(map(_spell, parameters))}>" if parameters else name


def _spell(parameter: Any) -> str:
    if isinstance(parameter, np.dtype):
        return _C_TYPES[parameter.name]
    return str(parameter).lower() if isinstance(parameter, bool) else str(parameter)


@cache
def _load(kernel: Kernel, gpu: int) -> Entry:
    return _load_entry(kernel, kernel.entry("single_entry"), gpu)


@cache
def _load_batched(kernel: Kernel, gpu: int) -> Entry:
    threads = _load(kernel, gpu).max_threads_per_block
    blocks = _resident_blocks(kernel, threads, 0, gpu) // _card(gpu).multiprocessors
    blocks = min(blocks, max(4, 512 // threads))  # four small blocks would not bound the registers
    return _load_entry(kernel, kernel.entry("batch_entry", threads, blocks), gpu)


def _architecture(kernel: Kernel, gpu: int) -> str:
    capability = int(cupy.cuda.Device(gpu).compute_capability)
    return nvrtc.architecture_for(capability, kernel.uses_warpgroups)


def _load_entry(kernel: Kernel, entry: str, gpu: int) -> Entry:
    architecture = _architecture(kernel, gpu)
    binary = compile_ahead.binary(kernel.file, entry, architecture)
    module, driver = cupy.cuda.Module(), cupy.cuda.driver
    module.load(binary.image)
    function = module.get_function(binary.symbols[0])  # which keeps the module loaded
    _loaded_functions.append(function)
    threads = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.ptr)
    static = driver.funcGetAttribute(driver.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.ptr)
    # Set once to the most, so that fits in different threads never disagree about it.
    most = _card(gpu).shared_per_block - static
    driver.funcSetAttribute(
        function.ptr, driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, most
    )
    return Entry(function, threads, static, architecture in ("sm_90", "sm_90a"))


@lru_cache(maxsize=1024)
def _resident_blocks(kernel: Kernel, threads: int, shared_bytes: int, gpu: int) -> int:
    per_multiprocessor: int = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
        _load(kernel, gpu).kernel.ptr, threads, shared_bytes
    )
    return per_multiprocessor * _card(gpu).multiprocessors
