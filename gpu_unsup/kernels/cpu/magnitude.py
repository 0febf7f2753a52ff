"""The CPU body of `largest_magnitude`."""

import math

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, kernel
from gpu_unsup.kernels.cpu.vectors import (
    first_lanes,
    lane,
    lanes_of,
    load,
    load_where,
    maximum,
    select,
    total,
)

_BYTES_PER_CYCLE = 16


@kernel
def _largest(values: np.ndarray, start: int, stop: int) -> float:
    lanes = lanes_of(values)
    n_odd = (stop - start) % lanes
    x = load_where(values, start, first_lanes(n_odd, values))
    highest, nans = maximum(x, 0 - x), select(x == x, 0, x)
    start += n_odd
    while start < stop:
        x = load(values, start, values)
        highest, nans = maximum(maximum(x, 0 - x), highest), select(x == x, nans, x)
        start += lanes
    largest = 0.0
    for number in range(lanes):
        value = lane(highest, number)
        largest = value if value > largest else largest
    return largest + total(nans)


def largest_magnitude(values: np.ndarray, device: Device) -> float:
    flat = frozen(values.ravel())
    spans = split_rows(flat.size, flat.itemsize / _BYTES_PER_CYCLE)
    largest = for_each(lambda start, stop: _largest(flat, start, stop), spans)
    return math.nan if any(map(math.isnan, largest)) else max(largest)
