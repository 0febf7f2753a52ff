"""Peak memory of trees whose matrices of distances would take 4 TB and 20 GB."""

import time
import tracemalloc

import numpy as np
import pytest

from bench import datasets
from bench.case import Missing, Settings
from bench.cases.hierarchy import Job, total_height


@pytest.mark.parametrize(
    ("method", "dataset"), [("ward", datasets.noise(1_000_000, 2)), ("average", datasets.fashion50)]
)
def test_linkage_memory(
    method: str,
    dataset: datasets.Dataset,
    settings: Settings,
    request: pytest.FixtureRequest,
    capsys,
) -> None:
    if request.config.getoption("gpu"):
        pytest.skip("measures the CPU path")
    from gpu_unsup import linkage

    try:
        X = np.asarray(dataset(settings))
    except Missing as error:
        pytest.skip(str(error))
    linkage(X[:5000], method, device="cpu")  # Compiling takes memory too.
    tracemalloc.start()
    start = time.perf_counter()
    tree = linkage(X, method, device="cpu")
    seconds = time.perf_counter() - start
    megabytes = (tracemalloc.get_traced_memory()[1] + X.nbytes) / 1e6
    tracemalloc.stop()
    with capsys.disabled():
        print(f"\n{method} on {len(X):,} x {X.shape[1]}: {megabytes:.0f} MB, {seconds:.1f} s.")
    total_height(Job(X, method), tree)
    assert megabytes < 1800  # With the input. Python and the libraries take 200 MB more.
