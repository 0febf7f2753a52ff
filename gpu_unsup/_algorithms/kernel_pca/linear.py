"""The kernels that are dot products of the rows, or of the unit rows: PCA, with no n x n work."""

import numpy as np

from gpu_unsup._algorithms.kernel_pca.matrices import check_fits_in_memory
from gpu_unsup._algorithms.kernel_pca.preimage import solve_ridge, unsolvable
from gpu_unsup._algorithms.pca.axes import Axes, Request, checked_moments, principal_axes
from gpu_unsup._algorithms.pca.projection import project
from gpu_unsup._core.device import Array
from gpu_unsup._core.matrix import stored_values
from gpu_unsup.kernels.csr_products import csr_multiplier
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.widening import widened


def features(kernel: str, rows: Rows) -> Rows:
    """Dense or CSR rows whose dot products are the kernel. Under "cosine", zeros stay zeros."""
    if kernel == "linear":
        return rows
    device, xp = rows.device, rows.device.xp
    # In float64, because the unit rows of data far from the origin differ only in late digits.
    values = widened(stored_values(rows.values), device, copy=True)
    if not rows.is_sparse:
        lengths = xp.sqrt(xp.vecdot(values, values))
        values /= xp.where(lengths > 0, lengths, 1.0)[:, None]
        return Rows(values, device, 1.0)
    csr, ones = rows.values, device.full((rows.shape[1], 1), 1.0, xp.float64)
    lengths = xp.sqrt(csr_multiplier(csr._replace(data=values * values), device)(ones)[:, 0])
    values /= xp.repeat(xp.where(lengths > 0, lengths, 1.0), csr.indptr[1:] - csr.indptr[:-1])
    return Rows(csr._replace(data=values), device, 1.0)


def leading_axes(rows: Rows, k: int) -> tuple[Axes, np.ndarray]:
    """Up to `k` principal axes of the features, and their mean."""
    count = min(k, rows.shape[1])
    check_fits_in_memory(count, f"Finding {count:,} components", "Pass a small n_components")
    moments, is_single = checked_moments(rows), rows.dtype == rows.device.xp.float32
    return principal_axes(rows, moments, Request(count, is_single)), moments.mean


def coordinates(rows: Rows, mean: np.ndarray, directions: np.ndarray) -> Array:
    if len(directions) == 0:
        return rows.device.empty((rows.shape[0], 0), rows.dtype)
    return project(rows, mean, directions)


def ridge_coefficients(kernel: str, embedding: Rows, targets: Array, alpha: float) -> Array:
    """As for any kernel, but by Woodbury's identity, whose matrix is k x k."""
    if alpha == 0:  # The embedding is centred, so its kernel is singular.
        raise unsolvable(alpha)
    Z = features(kernel, embedding).values
    return (targets - Z @ solve_ridge(Z.T @ Z, Z.T @ targets, alpha, embedding.device)) / alpha


def times(kernel: str, queries: Rows, points: Rows, vectors: Array) -> Array:
    return features(kernel, queries).values @ (features(kernel, points).values.T @ vectors)
