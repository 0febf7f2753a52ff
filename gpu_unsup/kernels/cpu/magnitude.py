"""The CPU body of `largest_magnitude`."""

import math

import numpy as np

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each

_BLOCK_BYTES = 2**21  # Still in cache for the second reduction.


def largest_magnitude(values: np.ndarray, device: Device) -> float:
    flat = values.reshape(-1)

    def reduce(start: int, stop: int) -> float:
        # With a NaN both are NaN, so Python's max keeps it.
        return float(max(flat[start:stop].max(), -flat[start:stop].min()))

    largest = for_each(reduce, row_blocks(flat.size, _BLOCK_BYTES // flat.itemsize))
    return math.nan if any(map(math.isnan, largest)) else max(largest, default=0.0)
