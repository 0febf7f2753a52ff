"""Products with a kernel matrix, against the stored float64 matrix."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

from gpu_unsup import config_context
from gpu_unsup._core import pool
from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.cuda import gram as cuda_gram
from gpu_unsup.kernels.cuda import launching
from gpu_unsup.kernels.gram import Formula, gram_operator, kernel_matrix, kernel_times
from gpu_unsup.kernels.rows import Rows

RBF, POLY = Formula("rbf", 0.1, 3.0, 1.0), Formula("poly", 0.1, 5.0, -0.5)
SIGMOID, FRACTIONAL = Formula("sigmoid", 0.5, 3.0, 0.2), Formula("poly", 0.02, 2.5, 2.0)
FORMULAS = {
    "rbf": RBF,
    "rbf that underflows": RBF._replace(gamma=20.0),
    "odd power": POLY,
    "even power": POLY._replace(degree=2.0),
    "power zero": POLY._replace(degree=0.0),
    "fractional power": FRACTIONAL,
    "sigmoid": SIGMOID,
    "sigmoid near zero": Formula("sigmoid", 1e-6, 3.0, 0.0),
}
both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def naive(formula, A, B):
    A, B = A.astype(np.float64), B.astype(np.float64)
    if formula.name == "rbf":
        return np.exp(-formula.gamma * cdist(A, B, "sqeuclidean"))
    inner = formula.gamma * A @ B.T + formula.coef0
    return np.tanh(inner) if formula.name == "sigmoid" else inner**formula.degree


def sample(device, n, d, dtype, offset=0.0):
    X = (np.random.default_rng(n).normal(size=(n, d)) + offset).astype(dtype)
    return X, Rows(device.put(X), device, 10.0 + offset)


def assert_close(device, found, expected, dtype):
    slack = 100 * np.finfo(dtype).eps * np.abs(expected).max()
    assert found.shape == expected.shape
    assert np.abs(device.read(found) - expected).max() <= slack


def check_product(device, formula, m=131, n=21, d=5, b=3, dtype=np.float32, offset=0.0):
    (A, queries), (B, points) = (sample(device, count, d, dtype, offset) for count in (m, n))
    A[0], V = B[0], np.random.default_rng(0).normal(size=(n, b))  # Some value is not tiny.
    queries, K = Rows(device.put(A), device, queries.magnitude), naive(formula, A, B)
    assert_close(device, kernel_times(formula, queries, points, device.put(V)), K @ V, dtype)
    assert_close(device, kernel_matrix(formula, queries, points), K, dtype)


@both_dtypes
@pytest.mark.parametrize("name", FORMULAS)
def test_each_formula(backend, name, dtype):
    check_product(backend.device, FORMULAS[name], dtype=dtype)


@both_dtypes
@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 1), (3, 192, 35, 17), (193, 199, 2, 1), (9, 20, 3, 70)]
)
def test_awkward_shapes(backend, shape, dtype):
    check_product(backend.device, RBF, *shape, dtype)


def test_rbf_far_from_the_origin(backend):
    check_product(backend.device, RBF, offset=1e5)


def test_work_split_over_launches_and_bands(gpu_backend, monkeypatch):
    monkeypatch.setattr(cuda_gram, "TERMS_PER_SUM", 16)
    monkeypatch.setattr(launching, "MOST_ROWS_PER_LAUNCH", 50)
    with config_context(working_memory=0.02):
        for b in 3, 70:
            check_product(gpu_backend.device, POLY, n=40, b=b)


@pytest.mark.parametrize(("d", "megabytes"), [(2, 1024), (33, 1024), (33, 2)])
def test_the_symmetric_product_whatever_is_kept(backend, d, megabytes):
    device, n = backend.device, 1300 if backend.name == "cpu" else 70
    X, points = sample(device, n, d, np.float32)
    with config_context(working_memory=megabytes):
        operator, K = gram_operator(RBF, points), naive(RBF, X, X)
    for b in 17, 2:
        V = np.random.default_rng(b).normal(size=(n, b))
        assert_close(device, operator(device.put(V)), K @ V, np.float32)


def test_the_bits_do_not_depend_on_the_threads(monkeypatch):
    points, V = sample(CPU, 2500, 3, np.float64)[1], np.random.default_rng(0).normal(size=(2500, 2))

    def products(threads):
        monkeypatch.setattr(pool, "thread_count", lambda: threads)
        return gram_operator(RBF, points)(V), kernel_times(RBF, points, points, V)

    assert_array_equal(products(1), products(5))
