"""Host rows that do not fit on the GPU."""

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
    config_context,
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
        fit_with_free(gpu_backend.device, monkeypatch, free) for free in (0, 45_000, 90_000)
    )
    for other in some, most:
        assert_array_equal(none.cluster_centers_, other.cluster_centers_)
        assert none.inertia_ == other.inertia_


def test_what_fits_is_copied_once_and_the_gpu_holds_no_more(emulated, monkeypatch):
    monkeypatch.setattr(selfcheck, "verify", lambda gpu, family, layout: None)
    meter, copies = emulated.device.meter, []
    for free in 0, 50_000, 90_000:
        meter.restart()
        assert fit_with_free(emulated.device, monkeypatch, free, max_iter=2).n_iter_ == 2
        copies.append(meter.bytes_put / X.nbytes)
        assert meter.peak_bytes <= max(free, X.nbytes * 3 / 4)
    # The passes check the values, iterate twice, sum the inertia and label the rows.
    assert copies[0] >= 5 > copies[1] > 2 > copies[2]


def test_a_stored_array_that_fits_is_joined_on_the_gpu(gpu_backend, stored):
    found = KMeans(4, random_state=0, max_iter=2, device="cuda").fit(stored("swapped map", X))
    expected = KMeans(4, random_state=0, max_iter=2, device="cpu").fit(X)
    assert_array_equal(found.labels_, expected.labels_)


def test_an_error_in_reading_reaches_the_caller(gpu_backend, stored, monkeypatch):
    source = stored("hdf5", X)
    honest = type(source).__getitem__

    def failing(self, key):
        if key.start > 100:
            raise OSError("The disk is gone.")
        return honest(self, key)

    monkeypatch.setattr(type(source), "__getitem__", failing)
    with pytest.raises(OSError, match="disk is gone"):
        fit_with_free(gpu_backend.device, monkeypatch, 0, source)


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


@pytest.mark.usefixtures("eager_auto")
@pytest.mark.parametrize("model", [KMeans(4, init=X[:4]), DBSCAN(30.0)], ids=["KMeans", "DBSCAN"])
def test_memory_that_runs_out_midway(emulated, monkeypatch, model):
    def run_out(*arguments):
        raise emulated.device._out_of_memory("Out of memory allocating 1 byte.")

    monkeypatch.setattr(selfcheck, "verify", lambda gpu, family, layout: None)
    monkeypatch.setattr(emulated.device, "_run", run_out)
    expected = model.set_params(device="cpu").fit_predict(X)
    with warnings.catch_warnings(record=True, action="always") as seen:
        for _ in range(2):
            assert_array_equal(model.set_params(device="auto").fit_predict(X), expected)
    assert [str(warning.message) for warning in seen] == [
        f"Running on the CPU. {type(model).__name__} ran out of GPU memory."
    ]
    with pytest.raises(DeviceMemoryError):
        model.set_params(device="cuda").fit(X)
