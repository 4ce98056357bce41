"""How much GPU memory a job takes, and how to stream one that does not fit."""

from typing import NamedTuple

from .problem import Problem

# The most that `_cuda/` spends on lists of rows to recheck, and on each batch of stored distances.
_LISTS_BYTES, _DISTANCES_BYTES = 160 * 2**20, 2**27
FUSED_FEATURES, FUSED_CLUSTERS = 64, 256
"""Up to these, a float32 fuzzy sweep on a GPU keeps its distances in registers."""
# A block this large takes far longer to copy than to set up.
_BLOCK_BYTES = 2**28
_FEWEST_BLOCK_ROWS = 256


class Streaming(NamedTuple):
    block_rows: int
    kept_blocks: int
    """How many blocks stay on the GPU from one pass to the next."""


def workspace_bytes(problem: Problem, n_rows: int) -> int:
    """Estimate from above what one run on so many of the rows allocates beside them."""
    return sum(_workspace_parts(problem, n_rows))


def _workspace_parts(problem: Problem, n_rows: int) -> list[int]:
    """Each part is one array or several."""
    n_features = problem.n_features
    stored = problem.stored_bytes * n_rows // problem.n_rows
    working = problem.n_values * problem.itemsize * n_rows // problem.n_rows
    table = 8 * problem.n_clusters * (n_features + 1)
    halves = _halves_bytes(problem, n_rows)
    parts = [8 * table, 32 * n_rows, halves, min(64 * n_rows, _LISTS_BYTES + working // 4)]
    parts += [min(table * n_rows // 64, 2**26 + working // 10)]  # copies of the totals
    if problem.n_listed:  # up to four such lists at once, and the keys that they are chosen by
        parts += [48 * n_rows * problem.n_listed]
        parts += [min(4 * n_rows * problem.n_clusters, _DISTANCES_BYTES)]
    if problem.stores_distances:
        distances = 8 * n_rows * (problem.n_clusters + 32)
        parts += [halves, 2 * min(distances, _DISTANCES_BYTES + working // 10)]
    return [*parts, max(working, stored) * problem.is_spherical]


def further_run_bytes(problem: Problem) -> int:
    """Batched runs share the fp16 copy."""
    return workspace_bytes(problem, problem.n_rows) - _halves_bytes(problem, problem.n_rows)


def usual_run_bytes(problem: Problem) -> int:
    """A small float32 fuzzy run stores distances only if its values span too wide a range."""
    is_small = problem.n_features <= FUSED_FEATURES and problem.n_clusters <= FUSED_CLUSTERS
    if is_small and problem.n_nonzero is None and problem.itemsize == 4:
        problem = problem._replace(stores_distances=False)
    return further_run_bytes(problem)


def _halves_bytes(problem: Problem, n_rows: int) -> int:
    return 2 * n_rows * (problem.n_features + 15) * (problem.n_nonzero is None)


def resident_bytes(problem: Problem, gpu: int) -> int:
    return _copied_bytes(problem, gpu) + workspace_bytes(problem, problem.n_rows)


def largest_array_bytes(problem: Problem, gpu: int) -> int:
    return max(_copied_bytes(problem, gpu), *_workspace_parts(problem, problem.n_rows))


def _copied_bytes(problem: Problem, gpu: int) -> int:
    return 0 if problem.home_gpu == gpu else problem.stored_bytes


def plan_streaming(problem: Problem, gpu: int, room: int) -> Streaming:
    """Choose the largest blocks of which one can be worked on while the next arrives."""
    row_bytes = problem.stored_bytes / problem.n_rows

    def in_transit(block_rows: int) -> float:
        # The last block is let go only after the next is sent for, and a pool wastes a quarter.
        return 1.25 * (3 * block_rows * row_bytes + workspace_bytes(problem, block_rows))

    block_rows = min(problem.n_rows, max(1, int(_BLOCK_BYTES / row_bytes)))
    while block_rows > _FEWEST_BLOCK_ROWS and in_transit(block_rows) > room:
        block_rows = block_rows * 3 // 4
    spare = 0 if problem.home_gpu == gpu else max(room - in_transit(block_rows), 0)
    return Streaming(block_rows, int(spare / (block_rows * row_bytes)))
