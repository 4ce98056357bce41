"""The ways in which GPU threads can share the centre sums.

Validation, the planner, the launcher, the tests and the benchmarks all read this table.
"""

from typing import Literal, NamedTuple


class Strategy(NamedTuple):
    guard: str
    """The struct in `kernels/accumulators.cuh` through which warps add to a table."""
    table: Literal["global", "shared", "shared_if_it_fits"]
    """Where a block adds its rows."""


STRATEGIES = {
    "global_cluster": Strategy("ClusterLocks", "global"),
    "global_dimension": Strategy("DimensionLocks", "global"),
    "shared_cluster": Strategy("ClusterLocks", "shared"),
    "shared_dimension": Strategy("DimensionLocks", "shared"),
    "atomic": Strategy("Atomics", "shared_if_it_fits"),
}
