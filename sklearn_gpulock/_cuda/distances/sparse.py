"""Launches the kernels of `distances/sparse.cu` that fill a table of distances."""

from collections.abc import Iterator

from ..._core.arrays import DeviceArray
from ..rows.sparse import ROWS_PER_BLOCK, THREADS, SparseMatrix
from ..runtime.compiler import Kernel
from ..runtime.launch import Launch, Struct, batches, ceil_div, most_per_launch

_FILE = "distances/sparse.cu"
# Few, so that the distances of very wide sparse rows spread over the multiprocessors.
_RECHECK_THREADS = 64
# How far a sparse row's expansion may cancel, and how far once 1 / (m - 1) magnifies that.
_TRUSTED_SHARE, _MEMBERSHIP_SHARE = 2.0**-10, 2.0**-26


def sparse_launches(
    rows: SparseMatrix, centers: Struct, out: DeviceArray, m: float, progress: DeviceArray
) -> Iterator[Launch]:
    """Each recheck takes as many distances as would be quick even if all had cancelled."""
    inputs, outputs, n_features = (rows.argument, centers), (out, progress), rows.shape[1]
    kernel = Kernel.of(_FILE, "sparse_distances", rows.dtype, out.dtype)
    size = (ceil_div(len(rows), ROWS_PER_BLOCK), THREADS)
    trusted = max(_TRUSTED_SHARE, _MEMBERSHIP_SHARE / (m - 1))
    most = rows.expansion_terms(out.shape[1])
    yield Launch(kernel, *size, *inputs, trusted, *outputs, most_terms=most)
    kernel = Kernel.of(_FILE, "recheck_distances", rows.dtype, out.dtype)
    resident = kernel.resident_blocks(_RECHECK_THREADS)
    for part in batches(out.size, most_per_launch(n_features)):
        count, arguments = part.stop - part.start, (*inputs, part.start, part.stop, *outputs)
        blocks = min(resident, ceil_div(count, _RECHECK_THREADS))
        yield Launch(kernel, blocks, _RECHECK_THREADS, *arguments, most_terms=count * n_features)
