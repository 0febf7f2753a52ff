"""Finding a device's bodies."""

from functools import cache
from importlib import import_module
from types import ModuleType

from gpu_unsup._core.device import Device


@cache
def bodies_for(device: Device, module: str) -> ModuleType:
    """The named module of `kernels.cpu` or `kernels.cuda`. Only bodies in use are loaded."""
    return import_module(f"gpu_unsup.kernels.{device.kind}.{module}")
