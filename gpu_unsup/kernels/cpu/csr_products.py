"""The CPU bodies for products with CSR rows, and for sums down their columns."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_matrix

from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks
from gpu_unsup._core.device import CPU, Device
from gpu_unsup._core.matrix import Csr, map_arrays
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.blocked import sum_blocks
from gpu_unsup.kernels.cpu.compiling import frozen, kernel, weights_argument
from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES
from gpu_unsup.kernels.cpu.vectors import fma, item, lanes_of, load, splat, store
from gpu_unsup.kernels.rows import Rows

_LANES = PANEL_BYTES // 8
_CYCLES_PER_VALUE = 5
_LEAST_VALUES_PER_BLOCK = 2**19


@kernel
def _multiply(matrix: Csr, dense: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    width = dense.shape[1]
    for row in range(start, stop):
        for column in range(0, width, lanes_of(dense)):
            total = splat(0.0, dense)
            for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
                line = load(dense, item(matrix.indices, entry) * width + column, dense)
                total = fma(item(matrix.data, entry), line, total)
            store(out, row * width + column, total)


def _aligned(height: int, width: int) -> np.ndarray:
    """Or each vector that is gathered would straddle two cache lines."""
    space = np.empty(height * width + _LANES)
    return space[-space.ctypes.data % PANEL_BYTES // 8 :][: height * width].reshape(height, width)


def _product(matrix: Csr, dense: np.ndarray) -> np.ndarray:
    (d, b), n, n_values = dense.shape, matrix.shape[0], len(matrix.data)
    width = round_up(b, _LANES)
    padded, out = dense, _aligned(n, width)
    is_ready = b == width and dense.dtype == np.float64 and dense.flags.carray
    if not is_ready or dense.ctypes.data % PANEL_BYTES:
        padded = _aligned(d, width)
        padded[:, :b], padded[:, b:] = dense, 0.0
    # Shares of the stored values and not of the rows, which may differ greatly in length.
    shares = split_rows(n_values, _CYCLES_PER_VALUE * width / _LANES)
    edges = [*np.searchsorted(matrix.indptr, [start for start, _ in shares]).tolist(), n]
    for_each(lambda *span: _multiply(matrix, padded, *span, out), list(pairwise(edges)))
    return out[:, :b]


def csr_multiplier(matrix: Csr, device: Device) -> Callable[[np.ndarray], np.ndarray]:
    return partial(_product, map_arrays(frozen, matrix))


def csr_transposed(matrix: Csr, device: Device) -> Csr:
    turned = csr_matrix(matrix[:3], matrix.shape).tocsc()
    indices, indptr = turned.indices.astype(np.int32, copy=False), turned.indptr.astype(np.int64)
    return Csr(turned.data, indices, indptr, matrix.shape[::-1])


@kernel
def _add_stored(
    matrix: Csr, weights: np.ndarray, about: np.ndarray, start: int, stop: int, sums: np.ndarray
) -> None:
    for row in range(start, stop):
        weight = weights[row] if weights.shape[0] else 1.0
        for entry in range(matrix.indptr[row], matrix.indptr[row + 1]):
            column, value = np.uint32(item(matrix.indices, entry)), item(matrix.data, entry)
            if value == value:
                gap = value - about[column]
                sums[column, 0] += weight
                sums[column, 1] += weight * gap
                sums[column, 2] += weight * gap * gap
            else:
                sums[column, 3] += weight
            sums[column, 4] += weight > 0


def stored_sums(rows: Rows, about: np.ndarray) -> np.ndarray:
    """The three column sums over stored values, NaN's weight, and the count of positive weights."""
    n, d = rows.shape
    arguments = map_arrays(frozen, rows.values), weights_argument(rows.weights), frozen(about)

    def sum_block(start: int, stop: int) -> np.ndarray:
        sums = np.zeros((d, 5))
        _add_stored(*arguments, start, stop, sums)
        return sums

    n_blocks = max(1, len(rows.values.data) // max(_LEAST_VALUES_PER_BLOCK, 32 * d))
    return sum_blocks(CPU, sum_block, row_blocks(n, ceil_div(n, n_blocks))).T
