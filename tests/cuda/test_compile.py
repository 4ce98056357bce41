"""Every kernel compiles for every supported card. NVRTC needs no GPU."""

import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

if os.environ.get("SKLEARN_GPULOCK_REQUIRE_NVRTC") != "1":
    pytest.importorskip("cupy")

from sklearn_gpulock._core.strategies import LOCK_TYPES, STRATEGIES
from sklearn_gpulock._cuda.assign.screen.shape import ScreenShape
from sklearn_gpulock._cuda.runtime import nvrtc
from sklearn_gpulock._cuda.runtime.compiler import Kernel
from sklearn_gpulock._cuda.runtime.nvrtc import KERNEL_FOLDER

# `.ci/compile` names all that the manual lists.
CAPABILITIES = os.environ.get("SKLEARN_GPULOCK_CAPABILITIES", "75 80 90 120").split()
REALS = ("float", "double")
GUARDS = sorted(
    {
        strategy.guard + (f"<{lock}>" if strategy.lock_per else "")
        for strategy in STRATEGIES.values()
        for lock in LOCK_TYPES.values()
    }
)


def for_reals(*templates):
    return [template.format(real) for template in templates for real in REALS]


def screens(has_warpgroups):
    shapes = [(16, 64), (64, 256), (192, 512), (768, 4096)]
    chosen = [ScreenShape.choose(d, k, has_warpgroups) for d, k in shapes]
    short, plain = "Labelling<ShortRowMasks, false>", "Labelling<RowMasks, false>"
    cases = [
        ("UncheckedRows<float>", short, *chosen[0]),
        ("UncheckedRows<Widened<Half, double>>", plain, *chosen[1]),
        ("ListedRows", "Labelling<RowMasks, true>", *chosen[1]),
        ("PackedRows", "RunMinima<8>", *chosen[2]),
        ("PackedRows", "Labelling<LongRowMasks, false>", *chosen[3]),
    ]
    return [Kernel.of("assign/screen/screen.cu", "screen", *case).expression for case in cases]


INSTANCES = {
    "accumulate/table.cu": [
        *(f"accumulate<float, 1, {guard}, Scope::Block>" for guard in GUARDS),
        "accumulate<double, 3, ClusterLocks<TicketLock>, Scope::Device>",
        "accumulate<Sparse<float>, 2, DimensionLocks<SpinLock>, Scope::Block>",
    ],
    "assign/narrow.cu": ["assign_narrow<float, 3, 4>", "assign_narrow<double, 32, 1>"],
    "assign/sparse.cu": [
        "clear_ambiguous_rows",
        *for_reals("assign_sparse<{}>", "recheck_sparse<{}, 1>", "recheck_sparse<{}, 4>"),
    ],
    "distances/sparse.cu": [
        *for_reals("index_centers<{}>"),
        "sparse_distances<float, double>",
        "recheck_distances<float, float>",
    ],
    "seeding/state.cu": ["adopt_rows<float>", "adopt_rows<Sparse<double>>", "draw_rows"],
    "accumulate/fold.cu": ["fold_copies"],
    "rows/sample.cu": for_reals("describe_sample<{}>"),
    "distances/inertia.cu": [
        "measure_segments<double, 4>",
        "measure_segments<Sparse<float>, 1>",
        "try_candidates<float>",
        "unlabel_far_rows<float>",
        "unlabel_far_rows<Sparse<double>>",
        "try_candidates<Sparse<double>>",
    ],
    "distances/memberships.cu": [
        "write_memberships<float, DirectBatch<float, float, float, 4>>",
        "write_memberships<float, StoredBatch<double>>",
        "sum_measure<Quality, DirectBatch<float, double, double, 8>>",
        "sum_measure<Quality, NarrowBatch<float, double, 8, 16>>",
        "sum_measure<Entropy, StoredBatch<double>>",
        "sum_measure<Silhouette, StoredBatch<float>>",
    ],
    "rows/normalize.cu": [
        "normalize_rows<Widened<Bfloat16, double>>",
        "normalize_rows<Sparse<float>>",
        "label_zero_rows",
    ],
    "assign/screen/pack.cu": for_reals("pack_rows<{}>", "pack_centers<{}>"),
    "fuzzy/float64.cu": ["fuzzy_sums_float64<float, Power>", "fuzzy_sums_float64<double, Square>"],
    "fuzzy/narrow.cu": [
        "fuzzy_sums_narrow<float, float, Square, 3, 8, 2, false>",
        "fuzzy_sums_narrow<double, double, Power, 16, 1, 32, true>",
    ],
    "fuzzy/sparse.cu": [
        "find_cluster_scales<Square>",
        "fuzzy_sums_sparse<float, Power>",
        "merge_sparse_sums<Square>",
    ],
    "fuzzy/tensor_cores/recheck.cu": [
        "clear_cluster_weights",
        "recheck_large_weights<float, 8>",
        "recheck_light_clusters<float>",
    ],
    "fuzzy/tensor_cores/sums.cu": [
        "fuzzy_sums_fused<Widened<Half, float>, Square, 2>",
        "fuzzy_sums_stored<Power, 3, Multiplier::Warp>",
    ],
    "assign/screen/recheck.cu": [
        "recheck<float, 2, 1, ShortRowMasks, false>",
        "recheck<double, 8, 4, LongRowMasks, true>",
        "recheck<Widened<unsigned char, double>, 1, 2, RowMasks, false>",
    ],
    "assign/pruning/prune.cu": [
        "measure_moves<float>",
        "choose_movers",
        "copy_movers<double>",
        "list_unsettled<int>",
    ],
    "assign/several/select.cu": [
        "select_nearest<Normalized<Half>, ScreenedKeys<32>>",
        "select_nearest<Sparse<float>, StoredKeys>",
    ],
    "accumulate/scatter.cu": [
        "scatter_moves<double, 2, 4, 256, int>",
        "scatter_moves<float, 1, 32, 1024, unsigned char>",
    ],
    "assign/screen/screen.cu": screens(has_warpgroups=False),
    "seeding/direct.cu": [
        "weigh_candidates<float, 8, 4>",
        "weigh_candidates<Widened<signed char, double>, 4, 4>",
        "draw_candidates<double>",
    ],
    "seeding/screen/quantize.cu": ["quantize_rows<float>"],
    "seeding/screen/pick.cu": [
        "adopt_winner<double>",
        "adopt_winner<Widened<unsigned char, double>>",
        "draw_quantized<Widened<short, double>>",
    ],
    "seeding/screen/weigh.cu": ["weigh_screened<float, 3>"],
    "accumulate/segments.cu": [
        "group_moves<false>",
        "group_moves<true>",
        "place_segments",
        "sum_segments<float, 1>",
        "sum_segments<Sparse<double>, 2>",
        "add_carries",
    ],
    "distances/split/points.cu": ["split_points<Normalized<Half, float>>", "split_points<double>"],
    "distances/split/tables.cu": [
        "split_scores<Multiplier::Warp>",
        "split_distances<Multiplier::Warp>",
    ],
    "fuzzy/tensor_cores/estimates.cu": [
        "estimate_distances<Power, Multiplier::Warp>",
    ],
    "rows/statistics.cu": [
        *for_reals("take_rows<{}>", "summarize_shards<{}>", "find_max_abs<{}>"),
        "find_max_abs<Widened<Bfloat16, float>>",
        "join_summaries",
    ],
    "rows/statistics_sparse.cu": [
        "summarize_stored<float, false>",
        "summarize_stored<double, true>",
    ],
    "fuzzy/tensor_cores/normalizers.cu": [
        "reduce_normalizers<float, Square>",
        "distances_to_weights<Power>",
    ],
    "distances/byte_rows.cu": [
        "find_other_values<Widened<Half, float>>",
        "split_into_digits",
        "byte_distances<Widened<unsigned char, float>>",
        "byte_distances<double>",
        "narrow_byte_distances<Widened<signed char, float>, 3>",
    ],
    "distances/transform.cu": [
        "write_distances<NarrowBatch<float, float, 3, 4>>",
        "all_distances<float, float, double, 16>",
        "all_distances<float, double, double, 4>",
    ],
    "update/update.cu": for_reals("update_centers<{}>"),
    "fuzzy/weigh_tiles.cu": ["weigh_tiles"],
    "assign/relabel.cu": ["widen_labels", "keep_nearer<float>"],
}


def compile_for(architecture, file, expressions, entry=("single_entry",)):
    """Return NVRTC's log, which is empty unless something is wrong."""
    entries = [Kernel(file, expression).entry(*entry) for expression in expressions]
    binary = nvrtc.compile_source(nvrtc.read_source(file), file, entries, architecture)
    assert binary.image
    return binary.log


def test_every_kernel_is_listed():
    defined = {
        (path.relative_to(KERNEL_FOLDER).as_posix(), name)
        for path in KERNEL_FOLDER.rglob("*.cu")
        for name in re.findall(r"(\w+)\(\s*Block<", path.read_text("utf-8"))
    }
    assert defined == {
        (file, expression.partition("<")[0]) for file in INSTANCES for expression in INSTANCES[file]
    }


@pytest.mark.parametrize("capability", CAPABILITIES)
@pytest.mark.slow
def test_every_kernel_compiles(capability):
    architecture = nvrtc.architecture_for(int(capability))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        logs = pool.map(lambda each: compile_for(architecture, *each), INSTANCES.items())
    assert [log for log in logs if log] == []


@pytest.mark.slow
def test_every_kernel_compiles_for_a_batch():
    def compile_batched(file):
        one_each = {expression.partition("<")[0]: expression for expression in INSTANCES[file]}
        return compile_for("sm_80", file, list(one_each.values()), ("batch_entry", 256, 1))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert [log for log in pool.map(compile_batched, INSTANCES) if log] == []


@pytest.mark.parametrize(
    ("file", "expressions"),
    [
        ("assign/screen/screen.cu", screens(has_warpgroups=True)),
        ("distances/split/tables.cu", ["split_distances<Multiplier::Warpgroup>"]),
        ("fuzzy/tensor_cores/estimates.cu", ["estimate_distances<Square, Multiplier::Warpgroup>"]),
        ("fuzzy/tensor_cores/sums.cu", ["fuzzy_sums_stored<Square, 8, Multiplier::Warpgroup>"]),
    ],
)
@pytest.mark.slow
def test_warpgroup_products_compile_for_hopper(file, expressions):
    architecture = nvrtc.architecture_for(90, uses_warpgroups=True)
    assert compile_for(architecture, file, expressions) == ""
    assert compile_for(architecture, file, expressions[-1:], ("batch_entry", 256, 1)) == ""
