"""How far the centres moved in one step."""

import numpy as np

from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup.kernels.bodies import bodies_for

_BLOCK = 2**15  # Values at a time, so that the steps of wide centres stay in cache.


def read_shift(
    before: Array, after: Array, device: Device, *beside: Array
) -> tuple[float, np.ndarray]:
    """The total squared difference of two float64 arrays of one shape, on the host.

    Up to two float64 vectors `beside` come along, joined, in the same one read.
    """
    if device is not CPU:
        return bodies_for(device, "shift").read_shift(before, after, device, *beside)
    before, after, total = before.ravel(), after.ravel(), 0.0
    for start in range(0, len(after), _BLOCK):
        step = after[start : start + _BLOCK] - before[start : start + _BLOCK]
        step *= step
        total += float(np.add.reduce(step))
    return total, np.concatenate(beside) if beside else np.empty(0)
