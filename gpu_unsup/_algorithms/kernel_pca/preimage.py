"""The way back from an embedding: kernel ridge regression of the rows on it, in float64."""

import numpy as np

from gpu_unsup._algorithms.eigen import Operator, Problem, largest_eigenpairs
from gpu_unsup._algorithms.kernel_pca import matrices
from gpu_unsup._algorithms.kernel_pca.matrices import Kernel
from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.rows import Rows

_MOST_ITERATIONS = 1000
_MOST_DEFLATED, _LEAST_DEFLATED = 128, 16
_WORST_RESIDUAL = 1e-4  # Elimination leaves a larger share only of a singular system.


def ridge_coefficients(
    kernel: Kernel, embedding: Rows, targets: Array, alpha: float, tol: float
) -> Array:
    """The solution of (K + alpha I) coefficients = targets, for the embedding's kernel K."""
    (n, d), device, xp = targets.shape, embedding.device, embedding.device.xp
    # An iteration costs n * n * d, and elimination n * n * n / 3.
    if n <= 4 * _MOST_DEFLATED or (n <= 40 * d and matrices.fits_in_memory(n, copies=3)):
        return solve_ridge(matrices.whole_matrix(kernel, embedding), targets, alpha, device)
    multiply = matrices.operator_of(kernel, embedding)
    precondition = _deflation(multiply, n, alpha, device)

    # Conjugate gradients, for all columns together.
    solution, residual = xp.zeros_like(targets), targets
    goal = tol**2 * xp.sum(targets * targets, axis=0)
    direction = precondition(residual)
    energy = xp.sum(residual * direction, axis=0)
    for _ in range(_MOST_ITERATIONS):
        image = multiply(direction) + alpha * direction
        curvature = xp.sum(direction * image, axis=0)
        step = energy / xp.where(curvature > 0, curvature, 1.0)
        solution, residual = solution + step * direction, residual - step * image
        is_open = ~(xp.sum(residual * residual, axis=0) <= goal)
        any_open, any_flat = device.read(
            xp.any(xp.stack([is_open, is_open & ~(curvature > 0)]), axis=1)
        )
        if not any_open:
            return solution
        if any_flat:
            break
        steepest = precondition(residual)
        before, energy = energy, xp.sum(residual * steepest, axis=0)
        direction = steepest + energy / xp.where(before > 0, before, 1.0) * direction
    raise unsolvable(alpha)


def solve_ridge(matrix: Array, targets: Array, alpha: float, device: Device) -> Array:
    xp = device.xp
    matrices.check_finite(matrix, device)
    matrix = matrix + alpha * xp.eye(matrix.shape[0], dtype=xp.float64, device=device.handle)
    try:
        solution = xp.linalg.solve(matrix, targets)
    except np.linalg.LinAlgError as error:
        raise unsolvable(alpha) from error
    blend = device.put(np.random.default_rng(0).random(targets.shape[1]))  # One column tests all.
    worst = xp.max(xp.abs(matrix @ (solution @ blend) - targets @ blend))
    if not device.read(worst <= _WORST_RESIDUAL * xp.max(xp.abs(targets) @ blend)):
        raise unsolvable(alpha)
    return solution


def _deflation(multiply: Operator, n: int, alpha: float, device: Device) -> Operator:
    """A preconditioner that brings the largest eigenvalues down to the level of the next.

    An embedding has few columns, so its kernel has few large eigenvalues.
    """
    count = min(max(working_memory() // (128 * n), _LEAST_DEFLATED), _MOST_DEFLATED)
    start = multiply(device.put(np.random.default_rng(0).standard_normal((n, count))))
    matrices.check_finite(start, device)
    problem = Problem(multiply, n, count, 0.0, device, start.dtype, tol=0.0)
    values, vectors, _ = largest_eigenpairs(problem, count, max_passes=1, start=start)
    levels = np.maximum(values, 0) + alpha
    if not levels[-1] > 0:
        raise unsolvable(alpha)
    cuts = device.put(1 - levels[-1] / levels)[:, None]
    return lambda residual: residual - vectors.T @ (cuts * (vectors @ residual))


def unsolvable(alpha: float) -> ValueError:
    return ValueError(
        f"The inverse transform cannot be fitted: with alpha={alpha:g}, the embedding's kernel "
        "matrix plus alpha is singular or not positive definite. Raise alpha, or scale the data."
    )
