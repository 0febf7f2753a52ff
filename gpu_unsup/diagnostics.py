"""What this machine offers, and whether its GPUs give the CPU's answers."""

import platform
from collections.abc import Iterator
from importlib import metadata
from typing import NamedTuple

import gpu_unsup
from gpu_unsup._core import cuda
from gpu_unsup._core.cuda_setup import find_driver
from gpu_unsup._core.errors import DeviceError, NoGpuError
from gpu_unsup._core.placement import parse_device
from gpu_unsup.kernels import selfcheck
from gpu_unsup.kernels.selfcheck import Finding

__all__ = ["Finding", "Gpu", "check_gpus", "describe_cpu", "library_versions", "require_device"]

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "llvmlite", "array-api-compat", "pyarrow")
_CUDA_PREFIXES = ("cupy", "nvidia-cuda-nvrtc", "nvidia-cuda-runtime")


class Gpu(NamedTuple):
    name: str
    description: str
    findings: list[Finding]


def library_versions() -> dict[str, str]:
    """The versions of Python, this package and what it computes with."""
    # Reversed, so that of two copies the one that Python imports wins.
    installed = {d.name: d.version for d in reversed(list(metadata.distributions())) if d.name}
    for_cuda = sorted(name for name in installed if name.startswith(_CUDA_PREFIXES)) or ["cupy"]
    return {
        "python": platform.python_version(),
        "gpu-unsup": gpu_unsup.__version__,
        **{name: installed.get(name, "not installed") for name in (*_LIBRARIES, *for_cuda)},
    }


def describe_cpu() -> str:
    from llvmlite.binding import get_host_cpu_name

    from gpu_unsup._core.pool import thread_count
    from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES

    processor = f"{platform.machine()} ({get_host_cpu_name()})"
    return f"{processor}, {thread_count()} threads, panels of {PANEL_BYTES} bytes"


def check_gpus() -> Iterator[Gpu]:
    """Compare each GPU with the CPU on small inputs.

    With no GPU, yields one entry that says what is missing and has no findings.
    """
    try:
        n_gpus = find_driver().n_gpus
    except DeviceError:
        n_gpus = 1  # Opening the first reports the trouble.
    return map(_check_gpu, range(n_gpus))


def _check_gpu(index: int) -> Gpu:
    try:
        device = cuda.open_gpu(index)
    except NoGpuError as error:
        return Gpu("cuda", str(error), [])
    except DeviceError as error:
        return Gpu(f"cuda:{index}", "unusable", [Finding("start", False, str(error))])
    return Gpu(device.name, device.description, selfcheck.compare_with_cpu(device))


def require_device(option: str | None) -> None:
    """Raise now what a fit with `device=option` would: a bad name, or a GPU that is not there."""
    kind, number = parse_device(option)
    if kind == "cuda":
        cuda.open_gpu(number)
