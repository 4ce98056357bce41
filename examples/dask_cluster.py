"""
A Dask cluster
==============

Given a Dask array, ``fit`` leaves each block on its worker, and only the clusters' totals travel.
Two local workers here find one palette for two photographs. The same code runs on several machines
or GPUs with another kind of cluster, as :doc:`/large-data` shows.
"""

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
from distributed import Client, LocalCluster
from sklearn.datasets import load_sample_images

from sklearn_gpulock import KMeansLock

# The workers are new processes that import this script, so it needs the guard.
if __name__ == "__main__":
    photos = np.array(load_sample_images().images)
    pixels = photos.reshape(-1, 3).astype(np.float32)

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)
    with cluster, Client(cluster):
        X = da.from_array(pixels, chunks=(140_000, 3)).persist()
        model = KMeansLock(12, random_state=0).fit(X)
        print(f"Fitted {X.numblocks[0]} blocks in {model.n_iter_} iterations.")
        print(model.plan_.reason)

        # The centres are in NumPy, and per-row results are lazy.
        palette = model.cluster_centers_.round().astype(np.uint8)
        labels = model.labels_.compute()

    figure, axes = plt.subplot_mosaic(
        "ab;pp", figsize=(10, 4.4), height_ratios=[7, 1], layout="constrained"
    )
    for name, photo in zip("ab", palette[labels].reshape(photos.shape), strict=True):
        axes[name].imshow(photo)
    axes["p"].imshow([palette[np.argsort(palette.sum(axis=1))]], aspect="auto")
    for ax in axes.values():
        ax.set(xticks=[], yticks=[])
    figure.suptitle(f"Two photographs in one palette of {len(palette)} colours")
    plt.show()
