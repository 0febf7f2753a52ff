"""Finding the NVIDIA driver and importing CuPy, with errors that say what is missing."""

import ctypes
import os
import sys
from types import ModuleType
from typing import NamedTuple

from gpu_unsup._core.errors import DeviceError, NoGpuError

USE_THE_CPU = 'or pass device="cpu".'

# CUresult values, from cuda.h.
_STUB_LIBRARY = 34
_NO_DEVICE = 100


class Driver(NamedTuple):
    version: int  # The newest CUDA that it runs, as 1000 * major + 10 * minor.
    n_gpus: int

    @property
    def cuda(self) -> str:
        return f"{self.version // 1000}.{self.version % 1000 // 10}"

    @property
    def install_command(self) -> str:
        return f'pip install "gpu-unsup[cuda{13 if self.version >= 13000 else 12}]"'


def find_driver() -> Driver:
    """Ask the driver itself, so that a machine without a GPU never pays for importing CuPy."""
    name = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
    try:
        library = ctypes.CDLL(name)
    except OSError:
        raise NoGpuError(
            f"No CUDA GPU was found: the NVIDIA driver ({name}) is not installed. "
            f"Install it on a machine with an NVIDIA GPU, {USE_THE_CPU}"
        ) from None

    version, n_gpus = ctypes.c_int(), ctypes.c_int()
    status = (
        library.cuInit(0)
        or library.cuDriverGetVersion(ctypes.pointer(version))
        or library.cuDeviceGetCount(ctypes.pointer(n_gpus))
    )
    if status not in (0, _STUB_LIBRARY, _NO_DEVICE):
        raise DeviceError(
            f"The NVIDIA driver is installed but did not start (CUDA error {status}). Check that "
            "nvidia-smi works, and that this process was not forked from one that had used the "
            f'GPU (start workers with "spawn"), {USE_THE_CPU}'
        )
    if n_gpus.value == 0:
        raise NoGpuError(
            "No CUDA GPU was found: the NVIDIA driver is installed but shows none. Check "
            f"nvidia-smi and CUDA_VISIBLE_DEVICES, {USE_THE_CPU}"
        )
    driver = Driver(version.value, n_gpus.value)
    if driver.version < 12000:
        raise DeviceError(
            f"The NVIDIA driver runs CUDA {driver.cuda} at most, and gpu_unsup needs CUDA 12. "
            f"Update the driver, {USE_THE_CPU}"
        )
    return driver


def import_cupy(driver: Driver) -> ModuleType:
    _do_without_an_unwritable_cache()
    try:
        import cupy
    except Exception as error:  # A broken install raises more than ImportError.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise DeviceError(
                "A CUDA GPU is present, but CuPy is not installed. "
                f"Run {driver.install_command}, {USE_THE_CPU}"
            ) from None
        raise broken_install(driver, "CuPy could not be imported", error) from error
    return cupy


def broken_install(driver: Driver, symptom: str, error: Exception) -> DeviceError:
    return DeviceError(
        f"A CUDA GPU is present, but {symptom} ({type(error).__name__}: {str(error).strip()}). "
        f"The driver runs CUDA {driver.cuda}: uninstall every cupy package and run "
        f"{driver.install_command}, {USE_THE_CPU}"
    )


def _do_without_an_unwritable_cache() -> None:
    folder = os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache"))
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError:
        # Importing CuPy creates the folder whether or not it will be used: name one that exists.
        os.environ["CUPY_CACHE_DIR"] = sys.prefix
    else:
        if os.access(folder, os.W_OK):
            return
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
