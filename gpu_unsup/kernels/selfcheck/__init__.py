"""A small comparison of a GPU with the CPU, run before the GPU is first trusted.

Each module here is a family of kernels, and has:

- `WIDTHS`: for each layout that it takes ("float32", "csr float64", ...), the widths to try.
- `BUILDS_ON`: the other families that its estimators launch.
- Optionally `SPARSE_FAMILY`: the family that takes sparse rows if they are not made dense for it.
- `results(rows, X)`: named arrays on the device of `rows`, whose dense host values are `X`.
- Optionally `expected(X)`: the same arrays in plain NumPy, where the CPU's kernels would be slow to
  compile.
"""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import NamedTuple

import numpy as np
from platformdirs import user_cache_path
from scipy.sparse import csr_array

from gpu_unsup._core.cuda import CudaDevice
from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup._core.errors import DeviceError
from gpu_unsup._core.intake import take_in
from gpu_unsup._core.matrix import map_arrays
from gpu_unsup.kernels.rows import Rows

_N_ROWS = 333
_TOLERANCE = 1e-4

Results = Iterator[tuple[str, Array]]


class Finding(NamedTuple):
    name: str
    passed: bool
    detail: str


def compare_with_cpu(device: Device) -> list[Finding]:
    """Run every primitive on both devices, for each layout of rows that it takes."""
    return [
        _compare(device, family, layout, width)
        for _, family, _ in iter_modules(__path__)
        for layout, widths in _family(family).WIDTHS.items()
        for width in widths
    ]


def verify(gpu: CudaDevice, family: str, layout: str) -> None:
    """Raise `DeviceError` unless a family's kernels for this layout agree with the CPU's."""
    module = _family(family)
    if layout.startswith("csr") and hasattr(module, "SPARSE_FAMILY"):
        verify(gpu, module.SPARSE_FAMILY, layout)
        layout = layout.removeprefix("csr ")
    for other in module.BUILDS_ON:
        verify(gpu, other, layout)
    if failure := _first_failure(gpu, family, layout):
        raise DeviceError(
            f"{gpu.description} failed its check against the CPU ({failure.name}: "
            f"{failure.detail}). Use device='cpu', and report the output of `gpu-unsup doctor`."
        )


def _family(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")


@cache
def _first_failure(gpu: CudaDevice, family: str, layout: str) -> Finding | None:
    digest = hashlib.sha256(f"{gpu.fingerprint} {family} {layout}".encode())
    for source in sorted((Path(__file__).parents[1] / "cuda").glob("*.*")):
        digest.update(source.read_bytes())
    record = user_cache_path("gpu_unsup") / f"passed-{digest.hexdigest()[:32]}"
    with suppress(OSError):
        if record.exists():
            return None
    widths = _family(family).WIDTHS.get(layout, ())
    findings = (_compare(gpu, family, layout, width) for width in widths)
    failure = next((finding for finding in findings if not finding.passed), None)
    if failure is None:
        with suppress(OSError):  # With nowhere to write, each process checks for itself.
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()
    return failure


def _compare(device: Device, family: str, layout: str, width: int) -> Finding:
    name, module = f"{family} on {layout}, {width} columns", _family(family)
    rows, X = _sample(CPU, layout, width)
    on_cpu = module.expected(X) if hasattr(module, "expected") else module.results(rows, X)
    expected = {what: np.array(result) for what, result in on_cpu}
    try:
        with device.active():
            for what, result in module.results(*_sample(device, layout, width)):
                slack = _TOLERANCE * np.abs(expected[what]).max()
                if not np.allclose(device.read(result), expected[what], rtol=0, atol=slack):
                    return Finding(name, False, f"{what} differ from the CPU's")
    except MemoryError:
        raise  # A full card is not a faulty one.
    except Exception as error:  # CuPy's compile and launch errors share no narrower base.
        return Finding(name, False, f"{type(error).__name__}: {error}")
    return Finding(name, True, f"{len(expected)} results agree")


def _sample(device: Device, layout: str, width: int) -> tuple[Rows, np.ndarray]:
    """Weighted rows on the device, and their dense values on the host."""
    rng = np.random.default_rng(width)
    X = rng.uniform(1, 2, (_N_ROWS, width)).astype(np.float32)
    typed = X.astype(layout.removeprefix("csr "))
    table = take_in(csr_array(typed * (X > 1.5)) if layout.startswith("csr") else typed)
    values = map_arrays(device.put, table.values)
    return Rows(values, device, 2.5, device.put(rng.uniform(0.5, 1.5, _N_ROWS))), X
