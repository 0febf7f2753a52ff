"""Float32 data as float64."""

from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup.kernels.bodies import bodies_for


def widened(values: Array, device: Device, *, copy: bool = False) -> Array:
    """Exactly, where CuPy's casts and mixed arithmetic make zeros of values under 1e-38.

    Use it for the user's own values. Without `copy`, the result may be `values`.
    """
    if device is CPU or values.dtype != device.xp.float32:
        return device.xp.astype(values, device.xp.float64, copy=copy)
    return bodies_for(device, "widening").widened(values, device)
