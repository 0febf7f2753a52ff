"""A mixture's parameters from its moments, and what follows from them alone.

As Array API calls these are some seventy tiny launches an iteration, which take a GPU's host
longer than the pass over a million rows takes the GPU.
"""

from typing import NamedTuple

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.bodies import bodies_for
from gpu_unsup.kernels.mixture import Gaussians, Moments, precision_factors

# scikit-learn adds this to every count, so that a component with no rows has a weight, lies at
# the origin, and has `reg_covar` for its variance.
EMPTY_COUNT = 10 * 2.0**-52
# Above this count, that would do nothing but make results depend on where the origin is.
NEARLY_EMPTY = 1e-4
# A little too much is subtracted, so that a variance which is only rounding is not positive.
OVERSHOOT = 1 + 2.0**-49


class Mixture(NamedTuple):
    """Float64 arrays, in the shapes of `kernels.mixture`; spherical ones are stored as diagonal."""

    weights: Array
    means: Array
    covariances: Array
    factors: Array


class Extremes(NamedTuple):
    """For each component, the largest over its columns. If it has collapsed, the rest is junk."""

    collapsed: Array  # 1 where the precision is not positive, and otherwise 0.
    precision: Array  # The diagonal of the precision matrix.
    inflation: Array  # variance * precision
    offset: Array  # |mean| * sqrt(precision)
    squared_shift: Array  # shift^2 * precision


def maximise(
    moments: Moments, about: Array, covariance_type: str, reg_covar: float, device: Device
) -> tuple[Mixture, Array]:
    """The most likely mixture, and how far its rows' means lie from `about`.

    Covariance matrices are exactly symmetric. A collapsed component has a factor of zeros.
    """
    body = bodies_for(device, "maximising")
    weights, means, shifts = body.locate(moments, about, device)
    if moments.second.ndim == 2:
        pooled = covariance_type == "spherical"
        spreads = body.variances(moments, about, shifts, pooled, reg_covar, device)
        return Mixture(weights, means, *spreads), shifts
    covariances = body.covariances(moments, shifts, covariance_type == "tied", reg_covar, device)
    factors = precision_factors(covariances, device, regularised=reg_covar > 0)
    return Mixture(weights, means, covariances, factors), shifts


def as_gaussians(mixture: Mixture, device: Device) -> Gaussians:
    heights = bodies_for(device, "maximising").heights(mixture, device)
    return Gaussians(mixture.means, mixture.factors, heights)


def find_extremes(mixture: Mixture, shifts: Array | None, device: Device) -> Array:
    """The fields of `Extremes` as one float64 array of shape (5, k). No shifts count as zeros."""
    squares = mixture.factors * mixture.factors
    precisions = squares if squares.ndim == 2 else device.xp.sum(squares, axis=2)
    return bodies_for(device, "maximising").extremes(mixture, precisions, shifts, device)
