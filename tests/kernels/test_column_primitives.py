"""Each body of the scaler's and PCA's primitives keeps its contract."""

from functools import partial

import pytest

from tests.kernels import column_checks as checks

CHECKS = {
    "sums": checks.check_column_sums,
    "csr sums": partial(checks.check_column_sums, sparse=True),
    "rescaler": checks.check_rescaler,
    "csr products": checks.check_csr_products,
}


@pytest.mark.parametrize(
    ("n", "d", "dtype"),
    [(1, 1, "float64"), (5601, 3, "float32"), (290, 17, "float64"), (35, 531, "float32")],
)
@pytest.mark.parametrize("name", CHECKS)
def test_against_float64(backend, name, n, d, dtype):
    CHECKS[name](backend.device, n, d, dtype)


@pytest.mark.parametrize("n", [5, 8192, 9000])
def test_cross_product(backend, n):
    checks.check_cross_product(backend.device, n, 3)
