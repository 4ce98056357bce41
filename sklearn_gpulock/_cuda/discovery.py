"""Finds out whether a GPU can be used, and if not, why."""

import os
import sys
from contextlib import suppress
from functools import cache

from .._core.caller import warn_caller
from .._planning.problem import Gpu, NoUsableGpuError
from . import pytorch_cache

_OLDEST_CAPABILITY, _OLDEST_NVRTC = 75, 12
_INSTALL = (
    "run pip install 'cupy-cuda13x>=14' 'cuda-toolkit[nvrtc,cudart]==13.*', which is this "
    "package's cuda13 extra, or the same with 12 for a driver older than 580"
)
_FORKED = (
    "this process was forked after CUDA had started, and CUDA does not survive that; start "
    "workers with the 'spawn' or 'forkserver' method, or with joblib's default backend"
)
# The runtime's and the driver's codes for a GPU that is full, and one held in exclusive mode.
_FULL, _BUSY = 2, 46

_started_in: list[int] = []
"""The process in which this package started CUDA. A forked child inherits its parent's."""
_verdicts: dict[int, str | None] = {}
"""Each GPU's obstacle, unless it is one that may pass."""
_warned_of: set[int] = set()


def find_gpu(wanted: int | None) -> int:
    """Return the number of the wanted or current GPU, or raise `NoUsableGpuError`."""
    count, obstacle = _count_gpus(os.getpid())
    if obstacle is None:
        import cupy

        gpu: int = cupy.cuda.runtime.getDevice() if wanted is None else wanted
        if gpu >= count:
            obstacle = f"there is no cuda:{gpu}; choose one up to cuda:{count - 1}"
        elif (obstacle := _try_gpu(gpu)) is None:
            return gpu
    raise NoUsableGpuError(f"No GPU can be used: {obstacle}.")


@cache
def describe(gpu: int) -> Gpu:
    import cupy

    attributes = cupy.cuda.Device(gpu).attributes
    # Rates are in kHz, and memory moves a bus's width of bits twice per cycle.
    return Gpu(
        attributes["MultiProcessorCount"],
        1e3 * attributes["ClockRate"],
        1e3 * attributes["MemoryClockRate"] * attributes["GlobalMemoryBusWidth"] / 4,
        attributes["MaxSharedMemoryPerBlockOptin"],
    )


def describe_gpus() -> dict[str, str]:
    """Return the versions of CuPy, NVRTC and the driver, and each card, as far as they exist."""
    count, _ = _count_gpus(os.getpid())
    if (cupy := sys.modules.get("cupy")) is None:
        return {}
    found = {"CuPy": cupy.__version__}
    with suppress(RuntimeError, OSError):
        found["NVRTC"] = "{}.{}".format(*cupy.cuda.nvrtc.getVersion())
    if count:
        major, minor = divmod(cupy.cuda.runtime.driverGetVersion() // 10, 100)
        found["driver"] = f"for CUDA {major}.{minor}"
    for gpu in range(count):
        card = cupy.cuda.runtime.getDeviceProperties(gpu)
        found[f"cuda:{gpu}"] = (
            f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB, "
            f"compute capability {card['major']}.{card['minor']}"
        )
    return found


@cache
def _count_gpus(process: int) -> tuple[int, str | None]:
    if _started_in and _started_in != [process]:
        return 0, _FORKED
    try:
        import cupy
    except ImportError as error:
        return 0, f"CuPy cannot be imported ({error}); {_INSTALL}"
    try:
        count: int = cupy.cuda.runtime.getDeviceCount()
        cupy.cuda.runtime.getDevice()
    except RuntimeError as error:
        return 0, (
            f"CUDA did not start ({error}); it needs an NVIDIA GPU, a driver as new as CuPy's "
            "CUDA, and a process that was not forked after using CUDA"
        )
    _started_in[:] = [process]
    return count, None


def _try_gpu(gpu: int) -> str | None:
    """Return what keeps a kernel from running, if anything does, and warn of it once."""
    if gpu in _verdicts:
        return _verdicts[gpu]
    obstacle, may_pass = _find_obstacle(gpu)
    if may_pass:
        pytorch_cache.release_all()
        obstacle, may_pass = _find_obstacle(gpu)
    if not may_pass:
        _verdicts[gpu] = obstacle
    if obstacle not in (None, _FORKED) and gpu not in _warned_of:
        _warned_of.add(gpu)
        warn_caller(f"A GPU is present but unusable: {obstacle}.", RuntimeWarning)
    return obstacle


def _find_obstacle(gpu: int) -> tuple[str | None, bool]:
    """Also say whether the obstacle may pass."""
    import cupy

    try:
        with cupy.cuda.Device(gpu) as device:
            if (capability := int(device.compute_capability)) < _OLDEST_CAPABILITY:
                needed = "7.5 or newer is needed"
                return f"cuda:{gpu} has compute capability {capability / 10}; {needed}", False
            major, minor = cupy.cuda.nvrtc.getVersion()
            if major < _OLDEST_NVRTC:
                return f"NVRTC {major}.{minor} is older than {_OLDEST_NVRTC}; {_INSTALL}", False
            _run_a_kernel()
    except Exception as error:  # CuPy's compiler, loader and driver errors share no other base
        if isinstance(error, MemoryError) or getattr(error, "status", None) in (_FULL, _BUSY):
            cure = "nvidia-smi lists the programs that use it, and the next call tries it again"
            return f"cuda:{gpu} is full or busy ({error}); {cure}", True
        if "InitializationError" in str(error):  # another library started CUDA before a fork
            return _FORKED, False
        cause = f"cuda:{gpu} cannot run a kernel with CuPy {cupy.__version__} ({error})"
        return f"{cause}; {_INSTALL}", False
    return None, False


def _run_a_kernel() -> None:
    import numpy as np

    from .rows.statistics import take_rows
    from .runtime.transfer import to_current_gpu

    take_rows(to_current_gpu(np.zeros((1, 1), np.float32)), np.arange(1))
