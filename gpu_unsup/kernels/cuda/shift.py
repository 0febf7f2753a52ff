"""The body of `read_shift`. One launch, where the Array API's seven would outlast an iteration."""

import numpy as np

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for

_MOST_BLOCKS = 256


def read_shift(
    before: Array, after: Array, device: Device, first: Array = None, second: Array = None
) -> tuple[float, np.ndarray]:
    blocks = min(threads_for(before.size), _MOST_BLOCKS)
    sizes = [0 if vector is None else vector.size for vector in (first, second)]
    summary = device.empty(blocks + sum(sizes), device.xp.float64)
    inputs = before, after, before.size, first, second, *sizes
    Launcher(device, before.dtype)("measure_shift", blocks, *inputs, summary)
    summary = device.read(summary)
    return float(summary[:blocks].sum()), summary[blocks:]
