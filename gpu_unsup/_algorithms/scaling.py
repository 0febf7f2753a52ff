"""Each column's mean and variance, as moments that merge, and the change of units they define."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.device import Array
from gpu_unsup._core.matrix import Matrix
from gpu_unsup.kernels.blocked import blocks_for, each_block
from gpu_unsup.kernels.columns import HAS_INFINITY, Affine, column_sums, rescaler
from gpu_unsup.kernels.parts import Data, fold
from gpu_unsup.kernels.placing import refuse_non_finite
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.used_columns import in_columns, used_columns
from gpu_unsup.kernels.widening import widened

_LEAST_KEPT = 2.0**-12  # Of a sum of squares, once the mean's share is taken out.
_COLUMNS_PER_STORED_VALUE = 2  # With more, the empty columns are worked on as one.
_ROUNDING = 8 * np.finfo(np.float64).eps


class ColumnMoments(NamedTuple):
    """Host float64 arrays of shape (d,). A column without weight has zeros."""

    weight: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    def merged(self, other: "ColumnMoments") -> "ColumnMoments":
        weight, step = self.weight + other.weight, other.mean - self.mean
        divisor = np.where(weight > 0, weight, 1.0)
        mine, theirs = self.weight / divisor, other.weight / divisor
        variance = mine * self.variance + theirs * other.variance + mine * theirs * step * step
        return ColumnMoments(weight, self.mean + theirs * step, variance)

    def is_constant(self) -> np.ndarray:
        """Whether a column's spread is no more than the rounding of its values."""
        return np.sqrt(self.variance) <= _ROUNDING * abs(self.mean)


def column_moments(data: Data) -> ColumnMoments:
    """The weighted moments of unchecked rows. NaN is left out, and infinity is refused."""
    with np.errstate(invalid="ignore", over="ignore"):
        moments = fold(data, _part_moments, ColumnMoments.merged)
    _check_variance(moments.variance)
    return moments


def _check_variance(squares: np.ndarray) -> None:
    if not np.isfinite(squares).all():
        raise ValueError(
            f"The variance of column {np.isfinite(squares).argmin()} of X is too large for "
            "float64. Rescale the data."
        )


def _part_moments(rows: Rows) -> ColumnMoments:
    d = rows.shape[1]
    if not (rows.is_sparse and 0 < _COLUMNS_PER_STORED_VALUE * rows.values.data.shape[0] < d):
        return _moments(rows)
    used = used_columns(rows.device.read(rows.values.indices), d)
    narrow, places = in_columns(rows, used, n_more=1)
    try:
        return ColumnMoments(*np.take(_moments(narrow), places, axis=1))
    except ValueError:
        pass
    return _moments(rows)  # Its error names the column by the right number.


def _moments(rows: Rows) -> ColumnMoments:
    """One pass sums the gaps from a row. Only if that lies far out, a second is about the mean."""
    device, xp = rows.device, rows.device.xp
    about = _first_origin(rows)
    with np.errstate(invalid="ignore", over="ignore"):
        for _ in range(2):
            sums = column_sums(rows, about)
            divisor = xp.where(sums[0, :] > 0, sums[0, :], 1.0)
            shift, square = sums[1, :] / divisor, sums[2, :] / divisor
            about = about + shift
            found = xp.concat([sums[0, :], about, square - shift * shift, square])
            weight, mean, variance, square = device.read(found).reshape(4, -1)
            if not np.isfinite(square).all():
                refuse_non_finite(rows, allow_nan=True)
                _check_variance(square)
            if (variance >= _LEAST_KEPT * square).all():
                break
    return ColumnMoments(weight, np.where(weight > 0, mean, 0.0), np.maximum(variance, 0.0))


def _first_origin(rows: Rows) -> Array:
    device, xp = rows.device, rows.device.xp
    if rows.is_sparse:
        return device.full(rows.shape[1], 0.0, xp.float64)
    row = rows.values[:1, :]
    if rows.weights is not None:  # A row of no weight could lie anywhere.
        columns = xp.arange(rows.shape[1], device=device.handle)[None, :]
        row = rows.values[xp.argmax(rows.weights)[None, None], columns]  # `take` may copy all.
    return widened(xp.where(xp.isfinite(row), row, 0.0), device)[0, :]


def rescaled(affine: Affine, rows: Rows) -> Matrix:
    """New rows in the same dtype. NaN stays, and infinity is refused. CSR takes only the factor.

    `affine` lies on the host.
    """
    affine = Affine(*map(rows.device.put, affine))
    if rows.is_sparse:
        return _rescaled_sparse(rows, affine.factor)
    device, (n, d) = rows.device, rows.shape
    out, mapping = device.empty((n, d), rows.dtype), rescaler(rows.values, device, affine)
    blocks = blocks_for(device, n, 2 * d)
    each_block(device, lambda start, stop: mapping.fill(out[start:stop, :], start, 0), blocks)
    if mapping.worst() == HAS_INFINITY:
        refuse_non_finite(rows, allow_nan=True)
    return out


def _rescaled_sparse(rows: Rows, factor: Array) -> Matrix:
    device, xp, (data, indices, *_) = rows.device, rows.device.xp, rows.values
    if device.read(xp.any(xp.isinf(data))):
        refuse_non_finite(rows, allow_nan=True)
    out = xp.empty_like(data)

    def scale(start: int, stop: int) -> None:
        scaled = xp.take(factor, indices[start:stop])
        scaled *= widened(data[start:stop], device)
        out[start:stop] = xp.astype(scaled, rows.dtype, copy=False)

    each_block(device, scale, blocks_for(device, data.shape[0], 16))
    return rows.values._replace(data=out)
