"""The CPU bodies of the mesh. The four nodes along the last axis make one vector."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from scipy import fft

from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks
from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, helper, kernel
from gpu_unsup.kernels.cpu.point_vectors import quad
from gpu_unsup.kernels.cpu.vectors import Vector, fma, lane, load, store, total
from gpu_unsup.kernels.forces import Field
from gpu_unsup.kernels.mesh import Costs, Mesh, Reading, blur

COSTS = Costs(
    pair=(0.25, 0.3, 0.5),
    near_pair=(0.5, 0.6, 1.0),
    node=7,
    mesh=300_000,
    sorted_point=150,
    sort=0,
    period_for=lambda span, d: 2 * fft.next_fast_len(span, real=True),
    longest_period=2**26,
)
_NODES_PER_BLOCK = 2**16  # A block's transform stays in the cache.


@helper
def _locate(shape: tuple[int, ...], scale: Any, points: np.ndarray, i: int, back: int) -> Any:
    """On an axis counted from the last, a point's first node, 4 shares, their slopes and ripple."""
    if back >= len(shape):
        return 0, quad(1, 0, 0, 0), quad(0, 0, 0, 0), np.float32(0)
    axis = len(shape) - 1 - back
    room = np.float32(shape[axis] - 3)
    place = points[i, axis] * scale + room * np.float32(0.5)
    place = min(place, room) if place > 0 else np.float32(0)
    node = min(int(place), shape[axis] - 4)
    cubic, square = quad(-1 / 6, 1 / 2, -1 / 2, 1 / 6), quad(1 / 2, -1, 1 / 2, 0)
    t, one, linear = place - np.float32(node), np.float32(1), quad(-1 / 2, 0, 1 / 2, 0)
    shares = fma(fma(fma(cubic, t, square), t, linear), t, quad(1 / 6, 2 / 3, 1 / 6, 0))
    return (
        node,
        shares,
        fma(fma(cubic * 3, t, square * 2), t, linear),
        t * (one - t) * (one - t - t),
    )


@kernel
def _spread(shape: tuple[int, ...], scale: Any, points: np.ndarray, nodes: np.ndarray) -> None:
    d = len(shape)
    for i in range(points.shape[0]):
        x, along_x, _, _ = _locate(shape, scale, points, i, 0)
        y, along_y, _, _ = _locate(shape, scale, points, i, 1)
        z, along_z, _, _ = _locate(shape, scale, points, i, 2)
        for c in range(4 if d > 2 else 1):
            for b in range(4 if d > 1 else 1):
                at = ((z + c) * shape[max(d - 2, 0)] + y + b) * shape[-1] + x
                share = lane(along_y, b) * lane(along_z, c)
                store(nodes, at, fma(along_x, share, load(nodes, at, along_x)))


def _shares(points: np.ndarray, mesh: Mesh) -> np.ndarray:
    """Fixed blocks of points fill meshes of their own, which are added in order."""
    n, size, scale = len(points), math.prod(mesh.shape), np.float32(1 / mesh.spacing)
    n_parts = min(1 << (n // max(size // 8, 2**14)).bit_length() >> 1, 8) or 1
    parts = np.zeros((n_parts, *mesh.shape), np.float32)
    spans = [(part, *span) for part, span in enumerate(row_blocks(n, ceil_div(n, n_parts)))]
    for_each(lambda part, i, j: _spread(mesh.shape, scale, frozen(points[i:j]), parts[part]), spans)
    return parts.sum(axis=0) if n_parts > 1 else parts[0]


def convolver(
    similarity: np.ndarray, mesh: Mesh, device: Device
) -> Callable[[np.ndarray], np.ndarray]:
    halves = [np.arange(count) for count in similarity.shape]
    spectrum = fft.dctn(similarity, type=1)
    spectrum /= reduce(np.multiply.outer, [blur(half / half[-1] / 2) for half in halves])
    mirrored = [np.r_[half, half[-2:0:-1]] for half in halves[:-1]]
    spectrum = spectrum.astype(np.float32)[np.ix_(*mirrored)]
    period = tuple(2 * count - 2 for count in similarity.shape)
    return lambda points: _convolved(_shares(points, mesh), spectrum, period)


def _convolved(nodes: np.ndarray, spectrum: np.ndarray, period: tuple[int, ...]) -> np.ndarray:
    """One axis at a time, which skips the lines that hold only padding, in fixed blocks."""
    lines, length, inner = nodes.reshape(-1, nodes.shape[-1]), period[-1], range(nodes.ndim - 1)
    waves, out = np.empty((len(lines), spectrum.shape[-1]), np.complex64), np.empty_like(lines)

    def forward(i: int, j: int) -> None:
        waves[i:j] = fft.rfft(lines[i:j], length)

    def across(i: int, j: int) -> None:
        block = slab = waves.reshape(*nodes.shape[:-1], -1)[..., i:j]
        for axis in inner:
            block = fft.fft(block, period[axis], axis)
        block *= spectrum[..., i:j]
        for axis in reversed(inner):
            block = fft.ifft(block, axis=axis, overwrite_x=True)
            block = block[(slice(None),) * axis + (slice(nodes.shape[axis]),)]
        slab[...] = block

    def back(i: int, j: int) -> None:
        out[i:j] = fft.irfft(waves[i:j], length)[:, : lines.shape[1]]

    def blocks(count: int, size: int) -> list[tuple[int, int]]:
        n_blocks = ceil_div(count * size, _NODES_PER_BLOCK)
        return row_blocks(count, round_up(count / (n_blocks + n_blocks % 2 * (n_blocks > 1)), 8))

    for_each(forward, blocks(len(lines), length))
    for_each(across, blocks(waves.shape[1], math.prod(period[:-1])))
    for_each(back, blocks(len(lines), length))
    return out.reshape(nodes.shape)


@kernel
def _sample(
    shape: tuple[int, ...],
    numbers: tuple[np.float32, ...],
    nodes: np.ndarray,
    queries: np.ndarray,
    field: Field,
    start: int,
    stop: int,
) -> None:
    d, (scale, level, slope, ripple) = len(shape), numbers
    for i in range(start, stop):
        x, along_x, slopes_x, ripple_x = _locate(shape, scale, queries, i, 0)
        y, along_y, slopes_y, ripple_y = _locate(shape, scale, queries, i, 1)
        z, along_z, slopes_z, ripple_z = _locate(shape, scale, queries, i, 2)
        value: Vector = quad(0, 0, 0, 0)
        by_y = by_z = value
        for c in range(4 if d > 2 else 1):
            for b in range(4 if d > 1 else 1):
                line = load(nodes, ((z + c) * shape[max(d - 2, 0)] + y + b) * shape[-1] + x, value)
                value = fma(line, lane(along_y, b) * lane(along_z, c), value)
                by_y = fma(line, lane(slopes_y, b) * lane(along_z, c), by_y)
                by_z = fma(line, lane(along_y, b) * lane(slopes_z, c), by_z)
        field.potentials[i] = total(value * along_x) + level
        field.pushes[i, d - 1] = slope * (total(value * slopes_x) + ripple * ripple_x)
        if d > 1:
            field.pushes[i, d - 2] = slope * (total(by_y * along_x) + ripple * ripple_y)
        if d > 2:
            field.pushes[i, d - 3] = slope * (total(by_z * along_x) + ripple * ripple_z)


def sample(
    nodes: np.ndarray,
    mesh: Mesh,
    queries: np.ndarray,
    reading: Reading,
    field: Field,
    device: Device,
) -> None:
    numbers = tuple(map(np.float32, (1 / mesh.spacing, *reading)))
    inputs = mesh.shape, numbers, nodes, frozen(queries), field
    for_each(lambda i, j: _sample(*inputs, i, j), split_rows(len(queries), 3 ** (nodes.ndim + 1)))
