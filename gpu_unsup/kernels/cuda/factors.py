"""The body of `precision_factors`."""

import sys

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.catalog import PIVOTS, THREADS
from gpu_unsup.kernels.cuda.launching import Launcher, ceil_div, threads_for


def precision_factors(covariances: Array, device: Device) -> Array:
    m, d, _ = covariances.shape
    launch, tolerance = Launcher(device, covariances.dtype), 4 * d * sys.float_info.epsilon
    factors, failed = device.empty((m, d, d), covariances.dtype), device.empty(m, device.xp.int32)
    blocks = m * ceil_div(d, THREADS - PIVOTS)
    for first in range(0, d, PIVOTS):
        steps = PIVOTS * (first + PIVOTS)
        launch.in_turns(
            "eliminate_panel", blocks, steps, covariances, d, first, tolerance, factors, failed
        )
    launch("finish_factors", threads_for(factors.size), failed, factors.size, d, factors)
    return factors
