"""Dense rows on a GPU as `rows/rows.cuh` takes them, and what launchers ask of any rows."""

import math
from functools import cached_property
from typing import Any, Protocol, Self, cast

import numpy as np

from ..._core.arrays import DeviceArray
from ..._core.row_formats import row_format
from ..._core.scaling import SCALE_EXPONENT_LIMIT, Scaling
from ..runtime.compiler import template
from ..runtime.launch import Launch, Struct, part_of, round_up
from ..runtime.transfer import to_current_gpu


class Matrix(Protocol):
    shape: tuple[int, int]
    dtype: np.dtype[Any]
    """float32 or float64: the type in which the values are read."""
    element: Any
    """The kernels' `Element`, which `rows/formats.cuh` explains."""
    width: int
    """About how many values a row stores."""
    is_by_column: bool

    @property
    def widest(self) -> int:
        """The most values that a row stores."""

    @property
    def argument(self) -> Struct: ...

    def __len__(self) -> int: ...

    def __getitem__(self, batch: slice) -> Self: ...

    def centers_argument(
        self, centers: DeviceArray, progress: DeviceArray | None
    ) -> tuple[Struct, list[Launch]]:
        """Describe centres as kernels take them beside these rows, once the launches have run."""


class DenseMatrix:
    """Implements `Matrix` over an array of any layout, stored as its `RowFormat` says.

    Rows that are narrower than `dtype` may be read divided by their `lengths`.
    """

    def __init__(
        self, array: DeviceArray, dtype: Any = None, lengths: DeviceArray | None = None
    ) -> None:
        self.array, self.shape, self.lengths = array, array.shape, lengths
        self.dtype = self.element = array.dtype if dtype is None else dtype
        if self.dtype != array.dtype:
            narrow = row_format(array).cuda_type
            widened = template("Widened", narrow, self.dtype)
            self.element = (
                widened if lengths is None else template("Normalized", narrow, self.dtype)
            )
        self.width: int = self.shape[1]
        self.widest = self.width
        self.is_by_column: bool = array.strides[1] > array.strides[0]

    @cached_property
    def argument(self) -> Struct:
        return as_rows(self.array, self.lengths)

    @cached_property
    def as_float32(self) -> "DenseMatrix":
        """The same rows, if they are narrow, for kernels that compute in float32."""
        return DenseMatrix(self.array, np.dtype(np.float32), self.lengths)

    @property
    def narrowest_element(self) -> Any:
        """The `Element` that reads the same values, in float32 if that holds each of them."""
        return (self.as_float32 if is_plain_narrow(self) else self).element

    def __copy__(self) -> Self:
        """Share the array, but not `as_float32`: what runs derive from rows goes by identity."""
        return type(self)(self.array, self.dtype, self.lengths)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, batch: slice) -> Self:
        if batch.stop - batch.start == self.shape[0]:
            return self
        return type(self)(self.array[batch], self.dtype, part_of(self.lengths, batch))

    def centers_argument(
        self, centers: DeviceArray, progress: DeviceArray | None
    ) -> tuple[Struct, list[Launch]]:
        return as_rows(centers), []


def is_narrow(rows: Matrix) -> bool:
    """Say whether the rows are stored in 16 bits or fewer."""
    return isinstance(rows, DenseMatrix) and bool(rows.array.itemsize <= 2)


def is_plain_narrow(rows: Matrix) -> bool:
    """Say whether they are also read as they are, so that float32 holds each value."""
    return is_narrow(rows) and cast(DenseMatrix, rows).lengths is None


def is_plain_bytes(rows: Matrix) -> bool:
    return is_plain_narrow(rows) and cast(DenseMatrix, rows).array.itemsize == 1


def in_float32(rows: Matrix, origin: Any, scale: Any) -> tuple[Matrix, Any]:
    """Return narrow rows and an origin as float32, if that loses nothing, or else as they are.

    Most cards are slow at float64.
    """
    if is_plain_narrow(rows) and isinstance(origin, np.ndarray) and origin.ndim == 1:
        with np.errstate(over="ignore"):
            rounded = origin.astype(np.float32)
        if np.array_equal(rounded, origin) and abs(math.log2(scale)) <= SCALE_EXPONENT_LIMIT[4]:
            return cast(DenseMatrix, rows).as_float32, rounded
    return rows, origin


def is_aligned(matrix: DeviceArray) -> bool:
    """Say whether kernels can load four features at once."""
    row_bytes, feature_bytes = matrix.strides
    return bool(
        feature_bytes == matrix.itemsize
        and matrix.shape[1] % 4 == 0
        and (row_bytes | matrix.data.ptr) % min(4 * feature_bytes, 16) == 0
    )


def as_rows(matrix: DeviceArray, lengths: DeviceArray | None = None) -> Struct:
    """Describe a matrix as the `Rows` of the kernels."""
    n_rows, n_features = matrix.shape
    (row_bytes, feature_bytes), size = matrix.strides, matrix.itemsize
    strides = (row_bytes // size, feature_bytes // size)
    return Struct("PPqqqii", matrix, lengths, n_rows, *strides, n_features, is_aligned(matrix))


def as_scaling(scaling: Scaling) -> Struct:
    """Upload a scaling, as the `Scaling` of the kernels."""
    return Struct("Sd", as_rows(to_current_gpu(scaling.origin[np.newaxis])), scaling.scale)


def features_in_registers(n_features: int) -> int:
    """Return the `FEATURES` of a kernel for short rows, as `Rows::with_features` expects it."""
    return n_features if n_features <= 4 else round_up(n_features, 4)


def bytes_as_read(rows: Matrix) -> int:
    return len(rows) * rows.width * int(rows.dtype.itemsize)


def describe_centers(rows: Matrix, centers: DeviceArray) -> Struct:
    """Describe centres that will not change."""
    described, launches = rows.centers_argument(centers, None)
    for launch in launches:
        launch()
    return described
