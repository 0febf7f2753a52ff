"""The three places where one suite runs: the CPU, the CUDA emulator and a real card."""

import os
import shutil
import sys
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

import pytest

from gpu_unsup._core import cuda
from gpu_unsup._core.device import CPU, Device
from gpu_unsup._core.errors import NoGpuError


class Backend(NamedTuple):
    name: str  # "cpu", "emulated" or "cuda"
    device: Device
    option: str  # What an estimator's `device=` takes to run there.


def require(present, what):
    """Skip for want of a tool, or fail where the CUDA checks must not be passed over."""
    if present:
        return
    if os.environ.get("GPU_UNSUP_REQUIRE_CUDA_CHECKS") == "1":
        pytest.fail(f"GPU_UNSUP_REQUIRE_CUDA_CHECKS=1, but {what} is missing.", pytrace=False)
    pytest.skip(f"needs {what}")


@cache
def _missing_for_emulator():
    if sys.platform != "linux":
        return "Linux (for the CUDA emulator)"
    if not shutil.which("g++"):
        return "g++ (for the CUDA emulator)"
    if not find_spec("array_api_strict"):
        return "array-api-strict (for the CUDA emulator)"
    return None


def require_emulator():
    missing = _missing_for_emulator()
    require(missing is None, missing)


def cpu_backend():
    return Backend("cpu", CPU, "cpu")


def cuda_backend():
    """The real card. One that is present but unusable is a failure, not a skip."""
    try:
        return Backend("cuda", cuda.open_gpu(), "cuda")
    except NoGpuError:
        pytest.skip("needs a CUDA GPU")


def emulated_backend(monkeypatch):
    """The emulator, in its default state, standing in for this machine's only GPU."""
    require_emulator()
    from tests.emulator import EMULATED

    EMULATED.reset()
    EMULATED.install(monkeypatch)
    return Backend("emulated", EMULATED, "cuda")
