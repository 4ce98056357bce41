"""Repaint scikit-learn's sample photograph in a few colours, and save it beside the original."""

import argparse
import time

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from sklearn_gpulock import KMeansLock


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--colors", type=int, default=32, help="the size of the palette")
    parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    parser.add_argument("--output", default="quantized_colors.png", help="where to save")
    args = parser.parse_args()

    photo = load_sample_image("china.jpg")
    pixels = photo.reshape(-1, 3).astype(np.float32)

    started = time.perf_counter()
    model = KMeansLock(args.colors, random_state=0, device=args.device).fit(pixels)
    seconds = time.perf_counter() - started

    palette = model.cluster_centers_.round().astype(np.uint8)
    repainted = palette[model.labels_].reshape(photo.shape)
    Image.fromarray(np.hstack([photo, repainted])).save(args.output)

    plan = model.plan_
    print(f"Reduced {len(pixels):,} pixels to {args.colors} colours in {model.n_iter_} iterations.")
    if plan.lock_strategy is None:
        print(f"Ran on the CPU in {seconds:.2f} s.")
    else:
        print(
            f"Ran on {plan.device} with lock_strategy={plan.lock_strategy!r} in {seconds:.2f} s, "
            "which includes starting CUDA and, the first time, compiling the kernels."
        )
    print(plan.reason)
    print(f"Saved {args.output}: the original on the left, the result on the right.")


if __name__ == "__main__":
    main()
