"""The body of `largest_magnitude`."""

import numpy as np

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for


def largest_magnitude(values: Array, device: Device) -> float:
    launch = Launcher(device, values.dtype)
    largest = device.full(1, 0, device.xp.uint64)
    blocks = launch.at_most_full(threads_for(values.size))
    launch("find_largest", blocks, values, values.size, largest)
    bits = device.read(largest)
    if launch.element == "float":
        return float(bits.astype(np.uint32).view(np.float32)[0])
    return float(bits.view(np.float64)[0])
