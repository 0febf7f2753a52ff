"""Fixtures that run a test on each backend."""

import pytest

from tests import backends

CPU = pytest.param("cpu")
EMULATED = pytest.param("emulated", marks=pytest.mark.emulated)
CUDA = pytest.param("cuda", marks=pytest.mark.cuda)


def pytest_configure(config):
    config.addinivalue_line("markers", "cuda: runs on a real GPU, and is skipped without one")
    config.addinivalue_line("markers", "emulated: runs the CUDA sources in the host emulator")


@pytest.hookimpl(tryfirst=True)  # Before `-m` deselects.
def pytest_collection_modifyitems(items):
    for item in items:
        if "emulated" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.emulated)


def _open(name, monkeypatch):
    if name == "emulated":
        return backends.emulated_backend(monkeypatch)
    return backends.cuda_backend() if name == "cuda" else backends.cpu_backend()


@pytest.fixture(params=[CPU, EMULATED, CUDA])
def backend(request, monkeypatch):
    """Each `Backend` in turn."""
    return _open(request.param, monkeypatch)


@pytest.fixture(params=[EMULATED, CUDA])
def gpu_backend(request, monkeypatch):
    """Each `Backend` that runs the CUDA sources."""
    return _open(request.param, monkeypatch)


@pytest.fixture
def emulated(monkeypatch):
    """The emulator's `Backend` alone."""
    return backends.emulated_backend(monkeypatch)
