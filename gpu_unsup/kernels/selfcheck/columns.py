"""The kernels of the scaler and of PCA."""

import numpy as np

from gpu_unsup._core.matrix import stored_values
from gpu_unsup.kernels.columns import Affine, column_sums, rescaler
from gpu_unsup.kernels.csr import csr_dense_rows
from gpu_unsup.kernels.csr_products import csr_multiplier
from gpu_unsup.kernels.products import centred_products
from gpu_unsup.kernels.rows import Rows, largest_magnitude
from gpu_unsup.kernels.selfcheck import Results
from gpu_unsup.kernels.widening import widened

WIDTHS = {"float32": (21,), "float64": (3,), "csr float32": (21,), "csr float64": (7,)}
BUILDS_ON = ()


def results(rows: Rows, X: np.ndarray) -> Results:
    device, (n, d) = rows.device, X.shape
    affine = Affine(*(device.put(row) for row in X[:3].astype(np.float64)))
    yield "column sums", column_sums(rows, affine.before)
    magnitude = largest_magnitude(stored_values(rows.values), device)
    yield "magnitudes", device.put(np.array([magnitude]))
    yield "float64 values", widened(stored_values(rows.values), device)
    if rows.is_sparse:
        yield "products", csr_multiplier(rows.values, device)(device.put(X[:5].T))
        yield "dense rows", csr_dense_rows(rows.values, device.put(np.arange(5)), device)
        return
    mapping = rescaler(rows.values, device, affine)
    for what, dtype in ("rescaled values", rows.dtype), ("widened values", device.xp.float64):
        out = device.empty((n - 2, d - 1), dtype)
        mapping.fill(out, 2, 1)
        yield what, out
    products, gaps = centred_products(rows, affine.before, 1.0, mapping), X - X[0]
    yield "cross products", products.cross() if products else device.put(gaps.T @ gaps)
    columns = device.put(X[:5].T)
    yield "scores", products.times(columns) if products else device.put(gaps @ X[:5].T)
