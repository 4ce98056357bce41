"""Time a fit from NumPy while PyTorch holds nearly all of the GPU's memory.

python examples/benchmarks/gpu_beside_torch.py
"""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cupy
import torch
from common import card_name, from_centers, median_ms
from tables import print_header, print_row
from workloads import SHAPES, first_centers, mixture

from sklearn_gpulock import KMeansLock

LEFT_FREE = 2**28


def fill_with_tensors(n_pieces):
    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()
    size = (torch.cuda.mem_get_info()[0] - LEFT_FREE) // n_pieces // 2**21 * 2**21
    return [torch.empty(size, dtype=torch.uint8, device="cuda") for _ in range(n_pieces)]


def next_ms(prepare, call):
    prepare()
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def median_next_ms(prepare, call):
    return statistics.median(next_ms(prepare, call) for _ in range(5))


if __name__ == "__main__":
    print(card_name())
    X = mixture(SHAPES["features"], xp=cupy).get()
    model = from_centers(KMeansLock, first_centers(X, SHAPES["features"].n_clusters))

    def fit():
        model.fit(X)

    print_header("PyTorch holds", "The next fit, ms", "Beside another thread, ms", "Later fits, ms")
    fit()
    cases = {"nothing": cupy.get_default_memory_pool().free_all_blocks}
    for n_pieces in (16, 128, 512):
        cases[f"the rest in its cache, as {n_pieces} blocks"] = partial(fill_with_tensors, n_pieces)
    for held, prepare in cases.items():
        alone = median_next_ms(prepare, fit)
        with ThreadPoolExecutor(1) as other_thread:
            beside = other_thread.submit(median_next_ms, prepare, fit).result()
        print_row(held, alone, beside, median_ms(fit))
    tensors = fill_with_tensors(64)
    fit()
    print(f"\nWith the rest in tensors: {model.plan_.reason}")
