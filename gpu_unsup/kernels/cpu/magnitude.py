"""The CPU body of `largest_magnitude`."""

import numpy as np

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import Device
from gpu_unsup.kernels.cpu.pool import for_each

_BLOCK_BYTES = 2**21  # Still in cache for the second reduction.


def largest_magnitude(values: np.ndarray, device: Device) -> float:
    flat = values.reshape(-1)
    extremes = [0.0]

    def reduce(start: int, stop: int) -> None:
        extremes.extend((flat[start:stop].max(), -flat[start:stop].min()))

    for_each(reduce, row_blocks(flat.size, _BLOCK_BYTES // flat.itemsize))
    return float(np.array(extremes).max())  # Unlike Python's max, it keeps a NaN.
