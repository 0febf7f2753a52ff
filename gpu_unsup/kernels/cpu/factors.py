"""The CPU body of `precision_factors`."""

import math

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup.kernels.cpu.compiling import frozen, helper, kernel
from gpu_unsup.kernels.cpu.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.cpu.vectors import first_lanes, fma, lanes_of, load_where, splat, total

_BLOCK = 8  # Rows that are solved together, so that each row of L is read once for all of them.


@helper
def _dot(left: np.ndarray, i: int, right: np.ndarray, j: int, start: int, stop: int) -> float:
    """`left[i, start:stop] @ right[j, start:stop]`."""
    d, products = left.shape[1], splat(0, left)
    for column in range(start, stop, lanes_of(left)):
        inside = first_lanes(stop - column, left)
        x, y = load_where(left, i * d + column, inside), load_where(right, j * d + column, inside)
        products = fma(x, y, products)
    return total(products)


@helper
def _cholesky(covariance: np.ndarray, lower: np.ndarray, least_pivot: float) -> bool:
    d = covariance.shape[0]
    for first in range(0, d, _BLOCK):
        stop = min(first + _BLOCK, d)
        for j in range(stop):
            for i in range(max(first, j), stop):
                rest = covariance[i, j] - _dot(lower, i, lower, j, 0, j)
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
    lower: np.ndarray,
    factors: np.ndarray,
) -> None:
    """U is the transposed inverse of L: its row i solves `L @ u = e_i`."""
    d = lower.shape[0]
    for matrix in range(start, stop):
        if not _cholesky(covariances[matrix], lower, least_pivot):
            continue
        upper = factors[matrix]
        for first in range(0, d, _BLOCK):
            for j in range(first, d):
                for i in range(first, min(first + _BLOCK, j + 1)):
                    upper[i, j] = ((i == j) - _dot(upper, i, lower, j, i, j)) / lower[j, j]


def precision_factors(covariances: np.ndarray, device: Device) -> np.ndarray:
    covariances, (m, d, _) = frozen(covariances), covariances.shape
    factors, lower = np.zeros((m, d, d)), per_thread(lambda: np.empty((d, d)))
    least_pivot = 4 * d * np.finfo(np.float64).eps
    for_each(
        lambda start, stop: _factor(covariances, start, stop, least_pivot, lower(), factors),
        split_rows(m, d * d * (20 + d / 8)),
    )
    return factors
