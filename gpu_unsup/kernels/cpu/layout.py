"""The CPU body of `moved`. A lane is a vertex.

A pull is a long chain of dependent operations, so several panels take each step side by side.
"""

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, helper, kernel
from gpu_unsup.kernels.cpu.panels import new_vectors, panel_lanes
from gpu_unsup.kernels.cpu.power import power
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    first_lanes,
    fma,
    gather,
    item,
    lane_numbers,
    load,
    load_where,
    maximum,
    minimum,
    put,
    splat,
    store,
)
from gpu_unsup.kernels.layout import Epoch, Forces

_LANES = panel_lanes(np.float32)
_GROUP = 8 * _LANES  # Vertices
_LEAST_SQUARE = 1e-20


@helper
def _add_forces(gaps: np.ndarray, scales: np.ndarray, c: int, size: int, to: np.ndarray) -> None:
    """`scales` holds the factor for each vertex's gap, and after them the rate."""
    rate = item(scales, _GROUP)
    for column in range(c):
        for lane in range(0, size, _LANES):
            at = column * _GROUP + lane
            force = minimum(maximum(load(gaps, at, to) * load(scales, lane, to), -4), 4)
            store(to, at, fma(force, rate, load(to, at, to)))


@helper
def _note_gap(own: np.ndarray, at: int, other: Vector, gaps: np.ndarray, square: Vector) -> Vector:
    gap = load(own, at, own) - other
    store(gaps, at, gap)
    return fma(gap, gap, square)


@kernel
def _move(
    positions: np.ndarray,
    anchors: np.ndarray,
    partners: np.ndarray,
    epoch: Epoch,
    forces: Forces,
    scratch: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    (n, c), (a, b, repulsion), crowd = positions.shape, forces, epoch.crowd
    own, pushed, gaps = scratch[0], scratch[1], scratch[2]
    scales = scratch[3]
    put(scales, _GROUP, epoch.rate)
    for first in range(start, stop, _GROUP):
        size, home = min(_GROUP, stop - first), first % epoch.period
        for lane in range(0, size, _LANES):
            vertices = minimum(lane_numbers(own) + lane, size - 1) * c
            for column in range(c):
                store(own, column * _GROUP + lane, gather(positions, first * c + column, vertices))

        for turn in range(len(epoch.slots)):
            for pull in range(epoch.slots.shape[1]):
                line = epoch.slots[turn, pull] * n + first
                for lane in range(0, size, _LANES):
                    others = load_where(partners, line + lane, first_lanes(size - lane, own)) * c
                    square = splat(_LEAST_SQUARE, own)
                    for column in range(c):
                        other = gather(anchors, column, others)
                        square = _note_gap(own, column * _GROUP + lane, other, gaps, square)
                    store(scales, lane, square)
                for lane in range(0, size, _LANES):
                    square = load(scales, lane, own)
                    odds = power(square, b) * a
                    store(scales, lane, odds * (-2 * b) / fma(odds, square, square))
                _add_forces(gaps, scales, c, size, own)

            for at in range(0, c * _GROUP, _LANES):
                store(pushed, at, load(own, at, own))
            for push in range(epoch.offsets.shape[1]):
                offset, place = epoch.offsets[turn, push], home
                for lane in range(0, size, _LANES):
                    square = splat(_LEAST_SQUARE, own)
                    for column in range(c):
                        at = column * crowd.shape[1] + place + offset
                        is_shared = epoch.period == 1
                        other = splat(item(crowd, at), own) if is_shared else load(crowd, at, own)
                        square = _note_gap(own, column * _GROUP + lane, other, gaps, square)
                    store(scales, lane, square)
                    place = place + _LANES if place + _LANES < epoch.period else 0
                for lane in range(0, size, _LANES):
                    square = load(scales, lane, own)
                    damping = fma(power(square, b), a, 1) * (square + 0.001)
                    store(scales, lane, 2 * repulsion * b / damping)
                _add_forces(gaps, scales, c, size, pushed)
            own, pushed = pushed, own

        for vertex in range(size):
            for column in range(c):
                put(out, (first + vertex) * c + column, item(own, column * _GROUP + vertex))


def moved(
    positions: np.ndarray,
    anchors: np.ndarray,
    partners: np.ndarray,
    epoch: Epoch,
    forces: Forces,
    device: Device,
) -> np.ndarray:
    (n, c), out = positions.shape, np.empty_like(positions)
    arguments = frozen(positions), frozen(anchors), partners, epoch, forces

    def run(start: int, stop: int) -> None:
        scratch = new_vectors(4 * (c + 1) * _GROUP // _LANES, np.float32).reshape(4, -1)
        _move(*arguments, scratch, start, stop, out)

    for_each(run, split_rows(n, (epoch.slots.size + epoch.offsets.size) * (1 + c / 2), _GROUP))
    return out
