"""The CPU's products with thin results against float64, in both orders of memory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpu_unsup import PCA
from gpu_unsup._core.device import CPU
from gpu_unsup.kernels import thin
from gpu_unsup.kernels.rows import Rows


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    monkeypatch.setattr(thin, "_LEAST_VALUES", 0)


def in_both_orders(product, X, *arguments):
    found, again = (product(Rows(Y, CPU, np.inf), *arguments) for Y in (X, np.asfortranarray(X)))
    assert_array_equal(found, again, strict=True)
    return found


@pytest.mark.parametrize(("n", "d", "k"), [(1, 1, 1), (3, 2, 7), (2101, 7, 6), (531, 64, 13)])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e5, 2.0**-100), (3, 2.0**100)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_are_exact_to_rounding_at_any_offset(dtype, offset, unit, n, d, k):
    rng = np.random.default_rng(d)
    X, columns = (unit * rng.normal(offset, 1, (n, d))).astype(dtype), rng.normal(size=(d, k))
    mean = unit * rng.normal(offset, 0.1, d)
    A = (X - mean) / unit
    scores = in_both_orders(thin.thin_times, X, mean, 1 / unit, columns)
    assert scores.dtype == dtype
    assert (abs(scores - A @ columns) <= 4 * np.finfo(dtype).eps * (abs(A) @ abs(columns))).all()
    for sums in {dtype, "float64"}:
        cross = in_both_orders(thin.thin_cross, X, mean, 1 / unit, sums)
        assert_array_equal(cross, cross.T)
        assert (abs(cross - A.T @ A) <= 64 * np.finfo(sums).eps * (abs(A.T) @ abs(A))).all()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_a_bad_value_is_refused_even_where_the_components_ignore_it(bad, order):
    X = np.random.default_rng(0).normal(size=(50, 3)) * [1, 1, 0]
    model, X[49, 2] = PCA(2, device="cpu").fit(X), bad
    with pytest.raises(ValueError, match="row 49, column 2"):
        model.transform(np.asarray(X, order=order))


@pytest.mark.parametrize(("unit", "constant"), [(1e-41, 0), (1e-20, 1e30), (3e37, 0)])
@pytest.mark.filterwarnings("error")
def test_float32_is_whitened_at_the_ends_of_its_range(unit, constant):
    X = np.random.default_rng(0).normal(size=(500, 3)) * [unit, unit, 0] + [0, 0, constant]
    whitened = PCA(2, whiten=True, device="cpu").fit_transform(X.astype(np.float32))
    assert_allclose(np.cov(whitened.T), np.eye(2), atol=1e-3)
