"""Finds each row's few nearest centres, by `select.cu` on the keys of a batch of rows."""

from collections.abc import Iterator
from itertools import product

import cupy
import numpy as np

from ...._core.arrays import Array, DeviceArray
from ...._core.scaling import Scaling
from ...distances.split.tables import sampled_distances, split_scores, suits_split_products
from ...distances.transform import fill_distances, rows_per_distance_launch
from ...rows.matrix import Matrix, describe_centers
from ...runtime.compiler import Kernel, template
from ...runtime.launch import (
    WARP_SIZE,
    Launch,
    Struct,
    batches,
    candidate_batches,
    ceil_div,
    most_per_launch,
    part_of,
)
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
    steps = rows.shape[1] + n_nearest  # to measure a candidate, and to find its place
    candidates = candidate_batches(len(centers), steps, WARP_SIZE)
    most_rows = most_per_launch(candidates[0].stop * steps)
    is_done = cupy.empty(len(rows), bool) if len(candidates) > 1 else None
    for batch, kind, keys in all_keys:
        kernel = Kernel.of("assign/several/select.cu", "select_nearest", rows.element, kind)
        zeros = part_of(is_zero, batch)
        inputs = (rows[batch].argument, described, prices, len(centers), keys, zeros)
        outputs = (n_nearest, labels[batch], distances[batch])
        parts = batches(batch.stop - batch.start, most_rows, _WARPS)
        for part, taken in product(parts, candidates):
            size = (ceil_div(part.stop - part.start, _WARPS), _WARPS * WARP_SIZE)
            Launch(kernel, *size, *inputs, *outputs, part.start, taken.start, taken.stop, is_done)()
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
    table = Struct("PPii", minima, margins, n_groups // 4, n_nearest)
    for batch in parts:
        screen.launch(source.argument(batch), source.rows[batch].shape, packed, table, None)()
        yield batch, template("ScreenedKeys", size), Struct("S", table)


def _stored_keys(
    rows: Matrix, centers: Struct, n_clusters: int, prices: DeviceArray | None
) -> Keys:
    most_rows = min(_KEYS_BYTES // (8 * n_clusters), rows_per_distance_launch(rows, n_clusters))
    parts = list(batches(len(rows), most_rows))
    distances = cupy.empty((parts[0].stop, n_clusters))
    error = 2 + rows.shape[1] // 2**18  # see exactness.md
    for batch in parts:
        fill_distances(rows[batch], centers, distances[: batch.stop - batch.start])
        yield batch, "StoredKeys", Struct("PPii", distances, prices, n_clusters, error)
