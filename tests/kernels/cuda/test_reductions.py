"""The namespace whose reductions down a tall matrix go in two stages."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpu_unsup._core.cuda_reductions import with_quick_columns


@pytest.fixture
def xp(gpu_backend):
    xp = gpu_backend.device.xp
    return with_quick_columns(xp) if gpu_backend.name == "emulated" else xp


@pytest.mark.parametrize("name", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("shape", [(2**17, 2), (50_001, 3), (200, 1000), (9, 4), (3, 40_000)])
def test_reductions_are_numpys(gpu_backend, xp, name, shape):
    device, X = gpu_backend.device, np.random.default_rng(0).uniform(1, 2, shape)
    X[-1, 0], X[-1, 1] = 3, 0.5
    for given, host in (
        (device.put(X), X),
        (device.put(X.T).T, X),
        (device.put(X)[1:, :1], X[1:, :1]),
    ):
        for options in {"axis": 0}, {"axis": 0, "keepdims": True}, {"axis": 1}, {}:
            result = device.read(getattr(xp, name)(given, **options))
            assert_allclose(result, getattr(np, name)(host, **options), rtol=1e-12, strict=True)


def test_types_and_nan_pass_through_both_stages(gpu_backend, xp):
    device, X = gpu_backend.device, np.ones((100_003, 2), np.float32)
    X[5, 1] = np.nan
    for name in "mean", "min", "max":
        result = device.read(getattr(xp, name)(device.put(X), axis=0))
        assert_array_equal(result, np.float32([1, np.nan]), strict=True)
    result = device.read(xp.sum(device.put(X), axis=0, dtype=xp.float64))
    assert_array_equal(result, np.float64([100_003, np.nan]), strict=True)


def test_no_stage_leaves_many_rows_to_few_results(monkeypatch):
    strict, shapes = pytest.importorskip("array_api_strict"), []
    monkeypatch.setattr(strict, "max", lambda x, **_: shapes.append(x.shape) or x[0, ...])
    with_quick_columns(strict).max(strict.zeros((10**6, 2)), axis=0)
    assert shapes == [(61, 2**14, 2), (2**14 + 576, 2)]
