"""Peak memory of large fits. Kernels allocate nothing, so Python's tracing sees all of it."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest

import gpu_unsup
from bench import datasets
from bench.case import Missing, Settings
from bench.cases.dbscan import islands
from bench.cases.hierarchy import Job, total_height

_LIBRARIES = 200  # Megabytes that Python and the libraries take.


@pytest.fixture
def megabytes(request: pytest.FixtureRequest, capsys: Any) -> Callable[..., tuple[float, Any]]:
    """Gives what `fit(X)` holds beyond its input, and its result."""
    if request.config.getoption("gpu"):
        pytest.skip("measures the CPU path")

    def measure(fit: Callable[[np.ndarray], Any], X: np.ndarray) -> tuple[float, Any]:
        fit(X[:: max(1, len(X) // 20_000)])  # Compiling takes memory too.
        tracemalloc.start()
        start = time.perf_counter()
        result = fit(X)
        seconds, held = time.perf_counter() - start, tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        with capsys.disabled():
            print(f"\n{request.node.name} on {X.shape}: {held:.0f} MB more, {seconds:.1f} s.")
        return held, result

    return measure


@pytest.mark.filterwarnings("ignore")  # Two iterations do not converge.
def test_gmm_memory(megabytes: Any, settings: Settings) -> None:
    model = gpu_unsup.GaussianMixture(64, max_iter=2, random_state=0, device="cpu")
    assert megabytes(model.fit, datasets.blobs(5_000_000, 16, 64, np.float64)(settings))[0] < 200


def test_kernel_pca_memory(megabytes: Any, settings: Settings) -> None:
    X = datasets.pixels(settings)[:100_000]
    model = gpu_unsup.KernelPCA(2, kernel="rbf", device="cpu")
    assert megabytes(model.fit, X)[0] + X.nbytes / 1e6 + _LIBRARIES < 1000


@pytest.mark.parametrize("n_neighbors", [10, 10_000])
def test_dbscan_memory(megabytes: Any, settings: Settings, n_neighbors: int) -> None:
    job = islands(10_000_000, 2, n_neighbors, settings)
    model = gpu_unsup.DBSCAN(job.eps, min_samples=job.min_samples, device="cpu")
    assert megabytes(model.fit, job.X)[0] + job.X.nbytes / 1e6 + _LIBRARIES < 1500


@pytest.mark.parametrize("method", ["ward", "average"])
def test_linkage_memory(megabytes: Any, settings: Settings, method: str) -> None:
    try:
        X = (datasets.noise(1_000_000, 2) if method == "ward" else datasets.fashion50)(settings)
    except Missing as error:
        pytest.skip(str(error))
    held, tree = megabytes(partial(gpu_unsup.linkage, method=method, device="cpu"), X)
    total_height(Job(X, method), tree)
    assert held + X.nbytes / 1e6 + _LIBRARIES < 2000


@pytest.mark.parametrize("name", ["TSNE", "UMAP"])
def test_embedding_memory(megabytes: Any, settings: Settings, name: str) -> None:
    X = datasets.curved(1_000_000, 50)(settings)
    held, embedding = megabytes(
        getattr(gpu_unsup, name)(random_state=0, device="cpu").fit_transform, X
    )
    assert np.isfinite(embedding).all()
    assert held + X.nbytes / 1e6 + _LIBRARIES < 4000
