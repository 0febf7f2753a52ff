"""The largest eigenpairs of a symmetric operator, by block Lanczos with thick restarts.

Wide blocks take the fewest passes, and suit an operator whose cost is mostly per pass. Narrow ones
take the fewest columns. Problems the size of the basis are solved on the host.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpu_unsup._core.blas import single_threaded_blas
from gpu_unsup._core.blocks import working_memory
from gpu_unsup._core.device import Array, Device
from gpu_unsup.kernels.blocked import Blocks, blocks_for, each_block, sum_blocks

# From columns of shape (size, b), in any layout, to their images.
Operator: TypeAlias = Callable[[Array], Array]

# Costs are in the multiply-adds that a large float32 product does in the same time.
COST_OF_EIGH, COST_OF_FEW_PAIRS = 16, 6  # Times the size cubed.
_COST_PER_BASIS_VALUE, _COST_PER_STEP = 150, 1e7
_MOST_ORTHOGONALISATIONS = 8


class Problem(NamedTuple):
    """A pair has converged when |A x - value x| <= `tol` |value| + `noise`, but for rounding."""

    operator: Operator
    size: int
    width: int  # Of a block: at most `size` / 4.
    cost: float  # Of a pass: applying the operator to one block.
    device: Device
    dtype: Any  # Of the basis.
    tol: float
    noise: float = 0.0  # The operator's own error on a unit vector.
    may_give_up: bool = False  # As soon as the passes that are allowed look too few.

    def cost_of_step(self, n_vectors: float) -> float:
        return self.cost + _COST_PER_STEP + _COST_PER_BASIS_VALUE * n_vectors * self.size

    def passes_within(self, budget: float, k: int) -> int:
        return int(budget / self.cost_of_step(1.5 * k + 5 * self.width))

    def usual_cost(self, k: int) -> float:
        """Of finding `k` pairs of a falling spectrum, with a few solutions of the whole basis."""
        steps = (10 + 4 * k / self.width) * self.cost_of_step(1.5 * k + 5 * self.width)
        return steps + 3 * COST_OF_EIGH * (2 * k + 8 * self.width) ** 3


class Pairs(NamedTuple):
    values: np.ndarray  # Float64, descending, on the host.
    vectors: Array  # Orthonormal rows.
    converged: bool = True


@single_threaded_blas()
def largest_eigenpairs(
    problem: Problem,
    k: int,
    max_passes: int,
    *,
    start: Array | None = None,
    known: Pairs | None = None,
) -> Pairs:
    """The `k` algebraically largest pairs, or the `k` after those `known`; all within `size` / 4.

    `start` is a block of columns of any rank; the default is random. The host waits a few times a
    pass.
    """
    pairs, slack = _search(problem, k, max_passes, start, known)
    # Blocks see no more copies of an eigenvalue than they are wide. If they see that many, the
    # search is made again with blocks that can miss none.
    if pairs.converged and (width := problem.width) < k:
        first, last, slack = (
            pairs.values[: 1 - width],
            pairs.values[width - 1 :],
            slack[width - 1 :],
        )
        if ((first - last <= 2 * slack) & (last > last[-1] + 2 * slack)).any():
            wide = problem._replace(width=k, cost=problem.cost * k / width)
            return _search(wide, k, max(2, max_passes * width // k), None, known)[0]
    return pairs


def _search(
    problem: Problem, k: int, max_passes: int, start: Array | None, known: Pairs | None
) -> tuple[Pairs, np.ndarray]:
    """The pairs, and the residual that each was allowed."""
    device, width = problem.device, problem.width
    n_known = 0 if known is None else len(known.values)
    most = _most_vectors(problem, k, max_passes, n_known)
    basis = _Basis(device.empty((n_known + most, problem.size), problem.dtype), device)
    if known is not None:
        basis.append(known.vectors)
    projected = np.zeros((most, most))  # The operator in the basis: its lower half.
    block = basis.orthonormal(basis.noise(width) if start is None else start.T)
    linked, unchecked_cost, n_passes = n_known, 0.0, 0

    while True:
        basis.append(block)
        size, n_passes = basis.size - n_known, n_passes + 1
        # But for rounding, the image has no part along earlier blocks.
        image, overlaps = basis.remove_from(basis.typed(problem.operator(block.T)).T, linked)
        projected[size - width : size, linked - n_known : size] = device.read(overlaps)
        if n_known:
            image = basis.remove_from(image, 0)[0]
        block, linked = basis.orthonormal(image), basis.size - width

        unchecked_cost += problem.cost_of_step(basis.size)
        is_full, is_last = size + width > most, n_passes >= max_passes
        if size < k or not (is_full or is_last or unchecked_cost >= 4 * COST_OF_EIGH * size**3):
            continue
        values, rotation = np.linalg.eigh(projected[:size, :size])
        values, rotation, unchecked_cost = values[::-1], rotation[:, ::-1].T, 0.0
        residuals = np.linalg.norm(rotation[:k, -width:] @ device.read(image @ block.T), axis=1)
        # What the known pairs leave is applied with an error between their size and its own.
        top = abs(values).max()
        top = top if known is None else np.sqrt(known.values[0] * top)
        slack = problem.tol * abs(values[:k]) + problem.noise + 4 * basis.eps * top
        converged = bool((residuals <= slack).all())
        n_left = _passes_left(values, residuals, slack, width) if problem.may_give_up else 0
        if converged or is_last or n_passes + n_left > max_passes:
            return Pairs(values[:k], basis.combined(rotation[:k], n_known), converged), slack
        if is_full:
            n_kept = min(k + (size - k) // 3, most - width)
            kept, basis.size = basis.combined(rotation[:n_kept], n_known), n_known
            basis.append(kept)
            projected[:], linked = 0.0, n_known
            projected[:n_kept, :n_kept] = np.diag(values[:n_kept])


def _passes_left(values: np.ndarray, residuals: np.ndarray, slack: np.ndarray, width: int) -> float:
    """A forecast by Chebyshev's bound, from the gaps to the first value that a block cannot hold.

    It can be out by a factor of two, and is 0 if the basis is too small to tell.
    """
    k = len(residuals)
    if len(values) < k + 2 * width or not values[k - 1 + width] > values[-1]:
        return 0.0
    gaps = (values[:k] - values[k - 1 + width]) / (values[k - 1 + width] - values[-1])
    with np.errstate(all="ignore"):
        passes = np.log(residuals / slack) / np.arccosh(1 + 2 * gaps)
    return passes.max(where=residuals > slack, initial=0)


def _most_vectors(problem: Problem, k: int, max_passes: int, n_known: int) -> int:
    size, width = problem.size, problem.width
    affordable = max(working_memory() // (32 * size), 2 * max(k, width) + 2 * width)
    return min(
        2 * k + 8 * width, affordable, k + (max_passes + 1) * width, size - n_known - 2 * width
    )


def stored_times(matrix: Array, device: Device, columns: Array) -> Array:
    """`matrix @ columns` as float64, multiplied in the matrix's dtype."""
    xp, (m, n) = device.xp, matrix.shape
    rounded = xp.astype(columns, matrix.dtype, copy=False)
    out = device.empty((m, columns.shape[1]), xp.float64)

    def multiply(start: int, stop: int) -> None:
        out[start:stop, :] = xp.astype(matrix[start:stop, :] @ rounded, xp.float64, copy=False)

    each_block(device, multiply, blocks_for(device, m, 2 * n, least_rows=192))
    return out


def completed(columns: Array, n_clean: int, k: int, device: Device) -> Array:
    """`k` orthonormal columns. The first `n_clean` given are so already; any lacking are random."""
    xp, (n, n_given) = device.xp, columns.shape
    if n_clean == k:
        return columns
    noise = device.put(np.random.default_rng(0).standard_normal((n, k - n_given)))
    head, tail = columns[:, :n_clean], xp.astype(noise, columns.dtype)
    if n_clean < n_given:
        tail = xp.concat([columns[:, n_clean:], tail], axis=1)
    for _ in range(2):
        tail = xp.linalg.qr(tail - head @ (head.T @ tail))[0]
    return xp.concat([head, tail], axis=1)


class _Basis:
    """Orthonormal rows, in the first `size` lines of `space`."""

    def __init__(self, space: Array, device: Device) -> None:
        self._space, self._device, self._rng = space, device, np.random.default_rng(0)
        limits = device.xp.finfo(space.dtype)
        self.size, self.eps, self._tiny = 0, float(limits.eps), float(limits.smallest_normal)

    def _blocks(self, first: int) -> Blocks:
        return blocks_for(self._device, self._space.shape[1], 4 * (self.size - first), 2048)

    def typed(self, array: Array) -> Array:
        return self._device.xp.astype(array, self._space.dtype, copy=False)

    def noise(self, n_rows: int) -> Array:
        return self.typed(self._device.put(self._rng.random((n_rows, self._space.shape[1])) - 0.5))

    def append(self, rows: Array) -> None:
        self._space[self.size : self.size + rows.shape[0], :] = self.typed(rows)
        self.size += rows.shape[0]

    def combined(self, weights: np.ndarray, first: int) -> Array:
        """`weights` times the rows from `first` on."""
        rows = self._space[first : self.size, :]
        return self._combined(self._device.put(weights), rows, self._blocks(first))

    def _combined(self, weights: Array, rows: Array, blocks: Blocks) -> Array:
        weights = self.typed(weights)
        out = self._device.empty((weights.shape[0], rows.shape[1]), rows.dtype)

        def combine(start: int, stop: int) -> None:
            out[:, start:stop] = weights @ rows[:, start:stop]

        each_block(self._device, combine, blocks)
        return out

    def remove_from(self, block: Array, first: int) -> tuple[Array, Array]:
        """`block` less its parts along the rows from `first` on, and the sizes of those parts."""
        rows, blocks = self._space[first : self.size, :], self._blocks(first)

        def overlap(start: int, stop: int) -> Array:
            return block[:, start:stop] @ rows[:, start:stop].T

        overlaps = sum_blocks(self._device, overlap, blocks)
        return block - self._combined(overlaps, rows, blocks), overlaps

    def orthonormal(self, block: Array) -> Array:
        """Orthonormal rows outside the basis that span the rest of `block`, and else are random."""
        device = self._device
        for attempt in range(_MOST_ORTHOGONALISATIONS):
            squares, rotation = np.linalg.eigh(device.read(block @ block.T).astype(np.float64))
            lengths = np.sqrt(np.maximum(squares, self.eps * squares[-1] + self._tiny))
            block = self.typed(device.put((rotation / lengths).T)) @ block
            if attempt and squares[0] > 0.25 and squares[-1] < 4:  # Nothing cancelled.
                break
            if attempt >= 2:
                block += self.eps * self.noise(block.shape[0])
            if self.size:
                block = self.remove_from(block, 0)[0]
        return block
