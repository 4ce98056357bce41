"""Other ways to turn labels into centres, which the lock study compares the strategies with.

Each takes the rows on the GPU and on the host, labels and the number of clusters.
"""

from pathlib import Path

import cupy
import numpy as np
from scipy import sparse

_SOURCE = Path(__file__).with_name("thread_per_cluster.cu").read_text("utf-8")
_thread_per_cluster = cupy.RawKernel(_SOURCE, "thread_per_cluster")


def thread_per_cluster(X, _host, labels, n_clusters):
    centers = cupy.empty((n_clusters, X.shape[1]), np.float32)
    blocks = (-(-n_clusters // 32), -(-X.shape[1] // 32))
    _thread_per_cluster(blocks, (32,), (X, labels, *map(np.int32, (*X.shape, n_clusters)), centers))
    return centers


def on_the_host(_on_gpu, host, labels, n_clusters):
    labels, n_rows = labels.get(), len(host)
    parts = (np.ones(n_rows, np.float32), labels, np.arange(n_rows + 1))
    sums = sparse.csc_array(parts, (n_clusters, n_rows)) @ host
    counts = np.bincount(labels, minlength=n_clusters)
    return cupy.asarray(sums / np.maximum(counts, 1)[:, np.newaxis], np.float32)


def in_cupy_arrays(X, _host, labels, n_clusters):
    sums, counts = cupy.zeros((n_clusters, X.shape[1]), np.float32), cupy.zeros(n_clusters, "f4")
    cupy.add.at(sums, labels, X)
    cupy.add.at(counts, labels, 1)
    return sums / cupy.maximum(counts, 1)[:, np.newaxis]


def label_in_cupy_arrays(X, centers):
    scores = X @ centers.T
    scores -= 0.5 * (centers * centers).sum(axis=1)
    return scores.argmax(axis=1)


BASELINES = {
    "thread per cluster": thread_per_cluster,
    "on the host": on_the_host,
    "CuPy arrays": in_cupy_arrays,
}
