"""Many leading eigenpairs of a positive semidefinite operator that is cheap to apply.

Block Lanczos with thick restarts. Keeping the basis orthogonal costs as much as the operator, so
blocks are narrower than the number of pairs, and each meets the whole basis only once.
"""

from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.blocked import blocks_for, each_block, sum_blocks

_SPARE_BLOCKS = 8
COST_OF_EIGH = 16  # Times the size cubed, in multiply-adds of a large product.
_COST_PER_BASIS_VALUE = 150


class Problem(NamedTuple):
    operator: Callable[[Array], Array]  # From columns of shape (size, b) to their images.
    cost_per_column: float
    size: int
    device: Device
    dtype: Any  # Of the basis.
    tol: float  # Of each residual, as a share of its eigenvalue.


class Pairs(NamedTuple):
    values: np.ndarray  # Float64, descending, on the host.
    vectors: Array  # Orthonormal rows.


class OutOfBudget(Exception):
    """The pairs had not converged when the work allowed was spent. It carries them as they were."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs


def leading_pairs(
    problem: Problem, k: int, width: int, budget: float, known: Pairs | None = None
) -> Pairs:
    """The first `k` pairs, or the `k` that follow those `known`; all within `size` / 4.

    Blocks of `width` vectors see at most that many copies of an eigenvalue. If they see as many,
    the search is made again with blocks that can miss none.
    """
    pairs = _search(problem, k, width, budget, known)
    if width < k:
        first, last = pairs.values[: 1 - width], pairs.values[width - 1 :]
        if ((first - last <= problem.tol * first) & (last > (1 + problem.tol) * last[-1])).any():
            return _search(problem, k, k, budget, known)
    return pairs


def _search(problem: Problem, k: int, width: int, budget: float, known: Pairs | None) -> Pairs:
    device, xp, rng = problem.device, problem.device.xp, np.random.default_rng(0)
    n_known = 0 if known is None else len(known.values)
    most = min(2 * k + _SPARE_BLOCKS * width, problem.size - n_known - 2 * width)
    basis = _Basis(device.empty((n_known + most + width, problem.size), problem.dtype), device)
    if known is not None:
        basis.append(xp.astype(known.vectors, problem.dtype))
    projected = np.zeros((most + width, most + width))  # The operator in the basis: its lower half.
    eps = float(xp.finfo(problem.dtype).eps)
    block = basis.orthonormal(basis.noise(width, rng), rng)
    linked, spent, checked_at = n_known, 0.0, 0.0

    while True:
        basis.append(block)
        size = basis.size - n_known
        image = xp.astype(problem.operator(block.T), problem.dtype, copy=False).T
        # But for rounding, the image has no part along earlier blocks.
        image, overlaps = basis.remove_from(image, linked)
        projected[size - width : size, linked - n_known : size] = device.read(overlaps)
        if n_known:
            image = basis.remove_from(image, 0)[0]
        block, linked = basis.orthonormal(image, rng), basis.size - width

        spent += width * problem.cost_per_column + _COST_PER_BASIS_VALUE * basis.size * problem.size
        is_full = size + width > most
        if not is_full and (size < k or spent - checked_at < 4 * COST_OF_EIGH * size**3):
            continue
        values, rotation = np.linalg.eigh(projected[:size, :size])
        values, rotation, checked_at = values[::-1], rotation[:, ::-1].T, spent
        residuals = np.linalg.norm(rotation[:k, -width:] @ device.read(image @ block.T), axis=1)
        # What the known pairs leave is applied with an error between their size and its own.
        top = values[0] if known is None else np.sqrt(known.values[0] * abs(values[0]))
        converged = (residuals <= problem.tol * values[:k] + 4 * eps * top).all()
        if converged or spent > budget:
            pairs = Pairs(values[:k], basis.combined(rotation[:k], n_known))
            if converged:
                return pairs
            raise OutOfBudget(pairs)
        if is_full:
            n_kept = min(k + (size - k) // 3, most - width)
            kept, basis.size = basis.combined(rotation[:n_kept], n_known), n_known
            basis.append(kept)
            projected[:], linked = 0.0, n_known
            projected[:n_kept, :n_kept] = np.diag(values[:n_kept])


class _Basis:
    """Orthonormal rows, in the first `size` lines of `space`."""

    def __init__(self, space: Array, device: Device) -> None:
        self._space, self._device, self._xp, self.size = space, device, device.xp, 0

    def _blocks(self, first: int) -> list[tuple[int, int]]:
        return blocks_for(self._device, self._space.shape[1], 4 * (self.size - first), 2048)

    def _typed(self, array: Array) -> Array:
        return self._xp.astype(array, self._space.dtype, copy=False)

    def noise(self, n_rows: int, rng: np.random.Generator) -> Array:
        return self._typed(self._device.put(rng.random((n_rows, self._space.shape[1])) - 0.5))

    def append(self, rows: Array) -> None:
        self._space[self.size : self.size + rows.shape[0], :] = rows
        self.size += rows.shape[0]

    def combined(self, weights: np.ndarray, first: int) -> Array:
        """`weights` times the rows from `first` on."""
        return self._combined(self._typed(self._device.put(weights)), first)

    def _combined(self, weights: Array, first: int) -> Array:
        rows = self._space[first : self.size, :]
        out = self._device.empty((weights.shape[0], rows.shape[1]), rows.dtype)

        def combine(start: int, stop: int) -> None:
            out[:, start:stop] = weights @ rows[:, start:stop]

        each_block(self._device, combine, self._blocks(first))
        return out

    def remove_from(self, block: Array, first: int) -> tuple[Array, Array]:
        """`block` less its parts along the rows from `first` on, and the sizes of those parts."""
        rows = self._space[first : self.size, :]

        def overlap(start: int, stop: int) -> Array:
            return block[:, start:stop] @ rows[:, start:stop].T

        overlaps = sum_blocks(self._device, overlap, self._blocks(first))
        return block - self._combined(self._typed(overlaps), first), overlaps

    def orthonormal(self, block: Array, rng: np.random.Generator) -> Array:
        """Orthonormal rows outside the basis that span the rest of `block`, and else are random."""
        device, eps = self._device, float(self._xp.finfo(block.dtype).eps)
        for attempt in count():
            squares, rotation = np.linalg.eigh(device.read(block @ block.T).astype(np.float64))
            lengths = np.sqrt(np.maximum(squares, eps * squares[-1] + eps**4))
            block = self._typed(device.put((rotation / lengths).T)) @ block
            if attempt and squares[0] > 0.25 and squares[-1] < 4:  # Nothing cancelled.
                break
            if attempt >= 2:
                block += eps * self.noise(block.shape[0], rng)
            if self.size:
                block = self.remove_from(block, 0)[0]
        return block
