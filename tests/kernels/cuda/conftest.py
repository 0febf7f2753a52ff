import pytest

from gpu_unsup.kernels import selfcheck
from tests.backends import cuda_backend


@pytest.fixture
def card():
    """The real GPU, for tests marked `cuda` that mean nothing in the emulator."""
    return cuda_backend().device


@pytest.fixture
def no_self_check(monkeypatch):
    """It runs once per card, so it is no part of a fit's cost."""
    monkeypatch.setattr(selfcheck, "verify", lambda gpu, family, layout: None)
