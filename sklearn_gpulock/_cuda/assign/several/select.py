"""Finds each row's few nearest centres, by `select.cu` on the keys of a batch of rows."""

from collections.abc import Iterator

import cupy
import numpy as np

from ...._core.arrays import Array, DeviceArray
from ...._core.scaling import Scaling
from ...distances.split.tables import sampled_distances, split_scores, suits_split_products
from ...distances.transform import distance_launch, rows_per_distance_launch
from ...rows.matrix import Matrix, describe_centers
from ...rows.sparse import SparseMatrix
from ...runtime.compiler import Kernel, template
from ...runtime.launch import WARP_SIZE, Launch, Struct, batches, ceil_div, most_per_launch, part_of
from ..assigners import Assigners
from ..screen.screen import PackedCenters, Screen

_WARPS, _KEYS_BYTES = 4, 2**27
# With so many groups for each centre that is wanted, two of the nearest seldom share one.
_GROUPS_EACH = 8
# Centres are crowded if those of a sample are within this share of their radius of each other. The
# screen then leaves about one in thirty. Once scaled, a smaller radius is left to the bands.
_CROWDED, _LEAST_RADIUS = 1 / 8, 2.0**-6
# With fewer centres, or rows x features x centres, the recheck is soon done.
_LEAST_CENTERS, _LEAST_WORK = 1024, 2**35
# Merging a sparse row with a centre takes so many times as long as their direct differences.
_MERGE_COST = 4

Keys = Iterator[tuple[slice, str, Struct]]


def are_crowded(rows: Matrix, centers: Array, scaling: Scaling) -> bool:
    """Say whether centres lie so close together that the screen would leave rows hundreds of them.

    Fuzzy ones do while they collapse onto a line, or onto a few points.
    """
    is_long = len(centers) >= _LEAST_CENTERS and len(rows) * centers.size >= _LEAST_WORK
    if not is_long or not suits_split_products(rows, len(centers)):
        return False
    norms, squared = sampled_distances(centers, scaling)
    gap, radius = np.sort([squared.min(axis=1), norms])[:, len(norms) // 2]
    return bool(gap < _CROWDED**2 * radius and radius > _LEAST_RADIUS**2)


def several_nearest(
    rows: Matrix,
    assigners: Assigners,
    is_zero: DeviceArray,
    centers: DeviceArray,
    n_nearest: int,
    is_crowded: bool,
    prices: DeviceArray | None = None,
) -> tuple[DeviceArray, DeviceArray]:
    """Implement `CenterSearch.several_nearest`. The keys for crowded centres take no prices."""
    shape, described = (len(rows), n_nearest), describe_centers(rows, centers)
    labels, distances = cupy.empty(shape, np.int32), cupy.empty(shape)
    all_keys: Keys
    if is_crowded:
        scored = split_scores(rows, centers, assigners.scaling)
        all_keys = ((batch, "SplitScores", scores) for batch, scores in scored)
    elif assigners.can_screen:
        all_keys = _screened_keys(assigners, centers, n_nearest, prices)
    else:
        all_keys = _stored_keys(rows, described, len(centers), prices)
    for batch, kind, keys in all_keys:
        kernel = Kernel.of("assign/several/select.cu", "select_nearest", rows.element, kind)
        zeros = part_of(is_zero, batch)
        inputs = (rows[batch].argument, described, prices, len(centers), keys, zeros)
        outputs = (n_nearest, labels[batch], distances[batch])
        blocks = ceil_div(batch.stop - batch.start, _WARPS)
        Launch(kernel, blocks, _WARPS * WARP_SIZE, *inputs, *outputs)()
    return labels, distances


def _screened_keys(
    assigners: Assigners, centers: DeviceArray, n_nearest: int, prices: DeviceArray | None
) -> Keys:
    source, shape = assigners.packed_for(len(centers))
    fitting = len(centers) // (_GROUPS_EACH * n_nearest)
    size = min(32 if fitting >= 32 else 8 if fitting >= 8 else 2, shape.tile_centers // 4)
    n_groups = ceil_div(len(centers), shape.tile_centers) * shape.tile_centers // size
    room = PackedCenters(source, shape, len(centers))
    screen = Screen(source.struct, template("RunMinima", size), shape, room.shared_bytes)
    pack, packed = room.pack(centers, None, prices=prices)
    pack()

    # In whole rounds of the screen, where there is room for one.
    most_rows, whole_round = _KEYS_BYTES // (8 * n_groups), screen.most_blocks * shape.block_rows
    multiple = whole_round if most_rows >= whole_round else shape.block_rows
    parts = list(batches(len(source.rows), most_rows // multiple * multiple, multiple))
    minima = cupy.empty((parts[0].stop, n_groups, 2), np.float32)
    margins = cupy.empty(len(minima), np.float32)

    def table_from(row: int) -> Struct:
        return Struct("PPii", minima[row:], margins[row:], n_groups // 4, n_nearest)

    table = table_from(0)
    for batch in parts:
        screen.launch(source.argument(batch), source.rows[batch].shape, packed, table, None)()
        for part in batches(batch.stop - batch.start, most_per_launch(centers.size)):
            own = slice(batch.start + part.start, batch.start + part.stop)
            yield own, template("ScreenedKeys", size), Struct("S", table_from(part.start))


def _stored_keys(
    rows: Matrix, centers: Struct, n_clusters: int, prices: DeviceArray | None
) -> Keys:
    work = n_clusters * (_MERGE_COST if isinstance(rows, SparseMatrix) else 1)
    most_rows = min(_KEYS_BYTES // (8 * n_clusters), rows_per_distance_launch(rows, work))
    parts = list(batches(len(rows), most_rows))
    distances = cupy.empty((parts[0].stop, n_clusters))
    error = 2 + rows.shape[1] // 2**18  # see exactness.md
    for batch in parts:
        distance_launch(rows[batch], centers, distances[: batch.stop - batch.start])()
        yield batch, "StoredKeys", Struct("PPii", distances, prices, n_clusters, error)
