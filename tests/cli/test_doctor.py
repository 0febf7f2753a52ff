import json
from types import SimpleNamespace

import pytest

from gpu_unsup import diagnostics
from gpu_unsup._core import cuda
from gpu_unsup._core.errors import DeviceError
from gpu_unsup.kernels.selfcheck import kmeans as kmeans_check


@pytest.fixture(autouse=True)
def driver(monkeypatch):
    found = SimpleNamespace(n_gpus=1)
    monkeypatch.setattr(diagnostics, "find_driver", lambda: found)
    return found


def test_a_gpu_that_agrees_with_the_cpu_passes(cli, emulated):
    result = cli("doctor")
    assert result.status == 0
    assert emulated.device.description in result.out
    assert "    ok " in result.out
    assert "FAILED" not in result.out


def test_a_gpu_that_disagrees_fails(cli, emulated, monkeypatch):
    distances = kmeans_check.distances_to_all

    def too_long_on_the_gpu(rows, centers):
        return distances(rows, centers) * (1.01 if rows.device is emulated.device else 1.0)

    monkeypatch.setattr(kmeans_check, "distances_to_all", too_long_on_the_gpu)
    result = cli("doctor")
    assert "FAILED" in result.out
    assert "distances differ" in result.out
    assert "--device cpu" in result.refusal


def test_every_gpu_that_cannot_start_fails(cli, driver, monkeypatch):
    def open_gpu(index=None):
        raise DeviceError("The driver is too old.")

    driver.n_gpus = 2
    monkeypatch.setattr(cuda, "open_gpu", open_gpu)
    result = cli("doctor")
    assert "The driver is too old." in result.out
    assert "cuda:0 and cuda:1 failed" in result.refusal
    as_json = cli("doctor", "--json")
    assert as_json.status == 1
    assert [gpu["findings"][0]["passed"] for gpu in json.loads(as_json.out)["gpus"]] == [False] * 2
