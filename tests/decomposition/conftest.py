import pytest

from gpu_unsup._core.blas import single_threaded_blas


@pytest.fixture(autouse=True)
def one_blas_thread():
    """The oracles' small factorisations take seconds when their threads must share busy cores."""
    with single_threaded_blas():
        yield
