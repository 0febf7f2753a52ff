"""The CPU body of `top_eigenpairs`."""

import numpy as np
from scipy.linalg import eigh

from gpu_unsup._core.device import Device

# With fewer rows, finding all pairs is quicker than finding each.
_ROWS_PER_PAIR, _LEAST_ROWS = 8, 32

LEAST_SLOW_SIZE = 384


def last_eigenpairs(matrix: np.ndarray, k: int, device: Device) -> tuple[np.ndarray, np.ndarray]:
    n = len(matrix)
    if n >= max(_ROWS_PER_PAIR * k, _LEAST_ROWS):
        values, vectors = eigh(matrix.T, subset_by_index=(n - k, n - 1), check_finite=False)
        if len(values) == k:  # LAPACK can come up short within a cluster of equal values.
            return values, vectors
    return np.linalg.eigh(matrix.T)
