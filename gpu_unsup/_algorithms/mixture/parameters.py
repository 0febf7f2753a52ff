"""A mixture's parameters, and what follows from them alone."""

import math
from typing import NamedTuple

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.mixture import (
    LARGEST_DISTANCE,
    Gaussians,
    Moments,
    Structure,
    precision_factors,
)

# scikit-learn adds this to every count, so that a component with no rows has a weight, lies at
# the origin, and has `reg_covar` for its variance.
EMPTY_COUNT = 10 * 2.0**-52
# Above this count, that would do nothing but make results depend on where the origin is.
_NEARLY_EMPTY = 1e-4

# Up to these, float32's error in a narrow direction's variance is well under its sampling error,
# whitened coordinates keep three digits, and squares stay finite.
_MOST_VARIANCE_INFLATION = 1e5
_MOST_WHITENED_OFFSET = 4e3
_LARGEST_FLOAT32_TERM = 1e12


class Mixture(NamedTuple):
    """Float64 arrays, in the shapes of `kernels.mixture`; spherical ones are stored as diagonal."""

    weights: Array
    means: Array
    covariances: Array
    factors: Array


def structure_of(covariance_type: str) -> Structure:
    return "full" if covariance_type == "full" else "tied" if covariance_type == "tied" else "diag"


def diagonals(matrices: Array, device: Device) -> Array:
    return matrices if matrices.ndim == 2 else device.xp.linalg.diagonal(matrices)


def precision_diagonals(mixture: Mixture, device: Device) -> Array:
    squares = mixture.factors * mixture.factors
    return squares if squares.ndim == 2 else device.xp.sum(squares, axis=2)


def as_gaussians(mixture: Mixture, device: Device) -> Gaussians:
    xp, weights, d = device.xp, mixture.weights, mixture.means.shape[1]
    log_determinants = xp.sum(xp.log(diagonals(mixture.factors, device)), axis=1)
    heights = xp.log(xp.where(weights > 0, weights, 1.0)) + log_determinants
    heights -= d / 2 * math.log(2 * math.pi)
    heights = xp.where(weights > 0, heights, -LARGEST_DISTANCE["float64"])
    return Gaussians(mixture.means, mixture.factors, heights)


def float32_limit(mixture: Mixture, precisions: Array, device: Device) -> Array:
    """The largest magnitude of rows that float32 serves, 0 if it serves none; shape (1,).

    `precisions` are the mixture's `precision_diagonals`, which take a pass over its factors.
    """
    xp = device.xp
    inflation = xp.max(diagonals(mixture.covariances, device) * precisions)
    offset = xp.max(xp.abs(mixture.means) * xp.sqrt(precisions))
    sound = (inflation < _MOST_VARIANCE_INFLATION) & (offset < _MOST_WHITENED_OFFSET)
    limit = _LARGEST_FLOAT32_TERM / (1 + xp.sqrt(xp.max(precisions)))
    return xp.reshape(xp.where(sound, limit, 0.0), (1,))


def read_float32_limit(mixture: Mixture, device: Device) -> float:
    limit = float32_limit(mixture, precision_diagonals(mixture, device), device)
    return float(device.read(limit)[0])


def maximise(
    moments: Moments, about: Array, covariance_type: str, reg_covar: float, device: Device
) -> tuple[Mixture, Array]:
    """The most likely mixture, and how far its rows' means lie from `about`.

    A collapsed component has a factor of zeros.
    """
    xp, (counts, first, second) = device.xp, moments
    shifts = first / xp.where(counts > 0, counts, 1.0)[:, None]
    divisors = xp.where(counts < _NEARLY_EMPTY, counts + EMPTY_COUNT, counts)
    means = (about + shifts) * (counts / divisors)[:, None]
    weights = (counts + EMPTY_COUNT) / xp.sum(counts + EMPTY_COUNT)

    # A little too much is subtracted, so that a variance which is only rounding is not positive.
    first = first * (1 + 2.0**-49)
    if second.ndim == 2:
        # The count that was added lies at the origin.
        scatter = second - first * shifts + (divisors - counts)[:, None] * means * (about + shifts)
        covariances = scatter / divisors[:, None] + reg_covar
        if covariance_type == "spherical":
            covariances = xp.mean(covariances, axis=1, keepdims=True) + xp.zeros_like(covariances)
        alive = xp.all(covariances > 0, axis=1, keepdims=True)
        factors = xp.where(alive, 1 / xp.sqrt(xp.where(alive, covariances, 1.0)), 0.0)
        return Mixture(weights, means, covariances, factors), shifts

    if covariance_type == "tied":
        between, divisors = xp.matmul(first.T, shifts)[None, ...], xp.sum(counts, keepdims=True)
    else:
        between = first[:, :, None] * shifts[:, None, :]
    covariances = second - (between + xp.matrix_transpose(between)) / 2
    covariances /= divisors[:, None, None]
    covariances += reg_covar * xp.eye(means.shape[1], dtype=xp.float64, device=device.handle)
    factors = precision_factors(covariances, device, regularised=reg_covar > 0)
    return Mixture(weights, means, covariances, factors), shifts
