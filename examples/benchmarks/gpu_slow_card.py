"""Time the launches of `gpu_launches.py` on four multiprocessors, a 33rd of an H100.

python examples/benchmarks/gpu_slow_card.py [workload ...]

The GPU must pose as a T4, as docs/contributing.md describes. To save time, only the first launch
of each kernel is confined. The confinement is a green context, which affects this process alone.
"""

import ctypes
import sys
import time
import warnings
from unittest import mock

import cupy
from common import card_name
from gpu_launches import DENSE, SPARSE, calls, tied_rows
from tables import print_header, print_row

MULTIPROCESSORS = 4
# From cuda.h, with room for any version's CUdevResource.
RESOURCE_BYTES, TYPE_SM, IGNORE_SM_COSCHEDULING, DEFAULT_STREAM, NON_BLOCKING = 1024, 1, 1, 1, 1


def confined_stream():
    cupy.cuda.runtime.deviceSynchronize()  # starts CUDA
    driver, address = ctypes.CDLL("libcuda.so.1"), ctypes.byref
    whole, part, rest = (ctypes.create_string_buffer(RESOURCE_BYTES) for _ in range(3))
    description, context, stream = (ctypes.c_void_p() for _ in range(3))

    def call(name, *arguments):
        if status := getattr(driver, name)(*arguments):
            raise cupy.cuda.driver.CUDADriverError(status)

    call("cuDeviceGetDevResource", 0, whole, TYPE_SM)
    split = (address(ctypes.c_uint(1)), whole, rest, IGNORE_SM_COSCHEDULING, MULTIPROCESSORS)
    call("cuDevSmResourceSplitByCount", part, *split)
    call("cuDevResourceGenerateDesc", address(description), part, 1)
    call("cuGreenCtxCreate", address(context), description, 0, DEFAULT_STREAM)
    call("cuGreenCtxStreamCreate", address(stream), context, NON_BLOCKING, 0)
    return stream.value


def longest_launch(workload, stream):
    seconds, launch = {}, cupy.cuda.driver.launchKernel

    def confine_first(kernel, *arguments):
        if kernel in seconds:
            launch(kernel, *arguments)
            return
        *shape, _, parameters, extra = arguments
        cupy.cuda.runtime.deviceSynchronize()
        start = time.perf_counter()
        launch(kernel, *shape, stream, parameters, extra)
        cupy.cuda.runtime.streamSynchronize(stream)
        seconds[kernel] = time.perf_counter() - start

    with mock.patch.object(cupy.cuda.driver, "launchKernel", confine_first):
        for call in calls(*tied_rows(workload)).values():
            call()
    return max(seconds.values())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(card_name())
    print_header("Workload", "Longest launch, s")
    stream = confined_stream()
    for workload in sys.argv[1:] or DENSE | SPARSE:
        print_row(workload, longest_launch(workload, stream))
