"""Time a whole fuzzy c-means fit beside the same iterations in PyTorch array operations.

    python examples/benchmarks/gpu_fuzzy.py [workload ...]

Each fit is 20 iterations from given centres, on float32 data already on the GPU.
"""

import sys

import torch
from common import (
    ITERATIONS,
    WORKLOADS,
    allowed_megabytes,
    card_name,
    from_centers,
    load,
    median_ms,
    peak_megabytes,
)
from tables import print_header, print_row

from sklearn_gpulock import FuzzyCMeansLock


def iterate_on_arrays(rows, centers, iterations=ITERATIONS):
    """Iterate at m=2, in place in one rows-by-clusters matrix, and return the centres."""
    row_norms = rows.square().sum(1, keepdim=True)
    table = rows.new_empty(len(rows), len(centers))
    for _ in range(iterations):
        torch.addmm(centers.square().sum(1), rows, centers.T, alpha=-2, out=table)
        table.add_(row_norms).clamp_(min=1e-12).reciprocal_()
        table.div_(table.sum(1, keepdim=True)).square_()
        centers = (table.T @ rows).div_(table.sum(0)[:, None])
    return centers


def center_error(rows, start):
    """Return the largest error of one iteration against float64, in standard deviations."""
    start = iterate_on_arrays(rows, start, 1)  # off the rows, where the expansion cancels
    model = from_centers(FuzzyCMeansLock, start.cpu().numpy()).set_params(max_iter=1).fit(rows)
    expected = iterate_on_arrays(rows.double(), start.double(), 1)
    errors = torch.as_tensor(model.cluster_centers_, device="cuda") - expected
    return float((errors.abs() / rows.std(0)).max())


def compare(name):
    X, centers = load(name)
    rows, start = torch.from_dlpack(X), torch.as_tensor(centers, device="cuda")
    repeats = 7 if X.size * len(centers) < 2**32 else 1
    model, crisper = (from_centers(FuzzyCMeansLock, centers, m=m) for m in (2, 1.3))
    ours, other_m = (median_ms(lambda each=each: each.fit(X), repeats) for each in (model, crisper))
    arrays = median_ms(lambda: iterate_on_arrays(rows, start), repeats)
    error, iterations = f"{center_error(rows, start):.0e}", model.n_iter_
    memory = peak_megabytes(lambda: model.set_params(max_iter=1).fit(X)), allowed_megabytes(X, 1.75)
    print_row(name, iterations, ours, arrays, arrays / ours, other_m / ours, error, *memory)
    torch.cuda.empty_cache()


if __name__ == "__main__":
    print(card_name())
    print_header(
        *("Workload", "Iterations", "FuzzyCMeansLock, ms", "Arrays, ms", "Speed-up"),
        *("m=1.3, times m=2", "Centre error", "MB beyond X", "Allowed"),
    )
    for workload in sys.argv[1:] or WORKLOADS:
        compare(workload)
