"""What a job takes from the GPU and the process, and that it gives it back."""

import gc
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from sklearn_gpulock import FuzzyCMeansLock, KMeansLock
from sklearn_gpulock._cuda import pytorch_cache
from sklearn_gpulock._execution import placement
from tests.estimators.helpers import assert_same_bits, blobs, fit_from, run_python, with_centers

pytestmark = pytest.mark.gpu


@pytest.fixture
def pool():
    import cupy

    pool = cupy.get_default_memory_pool()
    yield pool
    pool.set_limit(0)
    pool.free_all_blocks()


@pytest.mark.parametrize("n_blocks", [1, 10])
def test_a_job_without_room_borrows_from_pytorchs_cache(pool, monkeypatch, n_blocks):
    torch = pytest.importorskip("torch")
    X, settings = blobs(50_000, 40, dtype=np.float32), {"max_iter": 3, "random_state": 0}
    expected = KMeansLock(70, device="cuda", **settings).fit(X)
    full = placement.this_machine()._replace(room=lambda gpu, wanted: 0)
    monkeypatch.setattr(placement, "this_machine", lambda: full)
    torch.cuda.empty_cache()
    blocks = [
        torch.empty(2**30 // n_blocks, dtype=torch.uint8, device="cuda") for _ in range(n_blocks)
    ]
    del blocks
    pool.free_all_blocks()
    before = pool.total_bytes(), torch.cuda.memory_allocated()

    model = KMeansLock(70, device="cuda", **settings).fit(X)
    assert "borrowed from PyTorch" in model.plan_.reason
    assert_same_bits(model, expected)
    assert_array_equal(model.predict(X), expected.labels_)
    assert (pool.total_bytes(), torch.cuda.memory_allocated()) == before
    assert torch.cuda.memory_reserved() >= 2**30
    torch.cuda.empty_cache()


def test_pytorch_gives_back_only_what_is_asked_for(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(pytorch_cache, "_is_only_thread", lambda: True)
    torch.cuda.empty_cache()
    reserved, allocated = torch.cuda.memory_reserved(), torch.cuda.memory_allocated()
    tensors = [torch.empty(2**26, dtype=torch.uint8, device="cuda") for _ in range(16)]
    cached = torch.cuda.memory_reserved() - reserved
    del tensors

    pytorch_cache.release(torch.cuda.current_device(), 3 * 2**26)
    assert torch.cuda.memory_reserved() - reserved == cached - 3 * 2**26
    assert torch.cuda.memory_allocated() == allocated
    torch.cuda.empty_cache()


def test_a_thousand_fits_leak_nothing(pool):
    X = blobs(2000, 40, dtype=np.float32)
    models = [
        KMeansLock(70, max_iter=2, random_state=0, device="cuda"),
        KMeansLock(7, n_init=2, max_iter=2, random_state=0, device="cuda"),
        FuzzyCMeansLock(7, m=1.1, tol=1e3, random_state=0, device="cuda"),
    ]
    used = pool.used_bytes()
    for number in range(1002):
        models[number % 3].fit(X)
        if number == 30:
            reserved = pool.total_bytes()
    assert (pool.used_bytes(), pool.total_bytes()) == (used, reserved)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_a_failure_in_mid_fit_frees_the_memory(pool, monkeypatch, failure):
    from sklearn_gpulock._cuda.distances import inertia

    X, quality = blobs(50_000, 40, dtype=np.float32), inertia.quality
    model, used = KMeansLock(70, max_iter=3, random_state=0, device="cuda"), pool.used_bytes()

    def fail(*arguments):
        if failure is KeyboardInterrupt:
            raise KeyboardInterrupt
        pool.free_all_blocks()
        pool.set_limit(1)  # as if another program had taken the rest
        return pool.malloc(2**30)

    monkeypatch.setattr(inertia, "quality", fail)
    with pytest.raises(
        failure, match="ran out of memory" if failure is MemoryError else None
    ) as kept:
        model.fit(X)
    assert kept.traceback
    assert pool.used_bytes() == used
    assert not hasattr(model, "cluster_centers_")

    pool.set_limit(0)
    monkeypatch.setattr(inertia, "quality", quality)
    assert_same_bits(model.fit(X), KMeansLock(70, max_iter=3, random_state=0, device="cpu").fit(X))


@pytest.mark.parametrize("stored", [np.uint8, np.float16])
@pytest.mark.parametrize(("d", "k"), [(3, 7), (40, 70)])
def test_narrow_rows_are_read_in_place(stored, d, k):
    import cupy

    wide = np.random.default_rng(0).integers(256, size=(400_000, 2 * d)).astype(stored)
    X, own_pool = cupy.asarray(wide)[::2, ::2], cupy.cuda.MemoryPool()
    start = wide[:k, ::2].astype(np.float64)
    with cupy.cuda.using_allocator(own_pool.malloc):
        model = fit_from(start, X, "cuda", max_iter=3)
    assert own_pool.total_bytes() < 8 * X.size
    model.labels_ = model.labels_.get()
    assert_same_bits(model, fit_from(start, wide[::2, ::2].astype(np.float64), "cpu", max_iter=3))


@pytest.mark.slow
def test_a_transform_to_more_than_2_31_values(pool):
    import cupy

    n_rows, centers = 2**23 + 8, np.arange(256, dtype=np.float32)[:, np.newaxis]
    X = cupy.zeros((n_rows, 1), np.float32)
    X[-8:] = 300
    distances = with_centers(centers, "cuda").transform(X)
    assert_array_equal(distances[-9:].get(), np.abs(X[-9:].get() - centers.T))
    assert_array_equal(distances[:-8].min(axis=0).get(), centers.ravel())


def test_a_fit_that_compiles_its_kernels_gives_the_same_bits(tmp_path):
    code = """
        import numpy as np
        from sklearn_gpulock import FuzzyCMeansLock, KMeansLock

        X = np.random.default_rng(0).random((3000, 40), np.float32)
        for estimator in (KMeansLock, FuzzyCMeansLock):
            model = estimator(70, max_iter=2, random_state=0, device="cuda")
            print(np.array_equal(model.fit(X).cluster_centers_, model.fit(X).cluster_centers_))
    """
    assert run_python(code, CUPY_CACHE_DIR=str(tmp_path)).split() == ["True", "True"]
    assert list(tmp_path.glob("*.sklearn_gpulock"))


def test_a_child_forked_after_cuda_has_started():
    code = """
        import os
        import numpy as np
        from sklearn_gpulock import KMeansLock

        X = np.random.default_rng(0).random((50_000, 40), np.float32)
        model = KMeansLock(70, max_iter=2, random_state=0)
        labels = model.fit(X).labels_
        print(model.plan_.device, flush=True)
        if os.fork() == 0:
            print(np.array_equal(model.fit(X).labels_, labels), model.plan_.device)
            try:
                model.set_params(device="cuda").fit(X)
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    in_parent, in_child, error = run_python(code).splitlines()
    assert (in_parent, in_child) == ("cuda:0", "True cpu")
    assert "forked" in error
    assert "spawn" in error


def test_a_fit_loads_no_cuda_library_but_nvrtc():
    """Where cuBLASLt is installed, importing CuPy loads it. It imports as well without."""
    code = """
        import cupy, numpy as np, psutil
        from scipy import sparse
        from sklearn_gpulock import FuzzyCMeansLock, KMeansLock

        def libraries():
            return {each.path.rpartition("/")[2] for each in psutil.Process().memory_maps()}

        on_import = {name for name in libraries() if name.startswith("libcublasLt")}
        X = np.random.default_rng(0).random((3000, 40), np.float32)
        for estimator in (KMeansLock, FuzzyCMeansLock):
            for rows in (X, sparse.csr_array(X)):
                estimator(70, max_iter=2, device="cuda").fit_transform(rows)
        print(*{name.partition(".")[0] for name in libraries() - on_import})
    """
    loaded = run_python(code).split()
    assert {name for name in loaded if name.startswith("libcu")} - {"libcudart"} == {"libcuda"}


def test_nothing_needs_cub_which_a_foreign_nvrtc_cannot_compile(tmp_path):
    code = """
        import pathlib, sys
        import cupy, numpy as np
        from sklearn_gpulock import KMeansLock

        def has_used_cub():
            sources = pathlib.Path(sys.argv[1]).glob("*.cu")
            return any("cub::" in source.read_text() for source in sources)

        X = np.random.default_rng(0).random((2_000, 3))
        model = KMeansLock(8, refine=True, random_state=0, device="cuda")
        model.fit(X, sample_weight=1 + X[:, 0]).transform(cupy.asarray(X))
        model.set_params(size_max=260).fit(X)
        print(has_used_cub())
        cupy.asarray(X > 0).ravel().any()
        print(has_used_cub())
    """
    saving = {"CUPY_CACHE_DIR": str(tmp_path), "CUPY_CACHE_SAVE_CUDA_SOURCE": "1"}
    assert run_python(code, tmp_path, **saving).split() == ["False", "True"]


def test_threads_that_load_one_kernel_together_can_both_launch_it(monkeypatch):
    import cupy

    from sklearn_gpulock._cuda.runtime import compile_ahead, compiler
    from sklearn_gpulock._cuda.runtime.launch import Launch

    both_missed, binary = Barrier(2, timeout=60), compile_ahead.binary

    def binary_once_both_missed(*key):
        both_missed.wait()
        return binary(*key)

    def prepare(labels):
        with cupy.cuda.Device(0):
            narrow, wide = cupy.asarray(labels), cupy.empty(len(labels), np.int32)
            kernel = compiler.Kernel.of("assign/relabel.cu", "widen_labels")
            return Launch(kernel, 1, 32, narrow, len(labels), wide), wide

    monkeypatch.setattr(compile_ahead, "binary", binary_once_both_missed)
    compiler._load.cache_clear()
    labels = np.arange(64, dtype=np.uint8).reshape(2, 32)
    with ThreadPoolExecutor(2) as threads:
        prepared = list(threads.map(prepare, labels))
    gc.collect()
    for (launch, wide), expected in zip(prepared, labels, strict=True):
        launch()
        assert_array_equal(wide.get(), expected)
