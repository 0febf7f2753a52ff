"""Finding a device's bodies."""

from functools import cache
from importlib import import_module
from types import ModuleType

from gpu_unsup._core.device import Device


@cache
def bodies_for(device: Device) -> ModuleType:
    """`kernels.cpu` or `kernels.cuda`, which export the same names. Only the one in use loads."""
    return import_module(f"gpu_unsup.kernels.{device.kind}")
