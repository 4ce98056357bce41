"""The planner's view of the stand-in GPU. Its memory is asked about by the real code."""

from sklearn_gpulock._cuda import discovery, memory
from sklearn_gpulock._planning.problem import Machine

MACHINE = Machine(
    16,
    lambda wanted: 0,
    discovery.describe.__wrapped__,
    memory.room,
    memory.release_caches,
    memory.describe_holders,
    memory.pytorch_lends,
)
