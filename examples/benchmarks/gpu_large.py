"""Time a fit that is streamed, and one of sparse rows beside scikit-learn.

    python examples/benchmarks/gpu_large.py [streamed] [sparse]

It needs 20 GB of host memory.
"""

import sys
import time

import cupy
import numpy as np
from common import ITERATIONS, card_name, from_centers, median_ms
from scipy import sparse as scipy_sparse
from sklearn.cluster import KMeans
from tables import print_header, print_row
from workloads import Shape, mixture

from sklearn_gpulock import KMeansLock

STREAMED, LIMIT = Shape(62_500_000, 64, 256), 2 * 10**9
DOCUMENTS, WORDS_EACH = Shape(1_000_000, 100_000, 100), 100


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def streamed():
    pool = cupy.get_default_memory_pool()
    on_gpu = mixture(STREAMED, xp=cupy)
    X, start = on_gpu.get(), on_gpu[: STREAMED.n_clusters].get()
    resident = from_centers(KMeansLock, start).fit(on_gpu).labels_.get()
    del on_gpu
    pool.free_all_blocks()
    pool.set_limit(LIMIT)
    model = from_centers(KMeansLock, start)
    model.set_params(max_iter=1).fit(X[: len(X) // 8])  # compiles
    whole = seconds(lambda: model.set_params(max_iter=ITERATIONS).fit(X))
    pool.set_limit(0)
    passes = model.n_iter_ + 2  # one checks the values, and one gives the labels
    print(model.plan_.reason)
    print_header("GB", "Fit, s", "Passes", "GB/s", "Labels unlike the resident fit's")
    rate, unlike = passes * X.nbytes / whole / 1e9, int((model.labels_ != resident).sum())
    print_row(X.nbytes / 1e9, whole, passes, rate, unlike)


def documents():
    """Each row has a word from each hundredth of the vocabulary, half of them its topic's."""
    (n, d, k), rng = DOCUMENTS, cupy.random.default_rng(0)
    band = d // WORDS_EACH
    of_topic = rng.integers(0, band, (k, WORDS_EACH))[rng.integers(0, k, n)]
    words = rng.integers(0, band, (n, WORDS_EACH))
    words = cupy.where(rng.random(words.shape) < 0.5, (of_topic + words % 200) % band, words)
    words += band * cupy.arange(WORDS_EACH)
    values = rng.random(words.shape, dtype=np.float32)
    values /= cupy.sqrt((values**2).sum(axis=1, keepdims=True))
    starts = WORDS_EACH * np.arange(n + 1, dtype=np.int32)
    parts = (values.get().ravel(), words.astype(np.int32).get().ravel(), starts)
    return scipy_sparse.csr_array(parts, shape=(n, d))


def sparse():
    X = documents()
    start = X[: DOCUMENTS.n_clusters].toarray()
    ours, theirs = from_centers(KMeansLock, start), from_centers(KMeans, start)
    our_time, their_time = median_ms(lambda: ours.fit(X), 2) / 1e3, seconds(lambda: theirs.fit(X))
    print_header("Sparse", "Seconds", "Iterations", "Inertia", "Speed-up per iteration")
    speed_up = their_time / theirs.n_iter_ / (our_time / ours.n_iter_)
    print_row("scikit-learn", their_time, theirs.n_iter_, f"{theirs.inertia_:,.0f}", 1)
    print_row("KMeansLock", our_time, ours.n_iter_, f"{ours.inertia_:,.0f}", speed_up)
    default = KMeansLock(len(start), random_state=0)
    default_time = median_ms(lambda: default.fit(X), 1) / 1e3
    print_row("KMeansLock, defaults", default_time, default.n_iter_, f"{default.inertia_:,.0f}", "")


SECTIONS = {each.__name__: each for each in (streamed, sparse)}

if __name__ == "__main__":
    print(card_name())
    for section in sys.argv[1:] or SECTIONS:
        SECTIONS[section]()
