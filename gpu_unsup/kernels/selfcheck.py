"""A small comparison of a GPU with the CPU, run before the GPU is first trusted."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, get_args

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
from gpu_unsup.kernels.mixture import (
    Gaussians,
    Output,
    Structure,
    mixture_passes,
    precision_factors,
)
from gpu_unsup.kernels.nearest import nearest_centers
from gpu_unsup.kernels.rows import Rows, largest_magnitude
from gpu_unsup.kernels.seeding import seed_search

# Widths on either side of where kernels change; none fills its tiles.
_WIDTHS = {"float32": (3, 21, 75), "float64": (3, 21), "csr": (40,)}
_N_ROWS, _N_CENTERS, _N_COMPONENTS = 333, 70, 5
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
        for family, (_, layouts) in _FAMILIES.items()
        for layout in layouts
        for width in _WIDTHS[layout]
    ]


def verify(gpu: CudaDevice, family: str, layout: str) -> None:
    """Raise `DeviceError` unless a family's kernels for this layout agree with the CPU's."""
    if family == "mixture":
        verify(gpu, "kmeans", layout)  # It makes the starts.
    if failure := _first_failure(gpu, family, layout):
        raise DeviceError(
            f"{gpu.description} failed its check against the CPU ({failure.name}: "
            f"{failure.detail}). Use device='cpu', and report the output of `gpu-unsup doctor`."
        )


@cache
def _first_failure(gpu: CudaDevice, family: str, layout: str) -> Finding | None:
    digest = hashlib.sha256(f"{gpu.fingerprint} {family} {layout}".encode())
    for source in sorted((Path(__file__).parent / "cuda").glob("*.*")):
        digest.update(source.read_bytes())
    record = user_cache_path("gpu_unsup") / f"passed-{digest.hexdigest()[:32]}"
    with suppress(OSError):
        if record.exists():
            return None
    findings = (_compare(gpu, family, layout, width) for width in _WIDTHS[layout])
    failure = next((finding for finding in findings if not finding.passed), None)
    if failure is None:
        with suppress(OSError):  # With nowhere to write, each process checks for itself.
            record.parent.mkdir(parents=True, exist_ok=True)
            record.touch()
    return failure


def _compare(device: Device, family: str, layout: str, width: int) -> Finding:
    name, results = f"{family} on {layout}, {width} columns", _FAMILIES[family][0]
    expected = {what: np.array(result) for what, result in results(*_sample(CPU, layout, width))}
    try:
        with device.active():
            for what, result in results(*_sample(device, layout, width)):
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
    table = take_in(csr_array(X * (X > 1.5)) if layout == "csr" else X.astype(layout))
    values = map_arrays(device.put, table.values)
    return Rows(values, device, 2.5, device.put(rng.uniform(0.5, 1.5, _N_ROWS))), X


def _kmeans_results(rows: Rows, X: np.ndarray) -> Results:
    device, rng = rows.device, np.random.default_rng(0)
    centers = X[:_N_CENTERS].astype(np.float64)
    centers[1] = np.nextafter(X[0], 3)  # A close call for every row that is nearest to these.
    magnitude = largest_magnitude(stored_values(rows.values), device)
    yield "magnitudes", device.put(np.array([magnitude]))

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


def _mixture_results(rows: Rows, X: np.ndarray) -> Results:
    device, k, d = rows.device, _N_COMPONENTS, X.shape[1]
    spreads = 1 + np.arange(k)[:, None, None] / (k * d)
    factors = precision_factors(device.put(spreads * (np.eye(d) + 0.5)), device)
    yield "precision factors", factors
    means, zeros = device.put(X[:k].astype(np.float64)), device.put(np.zeros(k))
    labels = device.put(np.arange(len(X), dtype=np.int32) % k)
    shares = device.put(np.random.default_rng(0).random((len(X), k)))
    by_structure = {"full": factors, "tied": factors[:1, ...], "diag": means}
    for structure in get_args(Structure):
        gaussians = Gaussians(means, by_structure[structure], zeros)
        for precise in False, True:
            passes = mixture_passes(rows, k, structure, precise=precise)
            moments, log_likelihood = passes.expect(gaussians, means, zeros)
            results = {"log-likelihoods": log_likelihood, **moments._asdict()}
            results["given moments"] = passes.weigh(0, shares, means).second
            results["labelled moments"] = passes.weigh_labels(labels, means).second
            results |= {output: passes.evaluate(gaussians, output) for output in get_args(Output)}
            for what, result in results.items():
                yield f"{what} ({structure}{', in float64' * precise})", result


_FAMILIES = {
    "kmeans": (_kmeans_results, ("float32", "float64", "csr")),
    "mixture": (_mixture_results, ("float32", "float64")),
}
