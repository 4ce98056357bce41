"""Time narrow rows, many clusters and the calls that follow a fit, on real embeddings.

    python examples/benchmarks/gpu_embeddings.py [section ...]

Run `text_embeddings.py` first. It needs PyTorch and flashlib.
"""

import sys
from functools import partial

import torch
from common import ITERATIONS, card_name, from_centers, load, median_ms, peak_megabytes
from gpu_fit import run_flashlib
from tables import print_header, print_row
from workloads import first_centers

from sklearn_gpulock import KMeansLock, nearest_centers


def tensor(name):
    return torch.from_dlpack(load(name)[0])


def fit_of(rows, n_clusters, iterations):
    centers = first_centers(rows, n_clusters).cpu()
    centers = (centers if rows.dtype == torch.float32 else centers.double()).numpy()
    return partial(from_centers(KMeansLock, centers).set_params(max_iter=iterations).fit, rows)


def narrow_rows():
    print_header(
        *("Rows, clusters", "float32, ms", "fp16", "bf16", "int8"),
        *("flashlib on fp16", "Speed-up", "MB beyond fp16 X"),
    )
    for name, n_clusters in (("sentences", 1024), ("sentences", 8192), ("tokens", 2048)):
        X, repeats = tensor(name), 3 if name == "tokens" else 5
        bytes_ = (X * (127 / X.abs().max())).round_().to(torch.int8)
        fits = [
            fit_of(each, n_clusters, ITERATIONS) for each in (X, X.half(), X.bfloat16(), bytes_)
        ]
        ours, halves = [median_ms(fit, repeats) for fit in fits], fits[1].args[0]
        peer = median_ms(partial(run_flashlib, halves, first_centers(halves, n_clusters)), repeats)
        print_row(f"{name}, {n_clusters:,}", *ours, peer, peer / ours[1], peak_megabytes(fits[1]))


def many_clusters():
    X, n_clusters = tensor("tokens").half(), 65_536
    print_header("tokens in fp16, 65,536 clusters, 5 iterations", "ms")
    print_row("KMeansLock", median_ms(fit_of(X, n_clusters, 5), 1))
    print_row("flashlib", median_ms(partial(run_flashlib, X, first_centers(X, n_clusters), 5), 1))


def searches():
    X = tensor("sentences")
    model = fit_of(X, 8192, ITERATIONS)()
    centers = torch.as_tensor(model.cluster_centers_, device="cuda")

    def nearest_by_torch():
        return [torch.cdist(part, centers).topk(8, largest=False) for part in X.split(2**16)]

    print_header("sentences, 8,192 centres", "ms", "PyTorch")
    nearest = partial(nearest_centers, X, model.cluster_centers_, 8)
    print_row("the 8 nearest", median_ms(nearest), median_ms(nearest_by_torch))
    distances = (partial(model.transform, X), partial(torch.cdist, X, centers))
    print_row("transform", *map(median_ms, distances))
    print_row("predict", median_ms(partial(model.predict, X)), "")
    print_row("predict, one GPU row", median_ms(partial(model.predict, X[:1]), 21), "")

    some, exact = X[::300], "donot_use_mm_for_euclid_dist"
    right = torch.cdist(some.double(), centers.double(), compute_mode=exact)
    errors = (model.transform(some) - right).abs() / right.clamp(min=1e-300)
    print(f"\nThe largest relative error of transform is {errors.max():.1e}.")


SECTIONS = {each.__name__: each for each in (narrow_rows, searches, many_clusters)}

if __name__ == "__main__":
    print(card_name())
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
