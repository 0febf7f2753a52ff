"""Fitting and applying the embedding, and its inverse, for any kernel."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.eigen import completed
from gpu_unsup._algorithms.kernel_pca import linear, matrices
from gpu_unsup._algorithms.kernel_pca.matrices import Kernel
from gpu_unsup._algorithms.kernel_pca.preimage import ridge_coefficients
from gpu_unsup._algorithms.kernel_pca.spectrum import Search, leading_spectrum
from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.dense import densified
from gpu_unsup.kernels.placing import measured
from gpu_unsup.kernels.rows import Rows

_EPS = float(np.finfo(np.float64).eps)


class Limits(NamedTuple):
    """For one dtype of input. Those on eigenvalues are scikit-learn's."""

    tol: float
    zero_share: float  # Of the largest eigenvalue: below it, an eigenvalue is zero.
    negative_share: float  # A negative one is refused if it is beyond both this share
    negative_size: float  # and this size.


LIMITS = {"float32": Limits(1e-5, 2e-7, 5e-3, 1e-6), "float64": Limits(1e-10, 1e-12, 1e-5, 1e-10)}


class Embedding(NamedTuple):
    """A new row goes to `kernel(row, fitted rows) @ weights - offset`.

    Under "linear" and "cosine", it goes to `(features(row) - offset) @ weights`.
    """

    values: np.ndarray  # float64 (k,), on the host
    vectors: Array  # (n, k)
    weights: Array  # float64, as is the offset
    offset: Array
    needs_float64: bool
    converged: bool


@contextmanager
def _arithmetic() -> Iterator[None]:
    """Repeatable, and silent about overflow, for which results are checked."""
    with single_threaded_blas(), np.errstate(over="ignore", invalid="ignore"):
        yield


@_arithmetic()
def fit_embedding(
    kernel: Kernel | str, rows: Rows, k: int, limits: Limits, search: Search, *, drop_zeros: bool
) -> Embedding:
    if isinstance(kernel, str):
        return _fit_linear(linear.features(kernel, rows), k, limits, drop_zeros)
    device, xp = rows.device, rows.device.xp
    found = leading_spectrum(kernel, rows, k, search)
    values, vectors = _cleaned(found.values, found.norm, limits), found.vectors
    if drop_zeros:
        values = values[values > 0]
        vectors = vectors[:, : len(values)]
    vectors = vectors * _signs(vectors, device)
    # With weights that sum to zero, a new row's kernel values need no centring of their own.
    weights = vectors - xp.mean(vectors, axis=0)
    weights /= device.put(np.sqrt(np.where(values > 0, values, np.inf)))
    return Embedding(
        values, vectors, weights, found.means @ weights, found.needs_float64, found.converged
    )


def _fit_linear(rows: Rows, k: int, limits: Limits, drop_zeros: bool) -> Embedding:
    device, xp = rows.device, rows.device.xp
    axes, mean = linear.leading_axes(rows, k)
    rounding = (4 * _EPS) ** 2 * rows.shape[0] * (mean @ mean)
    rank = int(np.sum(axes.squares > max(limits.zero_share * axes.squares[0], rounding)))
    values = np.zeros(rank if drop_zeros else k)
    directions = np.zeros((len(values), rows.shape[1]))
    values[:rank], directions[:rank] = axes.squares[:rank], axes.directions[:rank]

    vectors = linear.coordinates(rows, mean, directions[:rank])
    vectors /= xp.astype(device.put(np.sqrt(values[:rank])), vectors.dtype)
    vectors = completed(vectors, rank, len(values), device)
    signs = _signs(vectors, device)
    vectors *= signs
    weights = device.put(directions.T) * signs
    return Embedding(values, vectors, weights, device.put(mean), False, axes.converged)


@_arithmetic()
def embed_linear(kernel: str, rows: Rows, weights: Array, offset: Array) -> Array:
    read = rows.device.read
    return linear.coordinates(linear.features(kernel, rows), read(offset), read(weights).T)


@_arithmetic()
def embed(kernel: Kernel, queries: Rows, points: Rows, weights: Array, offset: Array) -> Array:
    xp = queries.device.xp
    if weights.shape[1] == 0:
        return queries.device.empty((queries.shape[0], 0), xp.float64)
    return matrices.times(kernel, queries, points, weights) - offset


@_arithmetic()
def fit_preimage(
    kernel: Kernel | str, coordinates: Array, rows: Rows, alpha: float, tol: float
) -> Array:
    """The coefficients with which `preimage` leads from `coordinates` back towards `rows`."""
    if coordinates.shape[1] == 0:
        raise ValueError("Cannot fit_inverse_transform: every component's eigenvalue is zero.")
    embedded = measured(Rows(rows.device.adopt(coordinates), rows.device, math.inf).widened())
    targets = densified(rows, "fit_inverse_transform").widened().values
    if isinstance(kernel, str):
        return linear.ridge_coefficients(kernel, embedded, targets, alpha)
    return ridge_coefficients(kernel, embedded, targets, alpha, tol)


@_arithmetic()
def preimage(kernel: Kernel | str, queries: Rows, embedded: Rows, coefficients: Array) -> Array:
    queries, embedded = densified(queries, "inverse_transform").widened(), embedded.widened()
    if isinstance(kernel, str):
        return linear.times(kernel, queries, embedded, coefficients)
    return matrices.times(kernel, queries, embedded, coefficients)


def _cleaned(values: np.ndarray, norm: float, limits: Limits) -> np.ndarray:
    """Eigenvalues with those that are only rounding set to zero. Truly negative ones raise."""
    rounding = 4 * _EPS * norm
    if values[-1] < -max(limits.negative_share * values[0], limits.negative_size, rounding):
        raise ValueError(
            f"There are significant negative eigenvalues (down to {values[-1]:.3g}, against a "
            f"largest of {values[0]:.3g}): the kernel is not positive semi-definite on this data. "
            "Pass a smaller n_components, or use another kernel."
        )
    return np.where(values > max(limits.zero_share * values[0], rounding), values, 0.0)


def _signs(vectors: Array, device: Device) -> Array:
    """For each column, the sign that makes its entry of largest size positive."""
    xp = device.xp
    return 1 - 2 * xp.astype(-xp.min(vectors, axis=0) > xp.max(vectors, axis=0), vectors.dtype)
