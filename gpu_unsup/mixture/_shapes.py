"""Between scikit-learn's shapes for a mixture's parameters and the library's, with their checks."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from gpu_unsup._algorithms.mixture.starts import GivenStart
from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup._core.intake import to_host
from gpu_unsup.kernels.mixture import precision_factors
from gpu_unsup.kernels.widening import widened


def public_shape(covariance_type: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[covariance_type]


def to_public(matrices: Array, covariance_type: str) -> Array:
    if covariance_type == "tied":
        return matrices[0, ...]
    return matrices[:, 0] if covariance_type == "spherical" else matrices


def from_public(matrices: np.ndarray, covariance_type: str, d: int) -> np.ndarray:
    if covariance_type == "tied":
        return matrices[None]
    return matrices[:, None].repeat(d, axis=1) if covariance_type == "spherical" else matrices


def host_parameter(value: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """A finite float array of the given shape, on the host."""
    array = to_host(value)
    if not (type(array) is np.ndarray and array.dtype.kind == "f" and np.isfinite(array).all()):
        floats = [np.float64, np.float32]
        array = check_array(array, dtype=floats, ensure_2d=False, allow_nd=True, input_name=name)
    if array.shape != shape:
        raise ValueError(
            f"The parameter {name!r} should have the shape of {shape}, but got {array.shape}. It "
            "must suit n_components, covariance_type and the number of columns."
        )
    return array


def given_start(
    weights: Any, means: Any, precisions: Any, covariance_type: str, k: int, d: int, device: Device
) -> GivenStart:
    covariances = factors = None
    if weights is not None:
        weights = _checked_weights(host_parameter(weights, "weights", (k,)))
    if means is not None:
        means = host_parameter(means, "means", (k, d)).astype(np.float64)
    if precisions is not None:
        name = f"{covariance_type} precision"
        precisions = host_parameter(precisions, name, public_shape(covariance_type, k, d))
        matrices = from_public(precisions, covariance_type, d)
        covariances, factors = from_precisions(matrices, name, device)
    return GivenStart(weights, means, covariances, factors)


def _checked_weights(weights: np.ndarray) -> np.ndarray:
    if weights.min() < 0 or weights.max() > 1:
        raise ValueError(
            "The parameter 'weights' should be in the range [0, 1], but got max value "
            f"{weights.max():.5f}, min value {weights.min():.5f}"
        )
    total = weights.sum(dtype=np.float64)
    if abs(total - 1) > (1e-6 if weights.dtype == np.float32 else 1e-8):
        raise ValueError(
            f"The parameter 'weights' should be normalized, but got sum(weights) = {total:.5f}. "
            "Divide weights_init by its sum."
        )
    return weights.astype(np.float64)


def _asymmetry(matrices: Array, device: Device) -> float:
    """The most that mirrored entries differ, in units of their positive diagonals."""
    scales, gaps = device.xp.linalg.diagonal(matrices) ** -0.5, matrices - matrices.mT
    gaps *= scales[:, :, None]
    gaps *= scales[:, None, :]
    return float(device.read(device.xp.max(gaps)))


def from_precisions(given: np.ndarray, name: str, device: Device = CPU) -> tuple[Array, Array]:
    """Covariances and precision factors, on `device`."""
    xp, kept = device.xp, np.float32 if given.dtype == np.float32 else np.float64
    precisions = widened(device.put(given.astype(kept, copy=False)), device)
    if given.ndim == 2:
        if given.min() <= 0:
            raise ValueError(f"{name!r} should be positive")
        return 1 / precisions, xp.sqrt(precisions)

    roots = precision_factors(precisions, device, regularised=True)
    if not device.read(roots[:, 0, 0]).all() or _asymmetry(precisions, device) > 1e-5:
        raise ValueError(f"{name!r} should be symmetric, positive-definite")
    # Reversing rows and columns turns a lower Cholesky factor into the upper one that is needed.
    factors = xp.linalg.cholesky(precisions[:, ::-1, ::-1])[:, ::-1, ::-1]
    return roots @ roots.mT, device.adopt(factors)
