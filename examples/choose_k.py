"""
Choosing the number of clusters
===============================

:func:`~sklearn_gpulock.fit_many` fits a list of estimators on the same data, which it checks and
uploads once. That makes it the fast way to draw a curve over ``n_clusters``.

The data are chemical measurements of wines from three cultivars.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from sklearn_gpulock import FuzzyCMeansLock, KMeansLock, fit_many, metrics

X = PCA(2).fit_transform(scale(load_wine().data))

counts = range(2, 10)
hard = [KMeansLock(k, n_init=5, random_state=0) for k in counts]
fuzzy = [FuzzyCMeansLock(k, n_init=5, random_state=0) for k in counts]
fit_many(hard + fuzzy, X)

# %%
# The inertia falls with every cluster added, so it only shows an elbow. The scores in
# :mod:`sklearn_gpulock.metrics` have a peak, marked here.

panels = [
    ("k-means", hard, metrics.simplified_silhouette),
    ("Fuzzy", fuzzy, metrics.modified_partition_coefficient),
    ("Fuzzy", fuzzy, metrics.neg_xie_beni),
]

figure, axes = plt.subplots(2, 2, figsize=(9, 6), sharex=True, layout="constrained")
elbow, *others = axes.flat
elbow.plot(counts, [model.inertia_ for model in hard], marker="o")
elbow.set_title("k-means: inertia_")
for ax, (name, models, scorer) in zip(others, panels, strict=True):
    scores = [scorer(model, X) for model in models]
    ax.plot(counts, scores, marker="o")
    ax.axvline(counts[np.argmax(scores)], color="grey", linestyle=":")
    ax.set_title(f"{name}: {scorer.__name__}")
figure.supxlabel("n_clusters")
plt.show()
