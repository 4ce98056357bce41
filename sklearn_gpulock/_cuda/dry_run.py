"""Goes through a fit's stages once, so that `runtime/compile_ahead.py` learns of their kernels.

No kernel runs, so nothing here may act on what one writes.
"""

from copy import copy

import cupy
import numpy as np

from .._algorithms.seeding import PlusPlusDraws, cap_for
from .._core.protocols import Dataset, Fit, GreedyStart, Start
from .._core.results import Clustering
from .dataset import CudaDataset
from .rows.matrix import DenseMatrix


def dry_run(data: Dataset, fit: Fit, init: str | None) -> None:
    assert isinstance(data, CudaDataset)
    if not isinstance(rows := data.search.rows, DenseMatrix):
        return  # sparse rows keep scratch space that the real fit is using
    # With a pool of its own, its memory goes back to the driver.
    with cupy.cuda.using_allocator(cupy.cuda.MemoryPool().malloc):
        # Runs share their copies of rows that are the same object.
        twin = CudaDataset(copy(rows), None, data.weights.values, is_spherical=False)
        scaling, twin.spread = fit.statistics.scaling, data.spread
        twin.set_scaling(scaling, fit.statistics.max_abs)
        twin.take(np.arange(1))  # as seeding and relocation do
        centers = np.tile(scaling.origin, (fit.n_clusters, 1))
        # The iterations' kernels take longest to compile, so they must not queue for a core.
        for stage in filter(None, (fit, fit.objective.warm_up(fit))):
            (run,) = twin.start([Start(twin, stage, centers)]).runs
            run.launches()
            run.labels()
            stage.objective.evaluate(twin, Clustering(centers, run.progress, 1.0), run)
        if init == "k-means++":
            draws = PlusPlusDraws.of(
                fit.n_clusters, np.random.RandomState(0), cap=cap_for(fit.objective)
            )
            twin.kmeans_plusplus([GreedyStart(0, draws.further)])
        if fit.objective.stores_distances:  # its centres may collapse
            twin.set_scaling(scaling._replace(is_collapsed=True), fit.statistics.max_abs)
            twin.search.nearest(centers)
