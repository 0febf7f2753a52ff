"""The leading eigenpairs of a centred kernel matrix."""

import math
from typing import NamedTuple

import numpy as np

from gpu_unsup._algorithms.distances.tuned import as_float64
from gpu_unsup._algorithms.eigen import Problem, largest_eigenpairs
from gpu_unsup._algorithms.kernel_pca import matrices
from gpu_unsup._algorithms.kernel_pca.matrices import Kernel
from gpu_unsup._core.blocks import round_up, working_memory
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.gram import Formula
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.symmetric import top_eigenpairs

_SPARE_VECTORS = 3
_BLOCK_BITS = 512  # Products take vectors in groups of about this size.
# With fewer rows than these, the whole matrix is solved: if it fits, and in any case.
_QUICK_ROWS_PER_VECTOR, _LEAST_ROWS_PER_VECTOR = 20, 8
_QUICK_ROWS = 320  # For however few vectors.
_WIDEST = 64
_COST_PER_VALUE = 8  # Of the matrix, for each vector.
_ASYMMETRY = 1e-3
# Float32 kernel values serve while the eigenvalues are at least this share of what rounds in them.
_LEAST_SHARE, _LEAST_FLOAT32_NORM = 1e-3, 1e-20


class Spectrum(NamedTuple):
    values: np.ndarray  # float64 (k,), descending, on the host
    vectors: Array  # float64 (n, k)
    means: Array  # float64 (n,): of each column of the kernel matrix
    norm: float  # About its Frobenius norm, before centring.
    converged: bool = True

    @property
    def needs_float64(self) -> bool:
        """Rounding in equal rows adds up and meets the first value; the rest averages out."""
        least = min(self.values[0], self.values[-1] * math.sqrt(self.vectors.shape[0]))
        return not (least >= _LEAST_SHARE * self.norm and self.norm >= _LEAST_FLOAT32_NORM)


class Search(NamedTuple):
    tol: float
    max_passes: int
    rng: np.random.Generator


def leading_spectrum(kernel: Kernel, rows: Rows, k: int, search: Search) -> Spectrum:
    rows = as_float64(rows) if rows.is_sparse else rows
    n, width = rows.shape[0], _block_width(k, rows)
    has_room = matrices.fits_in_memory(n, copies=4)
    quick_rows = max(width * _QUICK_ROWS_PER_VECTOR, _QUICK_ROWS)
    if n < (quick_rows if has_room else width * _LEAST_ROWS_PER_VECTOR):
        matrices.check_fits_in_memory(
            n, f"Finding {k:,} components", "Pass a small n_components, such as 10"
        )
        return _of_whole_matrix(kernel, rows, k)
    if has_room:  # Iterate for about as long as the whole matrix would take.
        search = search._replace(max_passes=min(search.max_passes, n // width))
    found = _by_iteration(kernel, rows, k, search)
    may_widen = isinstance(kernel, Formula) and rows.dtype == rows.device.xp.float32
    if may_widen and (found is None or found.needs_float64):
        found = _by_iteration(kernel, rows.widened(), k, search)
    if found is None:
        raise matrices.not_finite()
    return _of_whole_matrix(kernel, rows, k) if has_room and not found.converged else found


def _block_width(k: int, rows: Rows) -> int:
    return round_up(k + _SPARE_VECTORS, _BLOCK_BITS // rows.device.xp.finfo(rows.dtype).bits)


def _of_whole_matrix(kernel: Kernel, rows: Rows, k: int) -> Spectrum:
    device, xp = rows.device, rows.device.xp
    matrix = matrices.whole_matrix(kernel, rows)
    norm = _norm(matrix, device)
    if not math.isfinite(norm):
        raise matrices.not_finite()
    means = xp.mean(matrix, axis=0)
    matrix = matrix - means
    matrix -= xp.mean(matrix, axis=1, keepdims=True)
    if kernel is None:
        _check_symmetric(matrix, norm, device)
    values, vectors = top_eigenpairs(matrix, k, device)
    return Spectrum(values, vectors, means, norm)


def _by_iteration(kernel: Kernel, rows: Rows, k: int, search: Search) -> Spectrum | None:
    """None if the kernel's values are not finite."""
    (n, d), device, xp = rows.shape, rows.device, rows.device.xp
    multiply, width = matrices.operator_of(kernel, rows), _block_width(k, rows)
    if isinstance(kernel, Formula) and n * n * xp.finfo(rows.dtype).bits > 16 * working_memory():
        # Wide rows make a pass dear if the matrix is not kept, and more vectors need fewer passes.
        width = max(width, min(round_up(d // 8, 16), _WIDEST, n // _LEAST_ROWS_PER_VECTOR))

    # One pass finds the means, the size of the values, and a start.
    probes = search.rng.standard_normal((n, width))
    probes[:, 0] = 1
    probes = device.put(probes)
    images = multiply(probes)
    norm = _norm(images[:, 1:], device) / math.sqrt(width - 1)
    if not math.isfinite(norm):
        return None
    means = images[:, 0] / n
    if kernel is None:
        shifts = xp.mean(probes[:, 1:], axis=0)
        sketch = (probes[:, 1:] - shifts).T @ (images[:, 1:] - images[:, :1] * shifts)
        _check_symmetric(sketch, _norm(probes[:, 1:].T @ images[:, 1:], device), device)
        means = xp.sum(rows.values, axis=0, dtype=xp.float64) / n  # Not those of the rows.

    ones = device.full(n, 1.0, xp.float64)

    def centred(vectors: Array) -> Array:
        return vectors - ones @ vectors / n  # A mean down narrow columns takes far longer.

    def operator(vectors: Array) -> Array:
        return centred(multiply(centred(vectors)))

    cost, noise = _COST_PER_VALUE * n * n * width, xp.finfo(rows.dtype).eps * norm / math.sqrt(n)
    problem = Problem(operator, n, width, cost, device, xp.float64, search.tol, float(noise))
    pairs = largest_eigenpairs(problem, k, search.max_passes, start=centred(images))
    return Spectrum(pairs.values, pairs.vectors.T, means, norm, pairs.converged)


def _norm(matrix: Array, device: Device) -> float:
    return math.sqrt(device.read(device.xp.sum(device.xp.vecdot(matrix, matrix))))


def _check_symmetric(centred: Array, uncentred_norm: float, device: Device) -> None:
    """A constant added to a row or a column does no harm, because centring removes it."""
    if _norm(centred - centred.T, device) > _ASYMMETRY * uncentred_norm:
        raise ValueError(
            "The precomputed kernel is not symmetric. Give fit the kernel of the training rows "
            "with themselves, or symmetrise it as (K + K.T) / 2."
        )
