import pytest

import gpu_unsup


@pytest.fixture
def patched():
    with gpu_unsup.patch_sklearn():
        yield


@pytest.fixture
def strictly_patched():
    with gpu_unsup.patch_sklearn(fallback=False):
        yield
