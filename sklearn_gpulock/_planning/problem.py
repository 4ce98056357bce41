"""A job and the hardware, as the planner sees them."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Problem(NamedTuple):
    n_rows: int
    n_features: int
    n_clusters: int
    objective: str = "k-means"
    stores_distances: bool = True
    """Whether some rows' distances to all centres may be held, as for most predictions."""
    max_iter: int = 0
    """0 for a prediction."""
    init: str | None = None
    """The name of the seeding, or None for centres that the user supplies."""
    n_init: int = 1
    is_spherical: bool = False
    n_listed: int = 0
    """How many centres, with their distances, are held for each row."""
    itemsize: int = 4
    """Of the type in which the rows are clustered."""
    stored_itemsize: int = 4
    """Of the type in which a GPU holds them."""
    n_nonzero: int | None = None
    """The stored values of sparse rows, or None for dense ones."""
    home_gpu: int | None = None
    """The GPU that holds the data, if one does."""

    @property
    def work(self) -> tuple[Any, ...]:
        """The fields that say what is done with the rows, and not what those are."""
        return self[self._fields.index("n_clusters") : self._fields.index("itemsize")]

    @property
    def n_values(self) -> int:
        return self.n_rows * self.n_features if self.n_nonzero is None else self.n_nonzero

    @property
    def stored_bytes(self) -> int:
        if self.n_nonzero is None:
            return self.n_values * self.stored_itemsize
        return self.n_nonzero * (self.itemsize + 4) + 8 * self.n_rows


class Gpu(NamedTuple):
    """The properties by which the cost model scales."""

    multiprocessors: int
    cycles_per_second: float
    bytes_per_second: float
    shared_per_block: int


class Machine(NamedTuple):
    """The functions start CUDA, so they are called only when a GPU may be used."""

    cores: int
    find_gpu: Callable[[int | None], int]
    """Numbers a wanted GPU, or for None the current one. It may raise `NoUsableGpuError`."""
    describe: Callable[[int], Gpu]
    room: Callable[[int, int], int]
    """Given a GPU and the bytes wanted, returns how many of them can be allocated."""
    release_caches: Callable[[int, int], None] = lambda gpu, wanted: None
    """Has other libraries give back so many of the bytes that they keep but do not use."""
    describe_holders: Callable[[int], str] = lambda gpu: "others hold the rest"
    """Given a GPU, says in a clause who holds its memory and how to get it back."""
    lends: Callable[[int, int, int], bool] = lambda gpu, size, largest_array: False
    """Says whether another library would lend so many bytes of a GPU, if the caller can borrow."""


class NoUsableGpuError(RuntimeError):
    """Its message names the cause and the cure."""
