"""Host rows that do not fit on the GPU."""

import threading
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpu_unsup import (
    DBSCAN,
    PCA,
    DeviceMemoryError,
    KMeans,
    NearestNeighbors,
    choose_k,
    config_context,
    k_distances,
    kneighbors_graph,
    linkage,
    silhouette_score,
)
from gpu_unsup._core import placement
from gpu_unsup.kernels import selfcheck
from tests.backends import cuda_backend
from tests.samples import blobs

X = blobs(300, 20, 4, spread=6.0)[0]

pytestmark = pytest.mark.usefixtures("small_budget")


def fit_with_free(device, monkeypatch, n_bytes, rows=X, max_iter=3):
    monkeypatch.setattr(device, "free_bytes", lambda: n_bytes)
    return KMeans(4, init=X[:4], max_iter=max_iter, tol=0, device="cuda").fit(rows)


def test_free_memory_changes_no_bit(gpu_backend, monkeypatch):
    none, some, most = (
        fit_with_free(gpu_backend.device, monkeypatch, free) for free in (0, 70_000, 105_000)
    )
    for other in some, most:
        assert_array_equal(none.cluster_centers_, other.cluster_centers_)
        assert none.inertia_ == other.inertia_


def test_what_fits_is_copied_once_and_the_gpu_holds_no_more(emulated, monkeypatch):
    monkeypatch.setattr(selfcheck, "verify", lambda gpu, family, layout: None)
    meter, copies = emulated.device.meter, []
    for free in 0, 70_000, 105_000:
        meter.restart()
        assert fit_with_free(emulated.device, monkeypatch, free, max_iter=2).n_iter_ == 2
        copies.append(meter.bytes_put / X.nbytes)
        assert meter.peak_bytes <= max(free, X.nbytes * 3 / 4)
    # The passes check the values, iterate twice, sum the inertia and label the rows.
    assert copies[0] >= 5 > copies[1] > 2 > copies[2]


@pytest.mark.parametrize("name", ["array", "map", "swapped map"])
def test_free_memory_changes_no_start(gpu_backend, stored, monkeypatch, name):
    source, labels = X if name == "array" else stored(name, X), []
    for free in 0, 10**9:
        monkeypatch.setattr(gpu_backend.device, "free_bytes", lambda free=free: free)
        labels.append(KMeans(7, random_state=0, max_iter=1, device="cuda").fit_predict(source))
    assert_array_equal(*labels)


def test_an_error_in_reading_reaches_the_caller(gpu_backend, stored, monkeypatch):
    source = stored("hdf5", X)
    honest = type(source).__getitem__

    def failing(self, key):
        if key.start > 100:
            raise OSError("The disk is gone.")
        return honest(self, key)

    monkeypatch.setattr(type(source), "__getitem__", failing)
    with pytest.raises(OSError, match="disk is gone") as _kept_traceback:
        fit_with_free(gpu_backend.device, monkeypatch, 0, source)
    assert not [thread for thread in threading.enumerate() if "loader" in thread.name]


@pytest.mark.cuda
def test_many_large_parts_under_a_real_limit():
    cuda_backend()
    cupy = pytest.importorskip("cupy")
    rows, pool = blobs(400_000, 64, 8, dtype=np.float32)[0], cupy.get_default_memory_pool()
    models = [KMeans(8, init=rows[:8], max_iter=3, device="cuda") for _ in range(2)]
    with config_context(working_memory=64):
        resident = models[0].fit(rows)
        pool.free_all_blocks()
        pool.set_limit(pool.total_bytes() + 80 * 2**20)
        try:
            streamed = models[1].fit(rows)
        finally:
            pool.set_limit(0)
    assert_allclose(streamed.cluster_centers_, resident.cluster_centers_, atol=1e-4)
    assert streamed.inertia_ == pytest.approx(resident.inertia_, rel=1e-5)


@pytest.fixture
def eager_auto(monkeypatch):
    monkeypatch.setattr(placement, "_LEAST_OPERATIONS", 0)
    monkeypatch.setattr(placement, "_LEAST_OPERATIONS_PER_BYTE", 0)
    monkeypatch.setattr(placement, "_already_warned", set())


@pytest.mark.usefixtures("eager_auto")
def test_auto_streams_without_a_warning(emulated):
    emulated.device.capacity = X.nbytes // 2
    with warnings.catch_warnings(action="error"):
        assert PCA(2, device="auto").fit(X).device_ == emulated.device.name


@pytest.mark.usefixtures("eager_auto")
def test_work_on_all_rows_says_how_much_it_needs(emulated, monkeypatch):
    monkeypatch.setattr(selfcheck, "verify", lambda gpu, family, layout: None)
    rows, emulated.device.capacity = np.tile(X, (22, 1)), X.nbytes
    with pytest.raises(DeviceMemoryError, match=r"all its rows on the GPU: 1\.0 MiB"):
        DBSCAN(device="cuda").fit(rows)
    with pytest.warns(RuntimeWarning, match="on the CPU.*needs about 2 MiB"):
        assert NearestNeighbors(device="auto").fit(rows).device_ == "cpu"


JOBS = {
    "KMeans": lambda device: KMeans(4, init=X[:4], device=device).fit_predict(X),
    "DBSCAN": lambda device: DBSCAN(30.0, device=device).fit_predict(X),
    "silhouette_score": lambda device: silhouette_score(X, X[:, 0] > X[0, 0], device=device),
    "k_distances": lambda device: k_distances(X, device=device),
    "kneighbors_graph": lambda device: kneighbors_graph(X, 2, device=device).indices,
    "linkage": lambda device: linkage(X, device=device),
    "choose_k": lambda device: (
        (
            choose_k(KMeans(random_state=0, device=device), X, [2, 3], "silhouette", verbose=False)
        ).scores
    ),
}


@pytest.mark.usefixtures("eager_auto")
@pytest.mark.parametrize("name", JOBS)
def test_memory_that_runs_out_midway(emulated, monkeypatch, name):
    def run_out(*arguments):
        raise emulated.device._out_of_memory("Out of memory allocating 1 byte.")

    monkeypatch.setattr(selfcheck, "verify", lambda gpu, family, layout: None)
    monkeypatch.setattr(emulated.device, "_run", run_out)
    with warnings.catch_warnings(record=True, action="always") as seen:
        for _ in range(2):
            assert_array_equal(JOBS[name]("auto"), JOBS[name]("cpu"))
    assert [(str(warning.message), warning.filename) for warning in seen] == [
        (f"Running on the CPU. {name} ran out of GPU memory.", __file__)
    ]
    with pytest.raises(DeviceMemoryError):
        JOBS[name]("cuda")
