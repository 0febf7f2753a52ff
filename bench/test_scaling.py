"""Ten times the rows must cost no more time or memory than a method's complexity says."""

import timeit
import tracemalloc
from collections.abc import Iterator
from typing import Any

import pytest
from sklearn import config_context

from bench.case import Settings
from bench.grid.cell import Cell
from bench.grid.data import Data
from bench.grid.libraries import contestants

_WORKING_MEGABYTES = 64
# What ten times the rows may multiply the time by. Twice the power's share allows for logarithms,
# and for rows that no longer fit in the processor's cache.
_LINEAR, _QUADRATIC = 20, 200
_MEMORY_GROWTH = 12
_FIXED = {"tol": 0, "max_iter": 5}


def _line(growth: int, call: str, n_rows: int, n_columns: int, form: str, **options: Any) -> Any:
    cell = Cell(call, Data(n_rows, n_columns, form), options)
    return pytest.param(cell, growth, id=str(cell))


# fmt: off
_LINES = [
    _line(_LINEAR, "KMeans.fit", 300_000, 16, "float32", n_clusters=40, **_FIXED),
    _line(_LINEAR, "KMeans.fit", 20_000, 20_000, "float32 CSR", n_clusters=20, **_FIXED),
    _line(_LINEAR, "KMeans.transform", 200_000, 16, "float32", n_clusters=20),
    _line(_LINEAR, "MiniBatchKMeans.fit", 300_000, 16, "float32", n_clusters=40),
    _line(_LINEAR, "GaussianMixture.fit", 200_000, 8, "float64", n_components=10, **_FIXED),
    _line(_LINEAR, "StandardScaler.fit_transform", 300_000, 20, "float32 pandas"),
    _line(_LINEAR, "PCA.fit_transform", 100_000, 60, "float32", n_components=10),
    _line(_LINEAR, "PCA.fit", 10_000, 10_000, "float32 CSR", n_components=10),
    _line(_LINEAR, "kneighbors_graph", 150_000, 3, "float64", n_neighbors=10),
    _line(_LINEAR, "kneighbors_graph", 4_000, 3, "float64", n_neighbors=1_100),
    _line(_LINEAR, "DBSCAN.fit", 400_000, 2, "float64", eps=0.02),
    _line(_LINEAR, "HDBSCAN.fit", 80_000, 3, "float64", min_cluster_size=20),
    _line(_LINEAR, "linkage", 50_000, 2, "float64", method="ward"),
    _line(_LINEAR, "linkage", 100_000, 2, "float64", method="single"),
    _line(_LINEAR, "KMedoids.fit", 30_000, 8, "float64", n_clusters=10, method="clara", sample_size=2_000),
    _line(_LINEAR, "TSNE.fit_transform", 5_000, 20, "float32"),
    _line(_LINEAR, "UMAP.fit_transform", 15_000, 20, "float32"),
    _line(_LINEAR, "davies_bouldin_score", 400_000, 10, "float32", labels=50),
    _line(_LINEAR, "adjusted_mutual_info_score", 500_000, 1, "float32", labels=100),
    _line(_LINEAR, "describe_clusters", 200_000, 8, "float64 pandas", labels=10),
    _line(_QUADRATIC, "KernelPCA.fit_transform", 2_000, 10, "float32", kernel="rbf", n_components=3),
    _line(_QUADRATIC, "kneighbors_graph", 4_000, 50, "float32 noise", n_neighbors=10),
    _line(_QUADRATIC, "DBSCAN.fit", 2_000, 20_000, "float32 CSR", eps=0.7, metric="cosine"),
    _line(_QUADRATIC, "HDBSCAN.fit", 3_000, 50, "float32 noise"),
    _line(_QUADRATIC, "linkage", 3_000, 10, "float32", method="average"),
    _line(_QUADRATIC, "KMedoids.fit", 3_000, 10, "float32", n_clusters=10),
    _line(_QUADRATIC, "silhouette_score", 5_000, 20, "float32", labels=10),
    _line(_QUADRATIC, "trustworthiness", 2_000, 20, "float32"),
]
# fmt: on


@pytest.fixture(autouse=True)
def _small_budget(request: pytest.FixtureRequest) -> Iterator[None]:
    """Blocks grow until they fill it, which under the default would hide all other growth."""
    if request.config.getoption("gpu"):
        pytest.skip("measures the CPU path")
    with config_context(working_memory=_WORKING_MEGABYTES):
        yield


def _cost(cell: Cell, settings: Settings) -> tuple[float, float]:
    """Seconds, and megabytes beyond the input."""
    call = contestants(cell)[-1].prepare(cell.job(settings._replace(device="cpu")))
    if (seconds := timeit.timeit(call, number=1)) < 1:
        seconds = min(timeit.repeat(call, number=1, repeat=2))
    tracemalloc.start()  # Kernels allocate nothing, so it sees all.
    traced_seconds = timeit.timeit(call, number=1)
    held = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return min(seconds, traced_seconds), held


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("cell", "growth"), _LINES)
def test_ten_times_the_rows(cell: Cell, growth: int, settings: Settings, capsys: Any) -> None:
    larger = cell._replace(data=cell.data._replace(n_rows=10 * cell.data.n_rows))
    (large_seconds, large_held), (seconds, held) = _cost(larger, settings), _cost(cell, settings)
    with capsys.disabled():
        print(
            f"\n{cell}: {seconds:.3g} s times {large_seconds / seconds:.1f} (at most {growth}), "
            f"{held:.0f} MB times {large_held / held:.1f}"
        )
    assert large_seconds <= growth * seconds
    assert large_held <= _MEMORY_GROWTH * held + _WORKING_MEGABYTES
