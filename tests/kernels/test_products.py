"""Centred products on tensor cores, against float64."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from gpu_unsup import PCA, KernelPCA, StandardScaler, config_context, pairwise_distances
from gpu_unsup.kernels.columns import Affine, rescaler
from gpu_unsup.kernels.cuda import products as cuda_body
from gpu_unsup.kernels.products import centred_products
from gpu_unsup.kernels.rows import Rows


def prepared(device, X, factor=1.0, mean=None):
    mean = np.nan_to_num(X, posinf=0).mean(axis=0, dtype=np.float64) if mean is None else mean
    rows = Rows(device.put(X), device, np.inf)
    affine = Affine(*map(device.put, (mean, 0 * mean + factor, 0 * mean)))
    mapping = rescaler(rows.values, device, affine)
    return centred_products(rows, affine.before, factor, mapping), (X - mean) * factor, mapping


def check_products(device, n=70, d=21, k=5, unit=1.0):
    rng = np.random.default_rng(d)
    X = (unit * (rng.normal(size=(n, d)) * np.geomspace(1, 100, d) + 1e3)).astype(np.float32)
    (products, A, mapping), columns = prepared(device, X, 1 / unit), rng.normal(size=(d, k))
    with pytest.MonkeyPatch.context() as patch, config_context(working_memory=0.04):
        patch.setattr(cuda_body, "_RUN_ROWS", 32)
        cross, scores = map(device.read, (products.cross(), products.times(device.put(columns))))
    assert_array_equal(cross, cross.T)
    assert (abs(cross - A.T @ A) <= 6e-7 * (abs(A.T) @ abs(A))).all()
    assert (abs(scores - A @ columns) <= 6e-7 * (abs(A) @ abs(columns))).all()
    assert not mapping.worst()


@pytest.mark.parametrize(("n", "d", "k"), [(2, 16, 1), (300, 21, 40), (45, 132, 130)])
@pytest.mark.parametrize("unit", [1.0, 1e-41, 1e34])
def test_products_have_float32_accuracy(gpu_backend, n, d, k, unit):
    check_products(gpu_backend.device, n, d, k, unit)


def check_uneven_rows(device):
    """Rows whose size lies in a few columns, so that a sample of them misjudges it."""
    X = np.random.default_rng(0).normal(size=(40, 200)).astype(np.float32)
    X[np.arange(40), 5 * np.arange(40)] *= 1e5
    X[::7, 40:] = 0
    products, *_ = prepared(device, X, mean=np.zeros(200))
    sums = device.read(products.times(device.put(np.ones((200, 1)))))[:, 0]
    assert (abs(sums - X.sum(axis=1, dtype=np.float64)) <= 6e-7 * abs(X).sum(axis=1)).all()


def test_uneven_rows(gpu_backend):
    check_uneven_rows(gpu_backend.device)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("product", ["cross", "times"])
def test_a_value_that_is_not_finite_is_noticed(gpu_backend, bad, product):
    X, device = np.ones((40, 17), np.float32), gpu_backend.device
    X[39, 16] = bad
    products, _, mapping = prepared(device, X)
    products.cross() if product == "cross" else products.times(device.put(np.eye(17)))
    assert mapping.worst()


def test_scores_on_columns_far_smaller_than_another_keep_their_precision(gpu_backend):
    X = np.random.default_rng(0).normal(size=(60, 16)) * [1e12, *np.geomspace(9, 1, 15)]
    X = X.astype(np.float32)
    model = PCA(3, device=gpu_backend.option).fit(X)
    expected = PCA(3, device="cpu").fit_transform(X.astype(np.float64))
    assert (abs(model.transform(X) - expected) < 1e-4 * expected.std(axis=0)).all()


def test_subnormal_values_are_not_read_as_zero(gpu_backend):
    X = (1e-41 * np.random.default_rng(0).normal(size=(9, 3))).astype(np.float32)
    with_usual = np.vstack([X, np.eye(3, dtype=np.float32)])
    for run in (
        lambda device: pairwise_distances(X, metric="cosine", device=device),
        lambda device: StandardScaler(device=device).fit_transform(X),
        lambda device: (
            StandardScaler(with_mean=False, device=device).fit_transform(csr_array(X)).toarray()
        ),
        lambda device: KernelPCA(2, kernel="cosine", device=device).fit(with_usual).eigenvalues_,
    ):
        np.testing.assert_allclose(run(gpu_backend.option), run("cpu"), atol=1e-5)
