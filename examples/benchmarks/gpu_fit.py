"""Time a whole k-means fit beside flashlib and flash-kmeans, and check its labels and memory.

    python examples/benchmarks/gpu_fit.py [workload ...]

Each fit is 20 iterations from given centres with `tol=0`. It needs PyTorch and the two peers.
"""

import sys

import cupy
import flash_kmeans
import flashlib
import numpy as np
import torch
from common import (
    ITERATIONS,
    WORKLOADS,
    allowed_megabytes,
    bandwidth,
    card_name,
    count_mislabelled,
    from_centers,
    load,
    median_ms,
    peak_megabytes,
)
from tables import print_header, print_row

from sklearn_gpulock import KMeansLock


def run_flashlib(rows, start, iterations=ITERATIONS):
    options = {"max_iters": iterations, "tol": 0.0, "init_centroids": start.clone()}
    return flashlib.flash_kmeans(rows, len(start), **options)[:2]


def run_flash_kmeans(rows, start):
    options = {"max_iters": ITERATIONS, "tol": 0.0, "init_centroids": start.clone()[None]}
    return flash_kmeans.batch_kmeans_Euclid(rows[None], len(start), **options)[:2]


def from_numpy_and_back(run, host, start):
    return run(torch.from_numpy(host).cuda(), start)[0].cpu()


def fp16_rate():
    """Measure the operations per millisecond of a large fp16 matrix product."""
    square = torch.randn(8192, 8192, dtype=torch.float16, device="cuda")
    return 2 * len(square) ** 3 / median_ms(lambda: square @ square)


def floor_ms(X, n_clusters, ceilings):
    """Reading X once, then an fp16 product with the centres for each set of labels."""
    bytes_per_ms, operations_per_ms = ceilings
    passes = ITERATIONS + 1
    reading = (X.nbytes + passes * 2 * X.size) / bytes_per_ms
    return max(reading, passes * 2 * X.size * n_clusters / operations_per_ms)


def measure(name, ceilings):
    """Return a workload's row of each of the three tables."""
    X, centers = load(name)
    rows, start = torch.from_dlpack(X), torch.as_tensor(centers, device="cuda")
    model, repeats = from_centers(KMeansLock, centers), 3 if X.nbytes > 1e9 else 11

    ours = median_ms(lambda: model.fit(X), repeats)
    wrong = count_mislabelled(X, model.cluster_centers_, model.labels_)
    peers = {run: median_ms(lambda run=run: run(rows, start), repeats) for run in PEERS}
    fastest, floor = min(peers, key=peers.get), floor_ms(X, len(centers), ceilings)
    on_gpu = (ours, *peers.values(), peers[fastest] / ours, floor, ours / floor)

    host, wide, halves = X.get(), X.astype(np.float64), (rows.half(), start.half())
    ours_from_host = median_ms(lambda: model.fit(host), repeats)
    peer_from_host = median_ms(lambda: from_numpy_and_back(fastest, host, start), repeats)
    in_float64 = median_ms(lambda: model.fit(wide), 2)
    other_inputs = (ours_from_host, peer_from_host, peer_from_host / ours_from_host)
    other_inputs += (in_float64, in_float64 / ours, median_ms(lambda: fastest(*halves), 2))

    their_centers = run_flashlib(rows, start)[1]
    their_labels = run_flashlib(rows, their_centers, 1)[0]
    their_wrong = count_mislabelled(X, *map(cupy.from_dlpack, (their_centers, their_labels)))
    memory = peak_megabytes(lambda: model.fit(X)), allowed_megabytes(X, 0.75)
    return on_gpu, other_inputs, (model.n_iter_, wrong, f"{their_wrong:,}", *memory)


PEERS = (run_flashlib, run_flash_kmeans)
HEADERS = (
    ("KMeansLock, ms", "flashlib", "flash-kmeans", "Speed-up", "Floor, ms", "Times the floor"),
    ("From NumPy, ms", "Peer", "Speed-up", "float64, ms", "Times float32", "Peer on fp16, ms"),
    ("Iterations", "Mislabelled", "By flashlib", "MB beyond X", "Allowed"),
)

if __name__ == "__main__":
    ceilings = bandwidth(), fp16_rate()
    print(f"{card_name()}: {ceilings[0] / 1e9:.2f} TB/s, {ceilings[1] / 1e9:.0f} TFLOP/s in fp16")
    results = {name: measure(name, ceilings) for name in sys.argv[1:] or WORKLOADS}
    for index, header in enumerate(HEADERS):
        print_header("Workload", *header)
        for name, tables in results.items():
            print_row(name, *tables[index])
