"""The one door to CuPy."""

from typing import Any

from gpu_unsup._core.device import Device
from gpu_unsup._core.errors import NoGpuError


class CudaDevice(Device):
    kind = "cuda"

    def free_bytes(self) -> int:
        raise NotImplementedError


def open_gpu(index: int | None = None) -> CudaDevice:
    """The GPU numbered `index`, or the current one; the same object on every call.

    Raises `NoGpuError` if there is none to try, and `DeviceError` if one is present but unusable.
    """
    raise NoGpuError("No CUDA GPU was found.")


def gpu_holding(array: Any) -> CudaDevice | None:
    """The GPU in whose memory another library's dense `array` lies, or None."""
    return None
