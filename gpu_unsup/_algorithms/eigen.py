"""The largest eigenpairs of a symmetric operator, by block Lanczos with thick restarts.

An application of the operator is taken to be the cost, so it gets a whole block of vectors at once
and every block is kept until the basis is full. Problems the size of the basis go to the host.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.device import Array, Device

# From float64 columns of shape (n, b), in any layout, to their float64 images.
Operator: TypeAlias = Callable[[Array], Array]

_LEAST_BLOCKS, _MOST_BLOCKS = 4, 10  # In the basis.
_ROWS_PER_VECTOR = 6  # A larger basis costs more to solve than the passes that it saves.
_EPS = float(np.finfo(np.float64).eps)
_MOST_ORTHOGONALISATIONS = 5


class Eigenpairs(NamedTuple):
    values: np.ndarray  # float64 (k,), descending, on the host
    vectors: Array  # float64 (n, k), orthonormal columns
    converged: bool


@single_threaded_blas()
def largest_eigenpairs(
    operator: Operator,
    start: Array,
    k: int,
    device: Device,
    *,
    tol: float,
    noise: float = 0.0,
    max_passes: int,
) -> Eigenpairs:
    """The `k` algebraically largest eigenvalues, with their vectors.

    `start` is float64 of shape (n, b) with k <= b <= n / 4, and may be of any rank.
    Columns beyond `k` speed convergence. It stops when each residual |A x - value x| is at most
    `tol` * |value| + `noise`, the operator's own error on a unit vector. The host waits a few
    times a pass.
    """
    xp, (n, b) = device.xp, start.shape
    affordable = max(
        _LEAST_BLOCKS, min(n // (_ROWS_PER_VECTOR * b), working_memory() // (32 * n * b))
    )
    n_blocks = min(_MOST_BLOCKS, affordable, max_passes)
    basis = device.empty((n_blocks * b, n), xp.float64)  # A vector to a row.
    projected = np.zeros((n_blocks * b, n_blocks * b))  # The operator in that basis: lower half.
    draws = device.put(np.random.default_rng(0).uniform(-1, 1, (b + 1) * n))
    block, size = start.T, 0

    for step in range(max_passes):
        jitter = xp.reshape(draws[step % n : step % n + b * n], (b, n))
        block = _orthonormal_rows(block, basis[:size, :], jitter, device)
        basis[size : size + b, :] = block
        size += b
        block = operator(block.T).T
        overlaps = block @ basis[:size, :].T
        block = block - overlaps @ basis[:size, :]
        projected[size - b : size, :size] = device.read(overlaps)

        values, rotation = np.linalg.eigh(projected[:size, :size])
        values, rotation = values[::-1], rotation[:, ::-1].T
        # Only the newest block's image reaches outside the basis.
        residuals = device.put(rotation[:k, -b:]) @ block
        lengths = np.sqrt(device.read(xp.sum(residuals * residuals, axis=1)))
        floor = noise + 100 * _EPS * np.abs(values).max()
        converged = bool((lengths <= tol * np.abs(values[:k]) + floor).all())
        if converged or step + 1 == max_passes:
            break
        if size == basis.shape[0]:
            size = n_blocks // 2 * b
            basis[:size, :] = device.put(rotation[:size]) @ basis
            projected[:size, :size] = np.diag(values[:size])

    vectors = basis[:size, :].T @ device.put(rotation[:k].T)
    return Eigenpairs(values[:k].copy(), vectors, converged)


def _orthonormal_rows(block: Array, basis: Array, jitter: Array, device: Device) -> Array:
    """As many orthonormal rows as `block` has, which span its part outside the rows of `basis`.

    Directions that it lacks come from `jitter`, random values of its shape within [-1, 1].
    """
    xp = device.xp
    largest = xp.max(xp.abs(block))
    block = block / xp.where(largest > 0, largest, 1.0) + 4 * _EPS * jitter
    for attempt in range(_MOST_ORTHOGONALISATIONS):
        if attempt:
            block -= (block @ basis.T) @ basis
        squares, rotation = np.linalg.eigh(device.read(block @ block.T))
        lengths = np.sqrt(np.maximum(squares, _EPS * squares[-1]))
        block = device.put((rotation / lengths).T) @ block
        if attempt and squares[0] > 0.5 and squares[-1] < 2:  # Nothing cancelled.
            break
    return block
