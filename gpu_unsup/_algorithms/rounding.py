"""Float64 parameters that a narrower dtype must hold exactly."""

from gpu_unsup._core.device import Array, Device


def rounded_to(dtype_name: str, values: Array, device: Device) -> Array:
    """Float64 `values` rounded to the named dtype, as float64. It may be `values` itself."""
    xp = device.xp
    return xp.astype(xp.astype(values, getattr(xp, dtype_name), copy=False), xp.float64, copy=False)
