"""How far the centres moved in one step."""

import numpy as np

from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup.kernels.bodies import bodies_for


def read_shift(
    before: Array, after: Array, device: Device, *beside: Array
) -> tuple[float, np.ndarray]:
    """The total squared difference of two float64 arrays of one shape, on the host.

    Up to two float64 vectors `beside` come along, joined, in the same one read.
    """
    if device is not CPU:
        return bodies_for(device, "shift").read_shift(before, after, device, *beside)
    step = after - before
    step *= step
    return float(np.add.reduce(step, None)), np.concatenate(beside) if beside else np.empty(0)
