"""Products with rows less their mean, which are never stored as a whole."""

import operator
from collections.abc import Callable
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from gpu_unsup._core.blocks import ceil_div, row_blocks
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.blocked import Blocks, blocks_for, cross_product, each_block, sum_blocks
from gpu_unsup.kernels.columns import Affine, rescaler
from gpu_unsup.kernels.csr import csr_dense_rows
from gpu_unsup.kernels.csr_products import csr_multiplier, csr_transposed
from gpu_unsup.kernels.parts import Data, Parts, added, fold, gathered
from gpu_unsup.kernels.placing import measured, refuse_non_finite
from gpu_unsup.kernels.products import centred_products
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.thin import thin_cross, thin_times

# Costs are in the multiply-adds that a large float32 product does in the same time.
_COST_TO_CENTRE = 60
_COST_PER_STORED_VALUE = 10
_COST_TO_FETCH = 500
_ROWS_PER_CROSS = 4096  # Enough to repay adding a block's result to the total.
_LEAST_ROWS_PER_CROSS = 512
_LEAST_ROWS = 128
_IDENTITY_COLUMNS = 16
_ALIKE = 2.0**-24


class Centred:
    """The matrix A = (rows - mean) / unit or, if `turned`, its transpose. The rows are unchecked.

    Sparse rows that are turned must be given their own mean.
    Blocks are centred in float64, and then rounded to the `dtype` in which they are multiplied.
    """

    def __init__(self, rows: Rows, mean: np.ndarray, unit: float, turned: bool) -> None:
        self.rows, self.device, self.xp = rows, rows.device, rows.device.xp
        self.turned, self._mean, self._unit = turned, rows.device.put(mean), unit
        self.length, self.width = rows.shape[::-1] if turned else rows.shape
        self._fused, self._is_plain = None, not (turned or rows.is_sparse)
        if not rows.is_sparse:
            zeros = self.device.full(len(mean), 0.0, self.xp.float64)
            factor = zeros + 1 / unit
            self._rescaler = rescaler(rows.values, self.device, Affine(self._mean, factor, zeros))
            if not turned:
                self._fused = centred_products(rows, self._mean, 1 / unit, self._rescaler)

    def blocks(self, least_rows: int = _LEAST_ROWS) -> Blocks:
        return blocks_for(self.device, self.length, 8 * self.width, least_rows)

    def block(self, start: int, stop: int, dtype: Any) -> Array:
        """Those rows of A, new and dense."""
        return self._tile(start, stop, 0, self.width, dtype)

    def _tile(self, top: int, bottom: int, left: int, right: int, dtype: Any) -> Array:
        if self.turned:
            top, bottom, left, right = left, right, top, bottom
        out = self.device.empty((bottom - top, right - left), dtype)
        self._rescaler.fill(out, top, left)
        return out.T if self.turned else out

    def times(self, columns: Array, dtype: Any) -> Array:
        """A @ columns, in `dtype`."""
        if self._is_plain and dtype == self.rows.dtype:
            out = thin_times(self.rows, self._mean, 1 / self._unit, columns)
            if out is not None:
                return out
        out = self.device.empty((self.length, columns.shape[1]), dtype)
        columns = self.device.adopt(self.xp.astype(columns, dtype, copy=False))
        # Enough rows of a very wide matrix would not fit in the cache.
        spans = blocks_for(self.device, self.width, 8 * _LEAST_ROWS)

        def multiply(start: int, stop: int) -> None:
            parts = (self._tile(start, stop, a, b, dtype) @ columns[a:b, :] for a, b in spans)
            out[start:stop, :] = reduce(operator.iadd, parts)

        each_block(self.device, multiply, self.blocks())
        return out

    def scores(self, columns: Array, variances: np.ndarray | None) -> Array:
        """A @ columns in the rows' dtype. The fused product is blind to values under 1e-10 of
        their row, so the `variances` along the columns must show that no score rests on those.
        """
        if self._fused and variances is not None and (variances > _ALIKE * variances[:1]).all():
            return self._fused.times(columns)
        return self.times(columns, self.rows.dtype)

    def cross(self, dtype: Any, basis: Array | None = None) -> Array:
        """B.T @ B as float64, where B is A or A @ basis."""
        if self._is_plain and basis is None:
            if self._fused and dtype == self.xp.float32:
                return self._fused.cross()
            if (out := thin_cross(self.rows, self._mean, 1 / self._unit, dtype)) is not None:
                return out

        def term(start: int, stop: int) -> Array:
            block = self.block(start, stop, dtype)
            return cross_product(self.device, block if basis is None else block @ basis)

        half = max(ceil_div(self.length, 2), _LEAST_ROWS_PER_CROSS)  # One block is one thread.
        blocks = self.blocks(min(4 * self.width, _ROWS_PER_CROSS, half))
        return sum_blocks(self.device, term, blocks)

    def cross_times(self, columns: Array, dtype: Any) -> Array:
        """A.T @ A @ columns as float64, in one pass over the rows."""
        columns = self.xp.astype(columns, dtype, copy=False)

        def term(start: int, stop: int) -> Array:
            block = self.block(start, stop, dtype)
            return (block @ columns).T @ block

        return sum_blocks(self.device, term, self.blocks()).T

    def squares_outside(self, vectors: Array) -> float:
        """The sum of squares of what these orthonormal rows leave of A."""

        def term(start: int, stop: int) -> Array:
            block = self.block(start, stop, self.xp.float64)
            block -= block @ vectors.T @ vectors
            return self.xp.sum(block * block, keepdims=True)

        return self.device.read(sum_blocks(self.device, term, self.blocks())).item()

    def cost_of_cross(self) -> float:
        return self.length * self.width * (self.width / 2 + _COST_TO_CENTRE)

    def cost_of_cross_times(self, n_columns: int) -> float:
        return self.length * self.width * (2 * n_columns + _COST_TO_CENTRE)

    def check_values(self) -> None:
        """Refuse any NaN or infinity that the products so far have met."""
        if self._rescaler.worst():
            refuse_non_finite(self.rows)


class CentredCsr(Centred):
    """Products take the stored values, in float64, and then allow for the mean."""

    @cached_property
    def _transposed(self) -> Any:
        return csr_transposed(self.rows.values, self.device)

    @cached_property
    def _by_rows(self) -> Callable[[Array], Array]:
        return csr_multiplier(self.rows.values, self.device)

    @cached_property
    def _by_columns(self) -> Callable[[Array], Array]:
        return csr_multiplier(self._transposed, self.device)

    def _product(self, columns: Array, turned: bool) -> Array:
        """The centred rows, or their transpose, times float64 `columns`."""
        if turned:
            ones = self.device.full(columns.shape[0], 1.0, self.xp.float64)
            product = self._by_columns(columns)
            product -= self._mean[:, None] * (ones @ columns)
        else:
            product = self._by_rows(columns)
            product -= self._mean @ columns
        return product

    def block(self, start: int, stop: int, dtype: Any) -> Array:
        xp = self.xp
        chosen = xp.arange(start, stop, dtype=xp.int64, device=self.device.handle)
        matrix = self._transposed if self.turned else self.rows.values
        block = csr_dense_rows(matrix, chosen, self.device)
        block -= self._mean[start:stop, None] if self.turned else self._mean
        block /= self._unit
        return xp.astype(block, dtype, copy=False)

    def times(self, columns: Array, dtype: Any) -> Array:
        scaled = self.xp.astype(columns, self.xp.float64, copy=False) / self._unit
        product = self._product(scaled, self.turned)
        return self.device.adopt(self.xp.astype(product, dtype, copy=False))

    def cross(self, dtype: Any, basis: Array | None = None) -> Array:
        if basis is not None or super().cost_of_cross() <= self.cost_of_cross_times(self.width):
            return super().cross(dtype, basis)
        out = self.xp.eye(self.width, dtype=self.xp.float64, device=self.device.handle)
        for start, stop in row_blocks(self.width, _IDENTITY_COLUMNS):
            out[:, start:stop] = self.cross_times(out[:, start:stop], dtype)
        return (out + out.T) / 2

    def cross_times(self, columns: Array, dtype: Any) -> Array:
        scaled = self.xp.astype(columns, self.xp.float64, copy=False) / self._unit**2
        if not self.turned:
            return self._product(self._product(scaled, False), True)
        # The mean is these rows' own, so centring on the short side does the same for less.
        shares = self.device.full(self.width, 1 / self.width, self.xp.float64)
        product = self._by_rows(self._by_columns(scaled - shares @ scaled))
        return product - shares @ product

    def cost_of_cross(self) -> float:
        return min(super().cost_of_cross(), self.cost_of_cross_times(self.width))

    def cost_of_cross_times(self, n_columns: int) -> float:
        n_values = self.rows.values.data.shape[0] + 4 * self.length
        return 2 * n_values * n_columns * _COST_PER_STORED_VALUE

    def check_values(self) -> None:
        measured(self.rows)


class CentredParts(Centred):
    """Sums over the rows, each of which takes a pass over the parts. It is never turned."""

    def __init__(self, parts: Parts, mean: np.ndarray, unit: float) -> None:
        self.rows, self.device, self.xp = parts, parts.device, parts.device.xp  # type: ignore[assignment]
        self.turned, self._mean, self._unit = False, mean, unit
        self.length, self.width = parts.shape

    def _summed(self, method: str, dtype: Any = None, **arrays: Array) -> Any:
        on_part = partial(_on_part, self._mean, self._unit, method, dtype and np.dtype(dtype).name)
        return fold(self.rows, on_part, added, *arrays.items())

    def block(self, start: int, stop: int, dtype: Any) -> Array:
        rows = gathered(self.rows, np.arange(start, stop))
        return centred(rows, self._mean, self._unit).block(0, stop - start, dtype)

    def cross(self, dtype: Any, basis: Array | None = None) -> Array:
        return self._summed("cross", dtype, basis=basis)

    def cross_times(self, columns: Array, dtype: Any) -> Array:
        return self._summed("cross_times", dtype, columns=columns)

    def squares_outside(self, vectors: Array) -> float:
        return self._summed("squares_outside", vectors=vectors)

    def cost_of_cross_times(self, n_columns: int) -> float:
        return super().cost_of_cross_times(n_columns) + self.length * self.width * _COST_TO_FETCH


def _on_part(
    mean: np.ndarray, unit: float, method: str, dtype_name: str | None, rows: Rows, *named: Any
) -> Any:
    typed = {"dtype": getattr(rows.device.xp, dtype_name)} if dtype_name else {}
    return getattr(centred(rows, mean, unit), method)(**dict(named), **typed)


def centred(rows: Data, mean: np.ndarray, unit: float = 1.0, *, turned: bool = False) -> Centred:
    if isinstance(rows, Parts):
        return CentredParts(rows, mean, unit)
    return (CentredCsr if rows.is_sparse else Centred)(rows, mean, unit, turned)
