"""The leading eigenpairs of A.T @ A, for a centred matrix A that is at least as long as it is wide.

Each route starts in the cheapest arithmetic that might do, and moves on if it finds a wanted
eigenvalue, or the sum of the others, too small for that arithmetic to resolve.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._algorithms.eigen import (
    COST_OF_EIGH,
    COST_OF_FEW_PAIRS,
    Pairs,
    Problem,
    largest_eigenpairs,
    stored_times,
)
from gpu_unsup._algorithms.pca.centred import Centred
from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.symmetric import is_quickly_solved, top_eigenpairs

# The least share of the largest eigenvalue that is resolved: by float32 products, and by float64
# products to the digits that float32 data and float64 data deserve.
_RESOLVED_IN_SINGLE, _RESOLVED_FOR_SINGLE, _RESOLVED_IN_DOUBLE = 1e-3, 1e-11, 1e-8
_NULL = 1e-29  # Below this share, a singular value is float64's rounding.
_SINGLE_TOL, _DOUBLE_TOL = 1e-5, 1e-10
_LEAST_COST_FOR_SINGLE, _LEAST_WIDTH_FOR_SINGLE = 1e8, 16
_COST_TO_CHECK = 4e7  # Whether a step has converged, which counts where passes are cheap.
_MOST_COLUMNS = 30_000  # That an iteration with no alternative may apply its operator to.


class Target(NamedTuple):
    """What is known of the spectrum beforehand, and how much of it is wanted."""

    total: float  # The sum of all eigenvalues.
    rank: int  # At least the number that are not zero.
    diagonal: np.ndarray  # The columns' sums of squares, which have that total too.
    k: int  # How many to find.
    kept: Callable[[np.ndarray], int]  # From the values found, how many of them matter.
    is_single: bool  # Whether the data has only float32's digits.
    tol: float = 0.0


class Spectrum(NamedTuple):
    values: np.ndarray  # Descending; the unresolvable are exactly 0.
    vectors: Array  # Orthonormal rows.
    rest: float  # The sum of the other eigenvalues.
    converged: bool = True


def find_spectrum(matrix: Centred, target: Target, *, may_iterate: bool) -> Spectrum:
    """By the direct route or by iteration, whichever the shape makes cheaper."""
    k, size = target.k, matrix.width
    if is_quickly_solved(size, matrix.device):
        return _direct(matrix, target)
    cost_to_decompose = COST_OF_EIGH * size**2 * min(size, 8 * k + 200)  # At worst; often half.
    fits = 32 * size**2 <= working_memory()
    width = 8 if matrix.rows.is_sparse else max(16, min(k // 2, 48))
    problem = Problem(
        partial(matrix.cross_times, dtype=matrix.xp.float64),
        size,
        width,
        matrix.cost_of_cross_times(width),
        matrix.device,
        matrix.xp.float64,
        _DOUBLE_TOL,
        may_give_up=fits,
    )
    gain = (matrix.cost_of_cross() + cost_to_decompose / 2) / problem.usual_cost(k)
    if size >= (8 if fits else 4) * k and ((may_iterate and gain > 1) or not fits):
        budget = matrix.cost_of_cross() + cost_to_decompose
        if not fits:
            budget = (problem.cost / width + 100 * k * size) * _MOST_COLUMNS
        spectrum = _iterated(matrix, target, problem, budget, may_repeat=gain > 2 or not fits)
        if spectrum.converged or not fits:
            return spectrum
    return _direct(matrix, target)


def _finished(pairs: Pairs, target: Target, rest: float | None = None) -> Spectrum:
    values = np.where(pairs.values > _NULL * pairs.values[0], pairs.values, 0.0)
    values[target.rank :] = 0.0
    if rest is None:
        rest = target.total - values.sum()
    has_rest = len(values) < target.rank and rest > _NULL * values[0]
    return Spectrum(values, pairs.vectors, rest if has_rest else 0.0, pairs.converged)


def _smallest_that_matters(values: np.ndarray, target: Target) -> float:
    kept = min(target.kept(values), target.rank)
    rest = target.total - values[:kept].sum() if kept < target.rank else np.inf
    return min(values[max(kept, 1) - 1], rest)


def _single_might_do(matrix: Centred, target: Target) -> bool:
    if not target.is_single or matrix.width < _LEAST_WIDTH_FOR_SINGLE:
        return False
    # The columns' own spreads are a fair guess at the eigenvalues.
    guess = np.sort(target.diagonal)[::-1][: target.k]
    is_even = _smallest_that_matters(guess, target) >= _RESOLVED_IN_SINGLE * guess[0]
    return is_even and matrix.cost_of_cross() > _LEAST_COST_FOR_SINGLE


def _direct(matrix: Centred, target: Target) -> Spectrum:
    device, xp = matrix.device, matrix.xp
    if _single_might_do(matrix, target):
        pairs = _pairs_of(matrix.cross(xp.float32), target.k, _SINGLE_TOL / 10, device)
        # Rounding errors are independent, so they add up more slowly than the columns do.
        scale = np.sqrt(pairs.values[0] * max(target.diagonal.max(), target.total / matrix.width))
        if _smallest_that_matters(pairs.values, target) >= _RESOLVED_IN_SINGLE * scale:
            return _finished(pairs, target)
    cross = matrix.cross(xp.float64)
    pairs = _pairs_of(cross, target.k, _DOUBLE_TOL, device)
    resolved = _RESOLVED_FOR_SINGLE if target.is_single else _RESOLVED_IN_DOUBLE
    if _smallest_that_matters(pairs.values, target) >= resolved * pairs.values[0]:
        return _finished(pairs, target)
    if len(pairs.values) < matrix.width:
        pairs = _pairs_of(cross, matrix.width, _DOUBLE_TOL, device)
    return _from_square_root(matrix, pairs.vectors, target)


def _from_square_root(matrix: Centred, basis: Array, target: Target) -> Spectrum:
    """An SVD's accuracy from two products. Along the rows of `basis`, the rough eigenvectors, A has
    nearly orthogonal columns, whose cross product loses nothing once each is scaled to length 1.
    Its square root is to A what the R of a QR factorisation is.
    """
    device, k = matrix.device, target.k
    cross = device.read(matrix.cross(matrix.xp.float64, basis.T))
    lengths = np.sqrt(np.diagonal(cross))
    divisors = np.where(lengths > 0, lengths, 1.0)
    values, vectors = np.linalg.eigh(cross / divisors / divisors[:, None])
    _, singular, rotation = np.linalg.svd((vectors * np.sqrt(values.clip(0))).T * lengths)
    squares = np.where(singular**2 > _NULL * singular[0] ** 2, singular**2, 0.0)
    return _finished(
        Pairs(squares[:k], device.put(rotation[:k]) @ basis), target, squares[k:].sum()
    )


def _iterated(
    matrix: Centred, target: Target, problem: Problem, budget: float, *, may_repeat: bool
) -> Spectrum:
    """Unless it `may_repeat` in float64, a search that float32 cannot resolve has not converged."""
    xp, k = matrix.xp, target.k

    def search(dtype: Any, tol: float, count: int, known: Pairs | None = None) -> Pairs:
        operator = partial(matrix.cross_times, dtype=dtype)
        typed = problem._replace(operator=operator, dtype=dtype, tol=max(tol, target.tol))
        return largest_eigenpairs(typed, count, problem.passes_within(budget, k), known=known)

    if _single_might_do(matrix, target):
        pairs = search(xp.float32, _SINGLE_TOL, k)
        least = _smallest_that_matters(pairs.values, target)
        if not pairs.converged or least >= _RESOLVED_IN_SINGLE * pairs.values[0]:
            return _finished(pairs, target)
        if not may_repeat:
            return _finished(pairs._replace(converged=False), target)

    tol = _SINGLE_TOL**1.5 if target.is_single else _DOUBLE_TOL
    pairs, n_known = search(xp.float64, tol, k), 0
    # Pairs that are lost beside the largest are sought again, without those that were resolved.
    while pairs.converged and pairs.values[n_known] > _NULL * pairs.values[0]:
        found = pairs.values[n_known:]
        n_known += int(np.sum(found >= _RESOLVED_IN_DOUBLE * found[0]))
        if n_known >= min(k, target.rank):
            break
        known = Pairs(pairs.values[:n_known], pairs.vectors[:n_known, :])
        values, vectors, converged = search(xp.float64, tol, k - n_known, known)
        pairs = Pairs(np.r_[known.values, values], xp.concat([known.vectors, vectors]), converged)
    is_rest_lost = (
        k < target.rank and pairs.values.sum() > (1 - _RESOLVED_FOR_SINGLE) * target.total
    )
    if is_rest_lost and matrix.length * matrix.width * k < budget:
        return _finished(pairs, target, matrix.squares_outside(pairs.vectors))
    return _finished(pairs, target)


def _pairs_of(cross: Array, k: int, tol: float, device: Device) -> Pairs:
    """The first `k` pairs of a stored matrix."""
    size = cross.shape[0]
    if size >= 12 * k and not is_quickly_solved(size, device):
        operator, cost = partial(stored_times, cross, device), 32 * size**2 + _COST_TO_CHECK
        problem = Problem(operator, size, 8, cost, device, cross.dtype, tol, may_give_up=True)
        pairs = largest_eigenpairs(
            problem, k, problem.passes_within(COST_OF_FEW_PAIRS * size**3, k)
        )
        if pairs.converged:
            return pairs
    values, vectors = top_eigenpairs(cross, k, device)
    return Pairs(values, vectors.T)
