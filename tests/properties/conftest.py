import pytest


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("GPU_UNSUP_DEVICE", "cpu")
