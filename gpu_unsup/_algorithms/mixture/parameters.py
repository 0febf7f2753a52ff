"""Which kernels serve a mixture's parameters, and in what precision."""

import math

from gpu_unsup._core.device import Device
from gpu_unsup.kernels.maximising import Extremes, Mixture, find_extremes
from gpu_unsup.kernels.mixture import Structure

# Up to these, float32's error in a narrow direction's variance is well under its sampling error,
# whitened coordinates keep three digits, and squares stay finite.
_MOST_VARIANCE_INFLATION = 1e5
_MOST_WHITENED_OFFSET = 4e3
_LARGEST_FLOAT32_TERM = 1e12


def structure_of(covariance_type: str) -> Structure:
    return "full" if covariance_type == "full" else "tied" if covariance_type == "tied" else "diag"


def float32_limit(extremes: Extremes) -> float:
    """The largest magnitude of rows that float32 serves, or 0, from a mixture's host `extremes`."""
    sound = (
        not extremes.collapsed.any()
        and extremes.inflation.max() < _MOST_VARIANCE_INFLATION
        and extremes.offset.max() < _MOST_WHITENED_OFFSET
    )
    return _LARGEST_FLOAT32_TERM / (1 + math.sqrt(extremes.precision.max())) if sound else 0.0


def read_float32_limit(mixture: Mixture, device: Device) -> float:
    return float32_limit(Extremes(*device.read(find_extremes(mixture, None, device))))
