"""Faults in the kernels of the scaler and of PCA."""

from tests.kernels.column_checks import check_column_sums, check_csr_products, check_rescaler

BARRIERS = {}
MASKED_BARRIERS = []
FAULTS = {
    "NaN keeps its weight": (
        "total += present ? weight : 0.0;",
        "total += weight;",
        check_column_sums,
    ),
    "a rectangle takes the first columns' parameters": (
        "own = corner % d + column",
        "own = column",
        check_rescaler,
    ),
    "infinity passes as NaN": ("value == value ? 2 : 1", "1", check_rescaler),
    "spare threads multiply CSR rows": (
        "column = thread % width;\n  if (row >= n) return;",
        "column = thread % width;",
        check_csr_products,
    ),
}
