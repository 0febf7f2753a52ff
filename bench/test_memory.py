"""Peak memory beyond the input. Kernels allocate nothing, so Python's tracing sees all of it."""

import tracemalloc
import warnings

import numpy as np
import pytest

from bench import datasets
from bench.case import Settings


def test_gmm_memory(settings: Settings, request: pytest.FixtureRequest, capsys) -> None:
    if request.config.getoption("gpu"):
        pytest.skip("measures the CPU path")
    from gpu_unsup import GaussianMixture

    X = datasets.blobs(5_000_000, 16, 64, np.float64)(settings)
    model = GaussianMixture(64, max_iter=2, random_state=0, device="cpu")
    with warnings.catch_warnings(action="ignore"):  # Two iterations do not converge.
        model.fit(X[:20_000])  # Compiling takes memory too.
        tracemalloc.start()
        model.fit(X)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    with capsys.disabled():
        print(f"\nGaussianMixture(64) on {len(X):,} x 16 held {megabytes:.0f} MB beyond its input.")
    assert megabytes < 200
