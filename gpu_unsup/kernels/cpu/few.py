"""The CPU body of `nearest_with_costs` for a small dense batch: every pair, in float64."""

import math

import numpy as np

from gpu_unsup.kernels.cpu.compiling import frozen, kernel
from gpu_unsup.kernels.cpu.tiling import exact_sq_distance
from gpu_unsup.kernels.cpu.vectors import put
from gpu_unsup.kernels.rows import Rows


@kernel
def _nearest(X: np.ndarray, centers: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> None:
    for row in range(X.shape[0]):
        label, least = 0, math.inf
        for center in range(centers.shape[0]):
            cost = exact_sq_distance(X, row, centers, center)
            if cost < least:
                label, least = center, cost
        put(labels, row, label)
        put(costs, row, least)


def nearest_with_costs(rows: Rows, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    X = frozen(rows.values)
    found = np.empty(len(X), np.int32), np.empty(len(X))
    _nearest(X, frozen(centers), *found)
    return found
