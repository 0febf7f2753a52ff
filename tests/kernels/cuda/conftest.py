import pytest

from tests.backends import cuda_backend


@pytest.fixture
def card():
    """The real GPU, for tests marked `cuda` that mean nothing in the emulator."""
    return cuda_backend().device
