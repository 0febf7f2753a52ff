"""Normal numbers from a `RandomState`, on the host for both devices."""

import numpy as np

from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.bodies import bodies_for

_LEAST_COUNT = 2**18  # Fewer do not repay compiling.


def standard_normals(random_state: np.random.RandomState, count: int) -> np.ndarray:
    """`random_state.standard_normal(count)` to rounding, which leaves the same state."""
    if count < _LEAST_COUNT:
        return random_state.standard_normal(count)
    return bodies_for(CPU, "normals").standard_normals(random_state, count)
