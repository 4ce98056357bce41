"""Time a whole fit beside flashlib and flash-kmeans, and check its labels and memory.

    python examples/benchmarks/gpu_fit.py [workload ...]

Each fit is 20 iterations from given centres with `tol=0`, on float32 data already on the GPU.
It needs PyTorch, flashlib and flash-kmeans.
"""

import sys

import cupy
import flash_kmeans
import flashlib
import torch
from common import ITERATIONS, WORKLOADS, card_name, count_mislabelled, load, median_ms

from sklearn_gpulock import KMeansLock


def time_peers(X, centers):
    rows, start = torch.from_dlpack(X), torch.as_tensor(centers, device="cuda")
    options = {"max_iters": ITERATIONS, "tol": 0.0}

    def run_flashlib():
        flashlib.flash_kmeans(rows, len(start), init_centroids=start.clone(), **options)

    def run_flash_kmeans():
        flash_kmeans.batch_kmeans_Euclid(
            rows[None], len(start), init_centroids=start.clone()[None], **options
        )

    return median_ms(run_flashlib, 3), median_ms(run_flash_kmeans, 3)


def peak_bytes(call):
    """Return all that a call takes from the driver, through a memory pool of its own."""
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        call()
    return pool.total_bytes()


def compare(name):
    X, centers = load(name)
    model = KMeansLock(len(centers), init=centers, max_iter=ITERATIONS, tol=0)
    ours = median_ms(lambda: model.fit(X))
    wrong = count_mislabelled(X, model.cluster_centers_, model.labels_)
    peers = time_peers(X, centers)
    memory = peak_bytes(lambda: model.fit(X))
    allowed = 0.75 * X.nbytes + 32 * len(X) + 256e6
    print(
        f"| {name} | {ours:.1f} | {peers[0]:.1f} | {peers[1]:.1f} | {min(peers) / ours:.1f}x "
        f"| {model.n_iter_} | {wrong} | {memory / 1e6:.0f} | {allowed / 1e6:.0f} |",
        flush=True,
    )


if __name__ == "__main__":
    print(card_name())
    print(
        "| Workload | KMeansLock, ms | flashlib, ms | flash-kmeans, ms | Speed-up | Iterations "
        "| Mislabelled | Extra MB | Allowed MB |\n" + "|---" * 9 + "|"
    )
    for workload in sys.argv[1:] or WORKLOADS:
        compare(workload)
