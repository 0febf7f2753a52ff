"""A small comparison of a GPU with the CPU, run before the GPU is first trusted."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from platformdirs import user_cache_path
from scipy.sparse import csr_array

from gpu_unsup._core.cuda import CudaDevice
from gpu_unsup._core.device import CPU, Array, Device
from gpu_unsup._core.errors import DeviceError
from gpu_unsup._core.intake import take_in
from gpu_unsup._core.matrix import map_arrays, stored_values
from gpu_unsup.kernels.distances import distances_to_all, sq_distances_to_assigned
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.nearest import nearest_centers
from gpu_unsup.kernels.rows import Rows, largest_magnitude
from gpu_unsup.kernels.seeding import seed_search

# Widths on either side of where kernels change; none fills its tiles.
_WIDTHS = {"float32": (3, 21, 75), "float64": (3, 21), "csr": (40,)}
_N_ROWS, _N_CENTERS = 333, 70
_TOLERANCE = 1e-5


class Finding(NamedTuple):
    name: str
    passed: bool
    detail: str


def compare_with_cpu(device: Device, layouts: tuple[str, ...] = tuple(_WIDTHS)) -> list[Finding]:
    """Run every primitive on both devices, for dense float32, dense float64 and CSR rows."""
    return [_compare(device, layout, width) for layout in layouts for width in _WIDTHS[layout]]


def verify(gpu: CudaDevice, layout: str) -> None:
    """Raise `DeviceError` unless the kernels for this layout agree with the CPU's."""
    if failure := _first_failure(gpu, layout):
        raise DeviceError(
            f"{gpu.description} failed its check against the CPU ({failure.name}: "
            f"{failure.detail}). Use device='cpu', and report the output of `gpu-unsup doctor`."
        )


@cache
def _first_failure(gpu: CudaDevice, layout: str) -> Finding | None:
    digest = hashlib.sha256(f"{gpu.fingerprint} {layout}".encode())
    for source in sorted((Path(__file__).parent / "cuda").glob("*.*")):
        digest.update(source.read_bytes())
    record = user_cache_path("gpu_unsup") / f"passed-{digest.hexdigest()[:32]}"
    with suppress(OSError):
        if record.exists():
            return None
    failure = next((f for f in compare_with_cpu(gpu, (layout,)) if not f.passed), None)
    if failure is None:
        with suppress(OSError):  # With nowhere to write, each process checks for itself.
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()
    return failure


def _compare(device: Device, layout: str, width: int) -> Finding:
    name = f"{layout}, {width} columns"
    expected = {what: np.array(result) for what, result in _results(CPU, layout, width)}
    try:
        with device.active():
            for primitive, result in _results(device, layout, width):
                if not np.allclose(device.read(result), expected[primitive], _TOLERANCE, 0):
                    return Finding(name, False, f"{primitive} differ from the CPU's")
    except MemoryError:
        raise  # A full card is not a faulty one.
    except Exception as error:  # CuPy's compile and launch errors share no narrower base.
        return Finding(name, False, f"{type(error).__name__}: {error}")
    return Finding(name, True, f"{len(expected)} results agree")


def _results(device: Device, layout: str, width: int) -> Iterator[tuple[str, Array]]:
    rng = np.random.default_rng(width)
    X = rng.uniform(1, 2, (_N_ROWS, width)).astype(np.float32)
    centers = X[:_N_CENTERS].astype(np.float64)
    centers[1] = np.nextafter(X[0], 3)  # A close call for every row that is nearest to these.
    table = take_in(csr_array(X * (X > 1.5)) if layout == "csr" else X.astype(layout))
    values = map_arrays(device.put, table.values)
    rows = Rows(values, device, 2.5, device.put(rng.uniform(1, 2, _N_ROWS)))
    yield "magnitudes", device.put(np.array([largest_magnitude(stored_values(values), device)]))

    nearest, means = (
        nearest_centers(rows, _N_CENTERS, repeated=True),
        cluster_means(rows, _N_CENTERS),
    )
    for step, moved in enumerate((device.put(centers), device.put(centers + 2.0**-4))):
        labels = nearest.assign(moved)
        yield f"labels (pass {step})", labels
        yield f"own distances (pass {step})", sq_distances_to_assigned(rows, moved, labels)
        mean, weights, n_moved = means.update(labels)
        yield f"cluster sums (pass {step})", mean * weights[:, None]
        yield f"counts of moved rows (pass {step})", n_moved
    yield "distances", distances_to_all(rows, moved)

    search = seed_search(rows, 0, 3, 4)
    for step in range(2):
        candidates = search.sample(device.put(rng.uniform(size=4)))
        yield f"candidates (round {step})", candidates
        yield f"gains (round {step})", search.gains(candidates)
        search.accept(device.put(np.array([step], dtype=np.int64)))
