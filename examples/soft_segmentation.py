"""
Soft image segmentation
=======================

Fuzzy c-means gives each pixel a membership of every cluster. A membership map therefore fades
where one region blends into another, and a hard label cannot.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

from sklearn_gpulock import FuzzyCMeansLock

photo = load_sample_image("flower.jpg")
pixels = photo.reshape(-1, 3).astype(np.float32)

model = FuzzyCMeansLock(4, m=2.0, random_state=0).fit(pixels)
memberships = model.predict_proba(pixels).reshape(*photo.shape[:2], -1)
print(f"Ran on {model.plan_.device}. Partition coefficient: {model.partition_coefficient_:.2f}")

# %%
# The hard segmentation paints each pixel in its nearest centre's colour. In the maps, yellow pixels
# belong wholly to that cluster and dark ones not at all.

palette = model.cluster_centers_.round().astype(np.uint8)

figure, axes = plt.subplot_mosaic(
    [["photo", 0, 1], ["hard", 2, 3]], figsize=(11, 5.2), layout="constrained"
)
axes["photo"].imshow(photo)
axes["photo"].set_title("Photograph")
axes["hard"].imshow(palette[model.labels_].reshape(photo.shape))
axes["hard"].set_title("Hard segmentation")
for cluster, color in enumerate(palette.tolist()):
    image = axes[cluster].imshow(memberships[..., cluster], vmin=0, vmax=1)
    axes[cluster].set_title(f"Cluster {cluster}: RGB {tuple(color)}")
for ax in axes.values():
    ax.set_axis_off()
figure.colorbar(image, ax=list(axes.values()), label="Membership", shrink=0.8)
plt.show()
