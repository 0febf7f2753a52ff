"""The CPU body of `precision_factors`: two forward substitutions, four rows at a time.

Both triangles are built in zeroed, padded scratch, so dot products need not stop at a diagonal.
"""

import math

import numpy as np

from gpu_unsup._core.blocks import ceil_div, round_up
from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, helper, kernel
from gpu_unsup.kernels.cpu.panels import new_panels, panel_lanes
from gpu_unsup.kernels.cpu.vectors import fma, lanes_of, load, splat, total

_ROWS = 4


@helper
def _dots(
    left: np.ndarray, first: int, lower: np.ndarray, j: int, start: int
) -> tuple[float, float, float, float]:
    """`left[first : first + 4, start:j] @ lower[j, start:j]`, where `left` is zero elsewhere."""
    width, lanes = left.shape[1], lanes_of(left)
    sum0 = sum1 = sum2 = sum3 = splat(0, left)
    for column in range(start - start % lanes, j, lanes):
        line, at = load(lower, j * width + column, left), first * width + column
        sum0 = fma(load(left, at, left), line, sum0)
        sum1 = fma(load(left, at + width, left), line, sum1)
        sum2 = fma(load(left, at + 2 * width, left), line, sum2)
        sum3 = fma(load(left, at + 3 * width, left), line, sum3)
    return total(sum0), total(sum1), total(sum2), total(sum3)


@helper
def _cholesky(covariance: np.ndarray, lower: np.ndarray, least_pivot: float) -> bool:
    d = covariance.shape[0]
    for first in range(0, d, _ROWS):
        stop = min(first + _ROWS, d)
        for j in range(stop):
            dots = _dots(lower, first, lower, j, 0)
            for i in range(max(first, j), stop):
                rest = covariance[i, j] - dots[i - first]
                if i > j:
                    lower[i, j] = rest / lower[j, j]
                elif rest > least_pivot * abs(covariance[i, i]):
                    lower[i, i] = math.sqrt(rest)
                else:
                    return False
    return True


@kernel
def _factor(
    covariances: np.ndarray,
    start: int,
    stop: int,
    least_pivot: float,
    scratch: np.ndarray,
    factors: np.ndarray,
) -> None:
    """U is the transposed inverse of L: its row i solves `L @ u = e_i`."""
    d, lower, upper = factors.shape[1], scratch[0], scratch[1]
    for matrix in range(start, stop):
        for i in range(lower.shape[0]):
            for j in range(lower.shape[1]):
                lower[i, j] = upper[i, j] = 0
        if not _cholesky(covariances[matrix], lower, least_pivot):
            continue
        for first in range(0, d, _ROWS):
            for j in range(first, d):
                dots = _dots(upper, first, lower, j, first)
                for i in range(first, min(first + _ROWS, j + 1)):
                    value = ((i == j) - dots[i - first]) / lower[j, j]
                    upper[i, j] = factors[matrix, i, j] = value


def precision_factors(covariances: np.ndarray, least_pivot: float, device: Device) -> np.ndarray:
    covariances, (m, d, _) = frozen(covariances), covariances.shape
    height, n_vectors = round_up(d, _ROWS), ceil_div(d, panel_lanes(np.float64))
    scratch = per_thread(
        lambda: new_panels(2 * height, n_vectors, np.float64).reshape(2, height, -1)
    )
    factors = np.zeros((m, d, d))
    for_each(
        lambda start, stop: _factor(covariances, start, stop, least_pivot, scratch(), factors),
        split_rows(m, d * d * (10 + d / 16)),
    )
    return factors
