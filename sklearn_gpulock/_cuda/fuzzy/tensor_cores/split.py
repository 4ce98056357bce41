"""The rows as fp16 pairs, and how far products of those can be trusted."""

from collections.abc import Hashable
from typing import ClassVar
from weakref import WeakValueDictionary

import numpy as np

from ...._core.scaling import Scaling
from ...distances.split.points import SplitPoints
from ...rows.matrix import Matrix, as_scaling, is_plain_bytes
from ...runtime.compiler import current_card
from ...runtime.launch import Struct
from ...runtime.transfer import to_current_gpu
from ..precision import Precision

# The relative error that a membership can bear.
_BEARABLE_ERROR = 100 * 2.0**-19


def product_error() -> float:
    """Estimate the error in a squared distance, over the row's squared norm.

    Before Hopper, tensor cores keep fewer bits of each addend and truncate more often.
    """
    return 2.0**-19 if current_card().has_fine_products else 2.0**-18


def recheck_ratio(m: float) -> float:
    """Return the share of a row's squared norm below which an estimate is not good enough."""
    return product_error() / _BEARABLE_ERROR / min(m - 1, 1)


def as_split_scaling(precision: Precision) -> Struct:
    scales, on_gpu = precision.feature_scales, None
    if scales.max() > 1:
        on_gpu = to_current_gpu(np.column_stack([scales, 1 / scales]).astype(np.float32))
    origin, scale = precision.scaling.origin, precision.scaling.scale
    return Struct("SP", as_scaling(Scaling(origin.astype(np.float32), scale)), on_gpu)


def splits_exactly(rows: Matrix, precision: Precision) -> bool:
    """The difference of two bytes has nine bits at most."""
    origin = precision.scaling.origin
    return is_plain_bytes(rows) and bool(np.isin(origin, np.arange(-128, 256)).all())


class SplitRows(SplitPoints):
    """The split copy of some rows. Batched runs share one, which goes with the last of them."""

    _in_use: ClassVar[WeakValueDictionary[Hashable, "SplitRows"]] = WeakValueDictionary()

    def __init__(self, rows: Matrix, precision: Precision) -> None:
        super().__init__(*rows.shape, splits_exactly(rows, precision))
        self._rows = rows  # kept alive, so that no other object takes their id
        self.scaling = as_split_scaling(precision)
        self.split_launch(rows.element, rows.argument, self.scaling, False, None)()

    @classmethod
    def of(cls, rows: Matrix, precision: Precision) -> "SplitRows":
        scaling = precision.scaling
        key = (
            id(rows),
            scaling.origin.tobytes(),
            scaling.scale,
            precision.feature_scales.tobytes(),
        )
        return cls._in_use.get(key) or cls._in_use.setdefault(key, cls(rows, precision))
