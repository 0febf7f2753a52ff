"""Choosing a device, and checking a GPU before it is trusted."""

import warnings

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gpu_unsup import DeviceError, DeviceMemoryError, GaussianMixture, KMeans, MiniBatchKMeans
from gpu_unsup._core import cuda, placement
from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.errors import NoGpuError
from gpu_unsup.kernels import selfcheck
from gpu_unsup.kernels.selfcheck import kmeans as kmeans_check
from tests.samples import blobs

X = blobs(100, 3)[0]


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    monkeypatch.delenv("GPU_UNSUP_DEVICE", raising=False)
    monkeypatch.setattr(placement, "_already_warned", set())


@pytest.fixture
def any_job_repays(monkeypatch):
    monkeypatch.setattr(placement, "_LEAST_OPERATIONS", 0)
    monkeypatch.setattr(placement, "_LEAST_OPERATIONS_PER_BYTE", 0)


@pytest.fixture
def first_use(monkeypatch, tmp_path):
    """No check has passed yet, in this process or on disk."""
    monkeypatch.setattr(selfcheck, "user_cache_path", lambda name: tmp_path / name)
    selfcheck._first_failure.cache_clear()
    yield tmp_path / "gpu_unsup"
    selfcheck._first_failure.cache_clear()


def failing_gpu(monkeypatch, error):
    def open_gpu(index=None):
        raise error

    monkeypatch.setattr(cuda, "open_gpu", open_gpu)


def device_of_fit(**options):
    return KMeans(3, max_iter=1, **options).fit(X).device_


def warnings_from_two_fits():
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        assert device_of_fit() == device_of_fit() == "cpu"
    return [str(warning.message) for warning in seen]


def test_small_host_jobs_never_look_for_a_gpu(monkeypatch):
    failing_gpu(monkeypatch, AssertionError("looked for a GPU"))
    assert device_of_fit() == "cpu"


@pytest.mark.usefixtures("any_job_repays")
def test_large_host_jobs_go_to_the_gpu_and_come_back_as_numpy(emulated):
    model = KMeans(3, max_iter=1).fit(X)
    assert model.device_ == emulated.device.name
    assert type(model.labels_) is np.ndarray
    assert device_of_fit(device="cpu") == "cpu"


@pytest.mark.parametrize(("batch_size", "looks"), [(1024, False), (8192, True)])
def test_mini_batches_go_to_a_gpu_only_if_each_outweighs_its_launches(
    monkeypatch, batch_size, looks
):
    monkeypatch.setattr(placement, "_LEAST_OPERATIONS", 1)
    failing_gpu(monkeypatch, DeviceError("Looked for a GPU."))
    rows = np.random.default_rng(0).random((8192, 64), np.float32)
    with warnings.catch_warnings(record=True, action="always") as seen:
        MiniBatchKMeans(128, init=rows[:128], batch_size=batch_size, max_iter=1).fit(rows)
    assert any("Looked for a GPU" in str(warning.message) for warning in seen) == looks


def test_the_environment_sets_the_default(emulated, monkeypatch):
    monkeypatch.setenv("GPU_UNSUP_DEVICE", "cuda")
    assert device_of_fit() == emulated.device.name
    assert device_of_fit(device="auto") == "cpu"
    monkeypatch.setenv("GPU_UNSUP_DEVICE", "gpu")
    with pytest.raises(ValueError, match="GPU_UNSUP_DEVICE must be"):
        device_of_fit()


@pytest.mark.usefixtures("any_job_repays")
@pytest.mark.parametrize(("error", "n_warnings"), [(NoGpuError, 0), (DeviceError, 1)])
def test_without_a_usable_gpu(monkeypatch, error, n_warnings):
    failing_gpu(monkeypatch, error("The cause."))
    assert warnings_from_two_fits() == ["Running on the CPU. The cause."] * n_warnings
    with pytest.raises(DeviceError, match="The cause"):
        device_of_fit(device="cuda")


@pytest.mark.usefixtures("any_job_repays")
def test_data_too_large_for_the_gpu(emulated):
    model = KMeans(3, device="cuda").fit(X)
    labels, emulated.device.capacity = model.labels_, X.nbytes - 1
    with pytest.raises(DeviceMemoryError, match=r"does not fit.*device=.cpu."):
        model.fit(X)
    assert model.labels_ is labels
    (warning,) = warnings_from_two_fits()
    assert "too large for the free memory" in warning


@pytest.mark.usefixtures("any_job_repays")
def test_a_gpu_that_gives_wrong_answers_is_not_used(emulated, monkeypatch, first_use):
    honest = kmeans_check.distances_to_all

    def wrong_on_the_gpu(rows, centers):
        return honest(rows, centers) * (1.01 if rows.device is emulated.device else 1.0)

    monkeypatch.setattr(kmeans_check, "distances_to_all", wrong_on_the_gpu)
    (warning,) = warnings_from_two_fits()
    assert "failed its check against the CPU" in warning
    with pytest.raises(DeviceError, match="distances differ"):
        device_of_fit(device="cuda")
    assert not first_use.exists()


def test_a_passed_check_is_remembered_for_that_card_and_family(emulated, monkeypatch, first_use):
    device_of_fit(device="cuda")
    selfcheck._first_failure.cache_clear()
    monkeypatch.setattr(selfcheck, "_compare", lambda *_: selfcheck.Finding("ran", False, "again"))
    assert device_of_fit(device="cuda") == emulated.device.name
    with pytest.raises(DeviceError, match="ran: again"):
        GaussianMixture(device="cuda").fit(X)

    selfcheck._first_failure.cache_clear()
    monkeypatch.setattr(emulated.device, "fingerprint", "another driver")
    with pytest.raises(DeviceError, match="ran: again"):
        device_of_fit(device="cuda")


def test_the_last_to_leave_restores_the_blas_threads():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before, first, second = threads(), single_threaded_blas(), single_threaded_blas()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert threads() <= {1}
        second.__exit__(None, None, None)
        assert threads() == before
