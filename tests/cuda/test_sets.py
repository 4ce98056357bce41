"""What the GPU does in its own way for a batch of data sets."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_gpulock import k_means
from sklearn_gpulock._core.scaling import SAMPLE_SIZE, Sample, sample_rows, scaling_at
from tests.estimators.test_batches import batch

pytestmark = pytest.mark.gpu


def test_samples_are_described_as_on_the_host(dtype):
    from sklearn_gpulock._cuda.sets.dataset import open_sets

    X, sizes = batch(500, 6, dtype), np.array([SAMPLE_SIZE, 1, 9, 50, SAMPLE_SIZE - 1])
    X[..., 1], X[..., 2], X[:, 20:, 3] = X[..., 1].round(), 7, 0
    X[..., 4] *= np.finfo(dtype).smallest_subnormal * 64
    rows = sample_rows(X.shape[1])
    with open_sets(X, np.arange(len(X)), None, X.dtype, False, 0) as data:
        origins, spread, radii = data.describe_sample(rows[np.newaxis], sizes[:, np.newaxis])
    samples = [Sample(own[rows[:size]]) for own, size in zip(X, sizes, strict=True)]
    assert_array_equal(origins, np.array([each.origin for each in samples]), strict=True)
    assert_array_equal(spread(), [each.spread() for each in samples])
    for origin, radius, sample in zip(origins, radii, samples, strict=True):
        assert scaling_at(origin, radius).scale == sample.scaling().scale


@pytest.mark.parametrize("shape", [(700, 1100, 1, 9), (200, 5000, 8, 12), (40, 9000, 40, 64)])
def test_sets_that_get_few_blocks_each(shape):
    n_sets, n_rows, n_features, n_clusters = shape
    X = batch(n_rows, n_features, np.float32, n_sets)
    settings = {"max_iter": 6, "random_state": 0, "device": "cuda", "lock_strategy": "atomic"}
    found = k_means(X, n_clusters, **settings)
    for number in (0, n_sets // 2, n_sets - 1):
        for stacked, alone in zip(found, k_means(X[number], n_clusters, **settings), strict=True):
            assert_array_equal(stacked[number], alone)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_starting_centers_on_the_gpu(device):
    import cupy

    X = batch(300, 3, np.float32)
    X[1::2, -1] *= 1e9  # so that the batch is split
    starts = cupy.asarray(X)[:, :7]
    expected = k_means(X, 7, init=X[:, :7], tol=0, device=device)
    for rows, init in [(X, starts), (cupy.asarray(X), starts.copy()), (X, starts.astype(float))]:
        found = k_means(rows, 7, init=init, tol=0, device=device)
        assert [each.tolist() for each in found] == [each.tolist() for each in expected]
        assert_array_equal(init.get(), X[:, :7])
    starts[3, 2, 1] = np.nan
    for init in (starts, starts.copy()):
        with pytest.raises(ValueError, match=r"3.*init contains NaN"):
            k_means(X, 7, init=init, device=device)
