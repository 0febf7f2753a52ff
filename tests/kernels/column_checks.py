"""The primitives of the scaler and of PCA, against plain float64."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from gpu_unsup._core.intake import take_in
from gpu_unsup._core.matrix import map_arrays
from gpu_unsup.kernels.blocked import cross_product
from gpu_unsup.kernels.columns import HAS_INFINITY, HAS_NAN, Affine, column_sums, rescaler
from gpu_unsup.kernels.csr_products import csr_multiplier, csr_transposed
from gpu_unsup.kernels.rows import Rows


def holed(n, d, dtype):
    """Values with an empty row, an empty column, and a full column that is longer than a piece."""
    rng = np.random.default_rng(n)
    X = rng.normal(3, 1, (n, d)) * (rng.random((n, d)) < 0.4)
    X[:, d // 2], X[n // 2], X[:, 0] = 0, 0, rng.normal(size=n)
    return X.astype(dtype)


def on(device, X):
    return map_arrays(device.put, take_in(X).values)


def check_column_sums(device, n=300, d=11, dtype="float32", sparse=False):
    rng, X = np.random.default_rng(d), holed(n, d, dtype)
    X[rng.random(X.shape) < 0.05] = np.nan
    about = rng.normal(size=d)
    for weights in None, rng.random(n) * (np.arange(n) % 5 != 1):
        on_device = None if weights is None else device.put(weights)
        rows = Rows(on(device, csr_array(X) if sparse else X), device, np.inf, on_device)
        w = np.where(np.isnan(X), 0, 1.0 if weights is None else weights[:, None])
        expected = [np.nansum(w * (X - about) ** power, axis=0) for power in range(3)]
        found = device.read(column_sums(rows, device.put(about)))
        assert_allclose(found, expected, rtol=1e-12, atol=1e-12 * n)


def check_rescaler(device, n=70, d=11, dtype="float32"):
    rng = np.random.default_rng(d)
    X, (before, factor, after) = rng.normal(size=(n, d)).astype(dtype), rng.normal(size=(3, d))
    affine = Affine(*map(device.put, (before, factor, after)))
    for last, worst in (1e30, 0), (np.nan, HAS_NAN), (-np.inf, HAS_INFINITY):
        X[-1, -1] = last
        mapping, expected = rescaler(device.put(X), device, affine), (X - before) * factor + after
        for row, column, name in (0, 0, dtype), (n // 3, 0, "float64"), (n // 2, d // 2, dtype):
            out = device.empty((n - row, d - column), getattr(device.xp, name))
            mapping.fill(out, row, column)
            rtol = np.finfo(name).eps
            assert_allclose(device.read(out), expected[row:, column:], rtol=rtol, atol=1e-14)
        assert mapping.worst() == worst


def check_csr_products(device, n=300, d=11, dtype="float32"):
    X, rng = holed(n, d, dtype), np.random.default_rng(d)
    matrix = on(device, csr_array(X))
    turned = csr_transposed(matrix, device)
    for found, expected in zip(turned[:3], take_in(csr_array(X.T)).values[:3], strict=True):
        assert_array_equal(device.read(found), expected, strict=True)
    for sparse, dense, b in (matrix, X, 3), (turned, X.T, 19):
        columns = rng.normal(size=(b, dense.shape[1]))
        product = csr_multiplier(sparse, device)(device.put(columns).T)
        assert_allclose(device.read(product), dense @ columns.T, rtol=1e-12, atol=1e-12 * n)


def check_cross_product(device, n, d):
    X = np.random.default_rng(n).random((n, d))
    assert_allclose(device.read(cross_product(device, device.put(X))), X.T @ X, rtol=1e-12)
