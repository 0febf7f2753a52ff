"""DBSCAN's peak memory, which must not depend on how many neighbours a row has."""

import tracemalloc

import pytest

from bench.case import Settings
from bench.cases.dbscan import islands


@pytest.mark.parametrize("n_neighbors", [10, 10_000])
def test_dbscan_memory(
    n_neighbors: int, settings: Settings, request: pytest.FixtureRequest, capsys
) -> None:
    if request.config.getoption("gpu"):
        pytest.skip("measures the CPU path")
    from gpu_unsup import DBSCAN

    job = islands(10_000_000, 2, n_neighbors, settings)
    model = DBSCAN(job.eps, min_samples=job.min_samples, device="cpu")
    model.fit(job.X[:: job.n_islands])  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(job.X)
    megabytes = (tracemalloc.get_traced_memory()[1] + job.X.nbytes) / 1e6
    tracemalloc.stop()
    with capsys.disabled():
        print(
            f"\nDBSCAN on {len(job.X):,} x 2 with {n_neighbors:,} neighbours: {megabytes:.0f} MB."
        )
    assert megabytes < 1300  # With the input. Python and the libraries take 200 MB more.
