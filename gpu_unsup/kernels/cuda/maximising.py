"""The CUDA bodies of `kernels.maximising`."""

import math
from typing import Any

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for, warps_for
from gpu_unsup.kernels.maximising import EMPTY_COUNT, NEARLY_EMPTY, OVERSHOOT, Extremes, Mixture
from gpu_unsup.kernels.mixture import LARGEST_DISTANCE, Moments

_CONSTANTS = EMPTY_COUNT, NEARLY_EMPTY, OVERSHOOT


def _by_component(
    function: str, k: int, inputs: tuple[Any, ...], shapes: list[Any], device: Device
) -> list[Array]:
    """New float64 arrays of these shapes, filled by a warp for each component."""
    launch = Launcher(device, device.xp.float64)
    outputs = [launch.empty(shape) for shape in shapes]
    launch(function, warps_for(k), *inputs, *outputs)
    return outputs


def _sizes(mixture: Mixture) -> tuple[int, int, int, int]:
    """k, m, lines and d, as maximising.cu names them."""
    (k, d), factors = mixture.means.shape, mixture.factors
    return k, factors.shape[0], 1 if factors.ndim == 2 else d, d


def locate(moments: Moments, about: Array, device: Device) -> list[Array]:
    k, d = about.shape
    inputs = moments.counts, moments.first, about, k, d, EMPTY_COUNT, NEARLY_EMPTY
    return _by_component("locate_components", k, inputs, [k, (k, d), (k, d)], device)


def variances(
    moments: Moments, about: Array, shifts: Array, pooled: bool, reg_covar: float, device: Device
) -> list[Array]:
    k, d = about.shape
    inputs = *moments, about, shifts, k, d, pooled, reg_covar, *_CONSTANTS
    return _by_component("estimate_variances", k, inputs, [(k, d), (k, d)], device)


def covariances(
    moments: Moments, shifts: Array, tied: bool, reg_covar: float, device: Device
) -> Array:
    (k, d), launch = shifts.shape, Launcher(device, device.xp.float64)
    covariances = launch.empty(moments.second.shape)
    grid = threads_for(covariances.size), 4 * (k if tied else 1)
    inputs = *moments, shifts, k, d, tied, reg_covar, *_CONSTANTS
    launch.in_turns("estimate_covariances", *grid, *inputs, covariances)
    return covariances


def heights(mixture: Mixture, device: Device) -> Array:
    k, d = mixture.means.shape
    base, least = -d / 2 * math.log(2 * math.pi), -LARGEST_DISTANCE["float64"]
    inputs = mixture.weights, mixture.factors, *_sizes(mixture), base, least
    return _by_component("measure_heights", k, inputs, [k], device)[0]


def extremes(mixture: Mixture, precisions: Array, shifts: Array | None, device: Device) -> Array:
    k = mixture.means.shape[0]
    inputs = mixture.means, mixture.covariances, precisions, shifts, *_sizes(mixture)
    return _by_component("find_extremes", k, inputs, [(len(Extremes._fields), k)], device)[0]
