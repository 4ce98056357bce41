"""
float32 data far from the origin
================================

Map coordinates and timestamps are large numbers that differ by little. Most k-means code computes a
squared distance as ``|x|^2 - 2 x.c + |c|^2``, and in float32 those three terms cancel to noise.
``KMeansLock`` gives the labels that float64 differences give, wherever the data lies.

Here the petals of the iris flowers are moved away from the origin, which should change nothing.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris

from sklearn_gpulock import KMeansLock

OFFSET = 10_000

petals = load_iris().data[:, 2:]
X = (petals + OFFSET).astype(np.float32)

# %%
# Each model predicts the rows it was fitted on. A row is mislabelled if another of that model's own
# centres is nearer, as measured in float64. ``KMeans`` finds good centres, because its ``fit``
# subtracts the mean first, but its ``predict`` does not.

figure, axes = plt.subplots(1, 2, figsize=(9, 4), sharey=True, layout="constrained")
for ax, model in zip(axes, [KMeans(3, random_state=0), KMeansLock(3, random_state=0)], strict=True):
    labels = model.fit(X).predict(X)
    wrong = labels != cdist(X, model.cluster_centers_).argmin(axis=1)

    ax.scatter(*petals.T, c=[f"C{label}" for label in labels], s=20)
    ax.scatter(*petals[wrong].T, s=90, facecolors="none", edgecolors="black", label="Mislabelled")
    ax.scatter(*(model.cluster_centers_ - OFFSET).T, c="black", marker="X", s=110, label="Centre")
    ax.set_title(f"{type(model).__name__}: {wrong.sum()} of {len(X)} mislabelled")
    ax.set_xlabel(f"Petal length, less {OFFSET:,}")
axes[0].set_ylabel(f"Petal width, less {OFFSET:,}")
axes[0].legend()
plt.show()
