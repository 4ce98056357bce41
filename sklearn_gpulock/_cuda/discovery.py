"""Finds out whether a GPU can be used, and if not, why."""

import os
import warnings
from functools import cache

from .._engine.plan import NoUsableGpuError

_OLDEST_CAPABILITY = 75
_INSTALL = "install the package's 'cuda13' extra, or 'cuda12' for a driver older than 580"


def find_gpu(wanted: int | None) -> int:
    """Return the number of the wanted or current GPU, or raise `NoUsableGpuError`."""
    # Answers are kept per process, because CUDA does not survive a fork.
    count, obstacle = _count_gpus(os.getpid())
    if obstacle is None:
        import cupy

        gpu: int = cupy.cuda.runtime.getDevice() if wanted is None else wanted
        if gpu >= count:
            obstacle = f"there is no cuda:{gpu}; choose one up to cuda:{count - 1}"
        elif (obstacle := _try_gpu(gpu, os.getpid())) is None:
            return gpu
    raise NoUsableGpuError(f"No GPU can be used: {obstacle}.")


@cache
def _count_gpus(_process: int) -> tuple[int, str | None]:
    try:
        import cupy
    except ImportError as error:
        return 0, f"CuPy cannot be imported ({error}); {_INSTALL}"
    try:
        return cupy.cuda.runtime.getDeviceCount(), None
    except RuntimeError as error:
        return 0, (
            f"CUDA did not start ({error}); it needs an NVIDIA GPU, a driver as new as CuPy's "
            "CUDA, and a process that was not forked after using CUDA"
        )


@cache
def _try_gpu(gpu: int, _process: int) -> str | None:
    """Compile and run a kernel. If that fails, warn and return the obstacle."""
    import cupy
    import numpy as np

    from .survey import take_rows
    from .transfer import to_current_gpu

    try:
        with cupy.cuda.Device(gpu) as device:
            capability = int(device.compute_capability)
            if capability >= _OLDEST_CAPABILITY:
                take_rows(to_current_gpu(np.zeros((1, 1), np.float32)), np.arange(1))
                return None
        obstacle = f"cuda:{gpu} has compute capability {capability / 10}; 7.5 or newer is needed"
    except MemoryError:
        raise  # a full GPU may be free again later, so this is no verdict to keep
    except Exception as error:  # CuPy's compiler, loader and driver errors share no other base
        obstacle = f"cuda:{gpu} cannot run a kernel ({error}); {_INSTALL}"
    warnings.warn(f"A GPU is present but unusable: {obstacle}.", RuntimeWarning, stacklevel=2)
    return obstacle
