"""The scaler and PCA read columns where they lie, and give the bits that rows do."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gpu_unsup import PCA, StandardScaler


def answers(X, device):
    weights = np.arange(len(X)) % 5
    scaler, pca = StandardScaler(device=device).fit(X, sample_weight=weights), PCA(2, device=device)
    scaled = scaler.var_, scaler.transform(X), scaler.inverse_transform(X)
    streamed = PCA(2, device=device).partial_fit(X).components_
    return *scaled, pca.fit_transform(X), pca.score_samples(X), streamed


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(200_001, 3), (7001, 75), (901, 75), (30, 2501)], ids=str)
def test_the_order_changes_no_bit(dtype, shape):
    X = np.random.default_rng(0).normal(9, 1, shape).astype(dtype)
    for found, expected in zip(answers(X.copy("F"), "cpu"), answers(X, "cpu"), strict=True):
        assert_array_equal(found, expected, strict=True)


def test_a_gpu_gets_rows(gpu_backend):
    X, device = np.random.default_rng(0).normal(size=(20, 5)), gpu_backend.option
    for found, expected in zip(answers(X.copy("F"), device), answers(X, device), strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_no_copy_is_made(monkeypatch, container):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    X = container(np.random.default_rng(0).random((70, 20_000)).T)

    def work():
        StandardScaler(device="cpu").fit(X, sample_weight=2.0)
        PCA(2, device="cpu").fit_transform(X)

    work()  # Compiling takes memory too.
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.size / 3


@pytest.mark.parametrize("method", ["fit", "transform"])
@pytest.mark.parametrize("model", [StandardScaler(), PCA(1)], ids=str)
def test_an_infinity_is_located(model, method):
    X = np.random.default_rng(0).random((11, 30)).T
    model.fit(X)
    X[7, 9] = np.inf
    with pytest.raises(ValueError, match="infinity, first in row 7, column 9"):
        getattr(model, method)(X)
