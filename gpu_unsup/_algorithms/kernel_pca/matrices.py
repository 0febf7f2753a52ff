"""One way to use the kernels that have no finite feature map, however their values come about."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from scipy.spatial.distance import cdist, pdist, squareform

from gpu_unsup._algorithms.eigen import Operator, stored_times
from gpu_unsup._algorithms.kernel_pca.sparse import sparse_kernel
from gpu_unsup._core.blocks import blocks_within_budget, working_memory
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.dense import densified
from gpu_unsup.kernels.gram import Formula, gram_operator, kernel_matrix, kernel_times
from gpu_unsup.kernels.rows import Rows

# A formula; a function of two rows on the host; or None, if the rows are the kernel's values.
Kernel: TypeAlias = Formula | Callable[[np.ndarray, np.ndarray], Any] | None


def fits_in_memory(n: int, copies: int = 1) -> bool:
    return copies * 8 * n * n <= working_memory()


def check_fits_in_memory(n: int, reason: str, remedy: str) -> None:
    if not fits_in_memory(n):
        raise ValueError(
            f"{reason} needs a {n:,} x {n:,} matrix, which takes {8 * n * n / 2**20:,.0f} MiB, "
            f"more than working_memory ({working_memory() / 2**20:,.0f} MiB). {remedy}, fit on "
            "fewer rows, or raise that setting with set_config."
        )


def whole_matrix(kernel: Kernel, rows: Rows) -> Array:
    """The kernel of the rows with themselves, as float64. It may be the rows' own array."""
    if isinstance(kernel, Formula):
        if rows.is_sparse:
            return sparse_kernel(kernel, rows, rows)
        return kernel_matrix(kernel, rows.widened(), rows.widened())
    if kernel is None:
        return rows.widened().values
    check_fits_in_memory(rows.shape[0], "A callable kernel", "Use a named kernel")
    X = _read_only(rows)
    matrix = squareform(pdist(X, kernel))
    np.fill_diagonal(matrix, [kernel(row, row) for row in X])
    return rows.device.put(matrix)


def operator_of(kernel: Kernel, rows: Rows) -> Operator:
    """`whole_matrix` as an operator, which for a formula needs no n x n memory."""
    if isinstance(kernel, Formula):
        if not rows.is_sparse:
            return gram_operator(kernel, rows)
        if not fits_in_memory(rows.shape[0]):
            return partial(sparse_kernel, kernel, rows, rows)
    matrix = rows.values if kernel is None else whole_matrix(kernel, rows)
    return partial(stored_times, matrix, rows.device)


def times(kernel: Kernel, queries: Rows, points: Rows, vectors: Array) -> Array:
    """The kernel of `queries` with `points`, times float64 `vectors`."""
    if isinstance(kernel, Formula):
        if points.is_sparse:
            return sparse_kernel(kernel, queries, points, vectors)
        return kernel_times(kernel, densified(queries, "KernelPCA"), points, vectors)
    if kernel is None:
        return stored_times(queries.values, queries.device, vectors)
    X, Y, device = _read_only(queries), _read_only(points), queries.device
    blocks = blocks_within_budget(len(X), 8 * len(Y), 2**24)
    return device.xp.concat([device.put(cdist(X[a:b], Y, kernel)) @ vectors for a, b in blocks])


def _read_only(rows: Rows) -> np.ndarray:
    X = rows.device.read(rows.values).view()
    X.setflags(write=False)
    return X


def check_finite(values: Array, device: Device) -> None:
    if not device.read(device.xp.all(device.xp.isfinite(values))):
        raise not_finite()


def not_finite() -> ValueError:
    return ValueError(
        "The kernel's values are too large, or NaN as under a fractional degree where "
        "gamma * x.y + coef0 is negative. Scale the data, or change the kernel's parameters."
    )
