"""Principal axes: from rows to the directions that are kept, and their sums of squares."""

import math
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from gpu_unsup._algorithms.eigen import completed
from gpu_unsup._algorithms.pca.centred import Centred, centred
from gpu_unsup._algorithms.pca.likelihood import most_likely_rank
from gpu_unsup._algorithms.pca.sparse import without_empty_columns, without_offsets
from gpu_unsup._algorithms.pca.spectrum import Spectrum, Target, find_spectrum
from gpu_unsup._algorithms.scaling import ColumnMoments, column_moments
from gpu_unsup._core.device import Array
from gpu_unsup.kernels.parts import Data, Parts
from gpu_unsup.kernels.placing import measured, refuse_non_finite, within_range
from gpu_unsup.kernels.rows import FLOAT64_RANGE

# A count of axes, a share of the variance for them to exceed, or "mle".
Wanted: TypeAlias = int | float | str

_LARGEST_FULL_SPECTRUM = 2000  # Past this, a share is reached by asking for ever more axes.
_SAFE_TO_DIVIDE = 1e-6


class Request(NamedTuple):
    wanted: Wanted
    is_single: bool  # Whether the data has only float32's digits.
    may_iterate: bool = True
    tol: float = 0.0


class Axes(NamedTuple):
    """On the host. In each direction, the entry of largest magnitude is positive."""

    directions: np.ndarray  # (k, d), orthonormal
    squares: np.ndarray  # (k,), float64: the centred rows' sums of squares along them
    rest: float  # The sum of squares along all others.
    converged: bool = True


def checked_moments(rows: Data) -> ColumnMoments:
    """The moments of unchecked rows. NaN, infinity and values too large or small are refused."""
    moments = column_moments(rows)
    if moments.weight.min() < rows.shape[0]:
        refuse_non_finite(rows)
    if not FLOAT64_RANGE[0] < math.sqrt(moments.variance.max()) < FLOAT64_RANGE[1]:
        within_range(measured(rows))
    return moments


def principal_axes(rows: Data, moments: ColumnMoments, request: Request) -> Axes:
    """The axes of rows that have these moments."""
    if isinstance(rows, Parts) or not rows.is_sparse:
        return axes_about(rows, moments.mean, moments, request)
    (rows, mean), d, wanted = without_offsets(rows, moments), rows.shape[1], request.wanted
    least = wanted if isinstance(wanted, int) else d if wanted == "mle" else 1
    if not max(least, 1) <= np.count_nonzero(moments.variance) < d / 2:
        return axes_about(rows, mean, moments, request)
    # Hashed features leave most columns empty, and each would cost as much as a stored value.
    rows, used = without_empty_columns(rows)
    axes = axes_about(rows, mean[used], ColumnMoments(*(part[used] for part in moments)), request)
    directions = np.zeros((len(axes.directions), d), axes.directions.dtype)
    directions[:, used] = axes.directions
    return axes._replace(directions=directions)


def axes_about(rows: Data, mean: np.ndarray, moments: ColumnMoments, request: Request) -> Axes:
    """The axes of `rows` - `mean`, whose cross product is that of centred data with `moments`."""
    (n_rows, d), n, wanted = rows.shape, int(moments.weight[0]), request.wanted
    diagonal, most = n * moments.variance, min(n, d)
    rank = min(n - 1, n_rows, int(np.count_nonzero(diagonal)))
    if rank == 0 or wanted == 0:
        k = wanted if isinstance(wanted, int) else 1
        return Axes(np.eye(k, d), np.zeros(k), diagonal.sum())

    # A power of two, so that nothing is rounded and float32 can hold the squares.
    unit = 2.0 ** math.frexp(math.sqrt(diagonal.max()))[1]
    matrix, diagonal = centred(rows, mean, unit, turned=n_rows < d), diagonal / unit**2
    kept = partial(_count_kept, wanted, diagonal.sum(), n)
    count = wanted if isinstance(wanted, int) else most
    if isinstance(wanted, float) and matrix.width > _LARGEST_FULL_SPECTRUM:
        count = 32
    while True:
        target = Target(diagonal.sum(), rank, diagonal, count, kept, request.is_single, request.tol)
        spectrum = find_spectrum(matrix, target, may_iterate=request.may_iterate)
        if not isinstance(wanted, float) or count == most or kept(spectrum.values) < count:
            break
        count = min(4 * count, most)

    k = min(kept(spectrum.values), max(rank, 1) if isinstance(wanted, float) else most)
    vectors = (
        _other_side(matrix, spectrum, k, request) if matrix.turned else spectrum.vectors[:k, :]
    )
    rest = spectrum.rest + spectrum.values[k:].sum()
    directions = _signed(rows.device.read(vectors))
    return Axes(directions, spectrum.values[:k] * unit**2, rest * unit**2, spectrum.converged)


def _count_kept(wanted: Wanted, total: float, n: int, values: np.ndarray) -> int:
    if isinstance(wanted, str):
        return most_likely_rank(values, n)
    if isinstance(wanted, float):
        return min(int(np.sum(np.cumsum(values) <= wanted * total)) + 1, len(values))
    return wanted


def _other_side(matrix: Centred, spectrum: Spectrum, k: int, request: Request) -> Array:
    """For wide data, the axes that go with the first `k` eigenvectors of the Gram matrix."""
    device, xp, values = matrix.device, matrix.xp, spectrum.values[:k]
    n_clean = int(np.sum(values >= _SAFE_TO_DIVIDE * values[0]))
    n_real = int(np.count_nonzero(values))
    is_easy = request.is_single and values[n_real - 1] >= 1e-3 * values[0]
    dtype = matrix.rows.dtype if is_easy else xp.float64
    weights = spectrum.vectors[:n_real, :].T / device.put(np.sqrt(values[:n_real]))
    # Small axes have picked up traces of the large ones, and those of no variance are arbitrary.
    return completed(matrix.times(weights, dtype), n_clean, k, device).T


def _signed(directions: np.ndarray) -> np.ndarray:
    directions = np.require(directions, requirements=["C", "O"])  # A GPU's needs no copy.
    # Of entries that differ only by rounding the first decides, so devices agree.
    least = (1 - 1e-10) * np.maximum(directions.max(axis=1), -directions.min(axis=1))[:, None]
    deciding = ((directions >= least) | (directions <= -least)).argmax(axis=1)
    directions *= np.sign(directions[np.arange(len(directions)), deciding])[:, None]
    return directions
