"""The body of `widened`."""

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.cuda.launching import Launcher, threads_for


def widened(values: Array, device: Device) -> Array:
    wide, launch = device.empty(values.shape, device.xp.float64), Launcher(device, values.dtype)
    launch("widen_values", threads_for(values.size), device.adopt(values), values.size, wide)
    return wide
