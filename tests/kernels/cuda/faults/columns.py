"""Faults in the kernels of the scaler and of PCA."""

from tests.kernels.column_checks import check_column_sums, check_csr_products, check_rescaler
from tests.kernels.test_products import check_products, check_uneven_rows

BARRIERS = {"This step is written, and the other has been read.": check_products}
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
    "a guessed scale is trusted": ("measured > power + 1 ||", "", check_uneven_rows),
    "low halves left out": ("low[pair], b.x, b.y);", "low[pair], 0, 0);", check_products),
    "a short run repeats its last row": ("row < rows_left ?", "true ?", check_products),
    "infinity passes as NaN": ("value == value ? 2 : 1", "1", check_rescaler),
    "spare threads multiply CSR rows": (
        "column = thread % width;\n  if (row >= n) return;",
        "column = thread % width;",
        check_csr_products,
    ),
}
