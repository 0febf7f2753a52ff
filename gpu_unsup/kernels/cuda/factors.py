"""The body of `precision_factors`."""

from gpu_unsup._core.blocks import ceil_div
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.catalog import PIVOTS, THREADS
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for


def precision_factors(covariances: Array, least_pivot: float, device: Device) -> Array:
    m, d, _ = covariances.shape
    launch = Launcher(device, covariances.dtype)
    factors, failed = device.empty((m, d, d), covariances.dtype), device.empty(m, device.xp.int32)
    blocks = m * ceil_div(d, THREADS - PIVOTS)
    for first in range(0, d, PIVOTS):
        steps = PIVOTS * (first + PIVOTS)
        launch.in_turns(
            "eliminate_panel", blocks, steps, covariances, d, first, least_pivot, factors, failed
        )
    launch("finish_factors", threads_for(factors.size), failed, factors.size, d, factors)
    return factors
