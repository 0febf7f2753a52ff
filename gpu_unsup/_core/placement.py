"""Choosing the device for a job."""

import os
import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from gpu_unsup._core import cuda
from gpu_unsup._core.device import CPU, Device
from gpu_unsup._core.errors import DeviceError, DeviceMemoryError, NoGpuError, ParameterError, warn

Given = ParamSpec("Given")
Result = TypeVar("Result")

# Under "auto", host data goes to a GPU only if the job outweighs starting it and the copy.
_LEAST_OPERATIONS = 2e10
_LEAST_OPERATIONS_PER_BYTE = 50
_MEMORY_PER_INPUT_BYTE = 2

_already_warned: set[str] = set()
_gpu_ran_out = ContextVar("gpu_ran_out", default=False)


def parse_device(option: str | None) -> tuple[str, int | None]:
    """The kind ("auto", "cpu" or "cuda") and GPU number that a `device` parameter asks for."""
    name = "device"
    if option is None:
        name, option = "GPU_UNSUP_DEVICE", os.environ.get("GPU_UNSUP_DEVICE") or "auto"
    if not isinstance(option, str) or not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", option):
        raise ParameterError(f"{name} must be 'auto', 'cpu', 'cuda' or 'cuda:N', not {option!r}.")
    kind, _, number = option.partition(":")
    if kind == "auto" and _gpu_ran_out.get():
        kind = "cpu"
    return kind, int(number) if number else None


def choose_device(
    option: str | None,
    home: Device,
    *,
    operations: float,
    n_bytes: int,
    verify: Callable[[cuda.CudaDevice], None],
    must_fit: bool = True,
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
        needed = _MEMORY_PER_INPUT_BYTE * n_bytes
        if kind == "auto" and must_fit and not stays and gpu.free_bytes() < needed:
            raise DeviceError(
                f"The data is too large for the free memory of {gpu.name}: this needs about "
                f"{needed / 2**20:,.0f} MiB there."
            )
        verify(gpu)
    except DeviceError as error:
        if kind == "cuda":
            raise
        if not isinstance(error, NoGpuError):
            _warn_once(str(error))
        return CPU
    return gpu


def with_cpu_in_reserve(job: Callable[[], Result], option: str | None, name: str) -> Result:
    """Do `job`, and under "auto" do it again on the CPU if the GPU's memory runs out."""
    try:
        return job()
    except DeviceMemoryError:
        if parse_device(option)[0] != "auto":
            raise
    # Outside the handler, whose traceback holds the GPU's arrays.
    _warn_once(f"{name} ran out of GPU memory.")
    token = _gpu_ran_out.set(True)
    try:
        return job()
    finally:
        _gpu_ran_out.reset(token)


def or_on_the_cpu(function: Callable[Given, Result]) -> Callable[Given, Result]:
    """Keep the CPU in reserve for a function that takes `device` by keyword."""

    @wraps(function)
    def guarded(*arguments: Given.args, **options: Given.kwargs) -> Result:
        option: Any = options.get("device")
        job = partial(function, *arguments, **options)
        return with_cpu_in_reserve(job, option, function.__name__)

    return guarded


def _warn_once(reason: str) -> None:
    if reason not in _already_warned:
        _already_warned.add(reason)
        warn(f"Running on the CPU. {reason}", RuntimeWarning)
