"""Choosing the device for a job."""

import os
import re
import warnings
from collections.abc import Callable

from gpu_unsup._core import cuda
from gpu_unsup._core.device import CPU, Device
from gpu_unsup._core.errors import DeviceError, NoGpuError, ParameterError

# Under "auto", host data goes to a GPU only if the job outweighs starting it and the copy.
_LEAST_OPERATIONS = 2e10
_LEAST_OPERATIONS_PER_BYTE = 50
_MEMORY_PER_INPUT_BYTE = 2

_already_warned: set[str] = set()


def parse_device(option: str | None) -> tuple[str, int | None]:
    """The kind ("auto", "cpu" or "cuda") and GPU number that a `device` parameter asks for."""
    name = "device"
    if option is None:
        name, option = "GPU_UNSUP_DEVICE", os.environ.get("GPU_UNSUP_DEVICE") or "auto"
    if not isinstance(option, str) or not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", option):
        raise ParameterError(f"{name} must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {option!r}.")
    kind, _, number = option.partition(":")
    return kind, int(number) if number else None


def choose_device(
    option: str | None,
    home: Device,
    *,
    operations: float,
    n_bytes: int,
    verify: Callable[[cuda.CudaDevice], None],
) -> Device:
    """Where to do about `operations` multiply-adds on `n_bytes` of data that lie on `home`.

    `verify` raises `DeviceError` for a GPU that gives wrong answers.
    """
    kind, number = parse_device(option)
    repays_copy = operations >= max(_LEAST_OPERATIONS, _LEAST_OPERATIONS_PER_BYTE * n_bytes)
    if kind == "cpu" or (kind == "auto" and home is CPU and not repays_copy):
        return CPU
    try:
        stays = isinstance(home, cuda.CudaDevice) and number is None
        gpu = home if isinstance(home, cuda.CudaDevice) and stays else cuda.open_gpu(number)
        if kind == "auto" and not stays and gpu.free_bytes() < _MEMORY_PER_INPUT_BYTE * n_bytes:
            raise DeviceError(f"The data is too large for the free memory of {gpu.name}.")
        verify(gpu)
    except DeviceError as error:
        if kind == "cuda":
            raise
        if not isinstance(error, NoGpuError) and str(error) not in _already_warned:
            _already_warned.add(str(error))
            warnings.warn(f"Running on the CPU. {error}", RuntimeWarning, stacklevel=2)
        return CPU
    return gpu
