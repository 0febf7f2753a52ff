import pytest

import gpu_unsup


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.model"


@pytest.fixture
def reloaded(path):
    def save_and_load(model):
        gpu_unsup.save(model, path)
        return gpu_unsup.load(path)

    return save_and_load
