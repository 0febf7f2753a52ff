"""The CPU body of `unit_rows`."""

import math

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, kernel
from gpu_unsup.kernels.cpu.vectors import (
    as_float64,
    first_lanes,
    fma,
    item,
    lanes_of,
    load_where,
    splat,
    total,
)


@kernel
def _divide(values: np.ndarray, starts: np.ndarray, unit: np.ndarray, lengths: np.ndarray) -> None:
    for row in range(lengths.shape[0]):
        begin, end, squares = starts[row], starts[row + 1], as_float64(splat(0, values))
        for at in range(begin, end, lanes_of(values)):
            part = as_float64(load_where(values, at, first_lanes(end - at, values)))
            squares = fma(part, part, squares)
        lengths[row] = length = math.sqrt(total(squares))
        divisor = length if length > 0 else 1.0
        for at in range(begin, end if unit.size else begin):
            unit[np.uint64(at)] = item(values, at) / divisor


def divide_by_lengths(
    values: np.ndarray, starts: np.ndarray, unit: np.ndarray, lengths: np.ndarray, device: Device
) -> None:
    values, starts = frozen(values), frozen(starts)
    spans = split_rows(len(lengths), 30 + 3 * len(values) / len(lengths))
    for_each(lambda i, j: _divide(values, starts[i : j + 1], unit, lengths[i:j]), spans)
