"""
Data on disk
============

A memory map is read a chunk at a time, so the file may be larger than memory. Bytes are widened a
chunk at a time too. This example writes the 8 x 8 patches of a photograph to a file, and learns a
dictionary of typical patches from it. :doc:`/large-data` has the details.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from sklearn_gpulock import KMeansLock

folder = TemporaryDirectory()
path = Path(folder.name) / "patches.npy"

patches = extract_patches_2d(
    load_sample_image("china.jpg"), (8, 8), max_patches=0.25, random_state=0
)
np.save(path, patches.reshape(len(patches), -1))

# %%
# Each iteration reads the file once. k-means++ would read it once per centre, so k-means|| seeds
# the fit instead.

X = np.load(path, mmap_mode="r")
model = KMeansLock(48, init="k-means||", max_iter=30, random_state=0).fit(X)

print(f"Fitted {len(X):,} x {X.shape[1]} {X.dtype} values from a file of {X.nbytes / 1e6:.0f} MB.")
print(f"Ran on {model.plan_.device}. {model.plan_.reason}")

del X
folder.cleanup()

# %%
# Each centre is itself a patch.

centers = model.cluster_centers_[np.argsort(model.cluster_centers_.mean(axis=1))]

figure, axes = plt.subplots(4, 12, figsize=(9, 3.4), layout="constrained")
for ax, center in zip(axes.flat, centers, strict=True):
    ax.imshow(center.reshape(8, 8, 3) / 255)
    ax.set(xticks=[], yticks=[])
figure.suptitle("The centres, from dark to light")
plt.show()
