"""The CPU body of `top_eigenpairs`."""

import numpy as np
from scipy.linalg import eigh, eigh_tridiagonal, lapack

from gpu_unsup._core.blocks import row_blocks
from gpu_unsup._core.device import CPU, Device
from gpu_unsup.kernels.blocked import each_block

# With fewer rows, finding all pairs is quicker than finding each.
_ROWS_PER_PAIR, _LEAST_ROWS = 8, 32
_REFLECTORS_AT_ONCE, _VECTORS_AT_ONCE = 96, 128

LEAST_SLOW_SIZE = 384


def last_eigenpairs(matrix: np.ndarray, k: int, device: Device) -> tuple[np.ndarray, np.ndarray]:
    n = len(matrix)
    if n >= max(_ROWS_PER_PAIR * k, _LEAST_ROWS):
        values, vectors = eigh(matrix.T, subset_by_index=(n - k, n - 1), check_finite=False)
        if len(values) == k:  # LAPACK can come up short within a cluster of equal values.
            return values, vectors
    return np.linalg.eigh(matrix.T) if n < LEAST_SLOW_SIZE else _by_stages(matrix, k)


def _by_stages(matrix: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """LAPACK's way to all pairs, but with its last stage for `k` vectors only, and on the pool."""
    n = len(matrix)
    reflectors, diagonal, beside, taus, _ = lapack.dsytrd(matrix.T, lower=True, lwork=64 * n)
    values, vectors = eigh_tridiagonal(diagonal, beside, check_finite=False)
    rows, groups = vectors.T[-k:], {}

    def group(start: int, stop: int) -> None:
        """These reflectors' product is I - V T V.T. One with a tau of 0 does nothing."""
        V, acts = np.tril(reflectors[start + 1 :, start:stop], -1), taus[start:stop] != 0
        np.fill_diagonal(V, acts)
        inverse_of_T = np.triu(V.T @ V, 1) + np.diag(1 / np.where(acts, taus[start:stop], 1))
        groups[start] = V, np.linalg.inv(inverse_of_T).T @ V.T

    def reflect(first: int, last: int) -> None:
        for start, (V, back) in sorted(groups.items(), reverse=True):
            rows[first:last, start + 1 :] -= rows[first:last, start + 1 :] @ V @ back

    each_block(CPU, group, row_blocks(n - 1, _REFLECTORS_AT_ONCE))
    each_block(CPU, reflect, row_blocks(len(rows), _VECTORS_AT_ONCE))
    return values, rows.T
