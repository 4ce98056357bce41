"""
Colour quantisation
===================

Repaint a photograph in a few colours. Each pixel is a row of three features, the cluster centres
are the palette, and the labels say which colour each pixel takes. ``make demo`` runs this example.
"""

import time

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_sample_image

from sklearn_gpulock import KMeansLock

N_COLORS = 32

photo = load_sample_image("china.jpg")
pixels = photo.reshape(-1, 3).astype(np.float32)

started = time.perf_counter()
model = KMeansLock(N_COLORS, random_state=0).fit(pixels)
seconds = time.perf_counter() - started

print(f"Reduced {len(pixels):,} pixels to {N_COLORS} colours in {model.n_iter_} iterations.")
print(f"Ran on {model.plan_.device} in {seconds:.2f} s. {model.plan_.reason}")
if model.plan_.device != "cpu":
    print("That includes starting CUDA and, the first time, compiling the kernels.")

# %%
# Looking each label up in the palette gives the new picture.

palette = model.cluster_centers_.round().astype(np.uint8)
repainted = palette[model.labels_].reshape(photo.shape)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
left.imshow(photo)
left.set(title=f"Original: {len(np.unique(pixels, axis=0)):,} colours", xticks=[], yticks=[])
right.imshow(repainted)
right.set(title=f"Repainted: {N_COLORS} colours", xticks=[], yticks=[])
figure.savefig("quantized_colors.png")
print("Saved quantized_colors.png.")
