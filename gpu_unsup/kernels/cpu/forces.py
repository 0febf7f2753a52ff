"""The CPU bodies of t-SNE's forces. Each query's sums have one owner, and lanes take its pairs.

The length of the tuple `axes` tells the compiler the width: 1, 2, 3, or 4 for any more. The sums
of three axes stay in registers, and those of any more in `spill`, a vector for each axis.
"""

import numpy as np

from gpu_unsup._core.device import Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup._core.pool import for_each, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, helper, kernel
from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES
from gpu_unsup.kernels.cpu.point_vectors import gather_points, log
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    first_lanes,
    fma,
    gather,
    lane_numbers,
    lanes_of,
    load,
    prefetch,
    select,
    splat,
    sqrt,
    store,
    total,
)
from gpu_unsup.kernels.forces import LEAST_NORMALIZER, Cells, Field, Motion, Pace, freedom_in

_NOTHING = np.empty((0, 1), np.float32)
_LANES = PANEL_BYTES // 4
_AHEAD = 256  # Edges
Axes = tuple[int, ...]


def _axes(d: int) -> Axes:
    return (0,) * min(d, 4)


@helper
def _width(axes: Axes, d: int) -> int:
    return d if len(axes) > 3 else len(axes)


@helper
def _squares(x: Vector, y: Vector, z: Vector, start: Vector, d: int) -> Vector:
    start = fma(x, x, start)
    start = fma(y, y, start) if d > 1 else start
    return fma(z, z, start) if d > 2 else start


def _spill_for(d: int) -> np.ndarray:
    return np.zeros((d, _LANES), np.float32)


@helper
def _add_to(spill: np.ndarray, axis: int, strength: Vector, gap: Vector) -> None:
    store(spill, axis * _LANES, fma(strength, gap, load(spill, axis * _LANES, gap)))


@helper
def _add_sums(out: np.ndarray, i: int, d: int, sums: tuple[Vector, ...], spill: np.ndarray) -> None:
    out[i, 0] += total(sums[0])
    if d > 1:
        out[i, 1] += total(sums[1])
    if d > 2:
        out[i, 2] += total(sums[2])
    for axis in range(3, d):
        out[i, axis] += total(load(spill, axis * _LANES, sums[0]))
        store(spill, axis * _LANES, splat(0, spill))


@kernel
def _follow(
    axes: Axes,
    weights: np.ndarray,
    columns: np.ndarray,
    offsets: np.ndarray,
    queries: np.ndarray,
    points: np.ndarray,
    pulls: np.ndarray | None,
    costs: np.ndarray | None,
    spill: np.ndarray,
    start: int,
    stop: int,
) -> None:
    d = _width(axes, points.shape[1])
    zero, freedom = splat(0, points), max(d - 1, 1)
    b, c = min(1, d - 1), min(2, d - 1)
    for i in range(start, stop):
        qx, qy, qz = queries[i, 0], queries[i, b], queries[i, c]
        sum_x = sum_y = sum_z = zero
        end = offsets[i + 1]
        for first in range(offsets[i], end, lanes_of(zero)):
            # A whole vector is read, within the arrays; lanes outside the line weigh nothing.
            at = min(first, weights.shape[0] - lanes_of(zero))
            prefetch(weights, at + _AHEAD)
            prefetch(columns, at + _AHEAD)
            weight = select(first_lanes(end - at, zero), load(weights, at, zero), 0)
            if at < first:
                weight = select(first_lanes(first - at, zero), 0, weight)
            spread = splat(freedom, zero)
            if len(axes) > 3:
                rows = load(columns, at, zero)
                x = qx - gather(points, 0, rows * d)
                y, z = qy - gather(points, b, rows * d), qz - gather(points, c, rows * d)
                for axis in range(d):
                    gap = queries[i, axis] - gather(points, axis, rows * d)
                    spread = fma(gap, gap, spread)
            else:
                x, y, z = gather_points(points, columns, at, axes)
                x, y, z = qx - x, qy - y, qz - z
                spread = _squares(x, y, z, spread, d)
            if costs is not None:
                surprise = fma(log(spread / freedom), (freedom + 1) / 2, log(weight))
                sum_x = fma(weight, surprise, sum_x)
            else:
                pull = weight * freedom / spread
                sum_x, sum_y = fma(pull, x, sum_x), fma(pull, y, sum_y)
                sum_z = fma(pull, z, sum_z)
                for axis in range(3, d):
                    gap = queries[i, axis] - gather(points, axis, load(columns, at, zero) * d)
                    _add_to(spill, axis, pull, gap)
        if costs is not None:
            costs[i] = total(sum_x)
        if pulls is not None:
            _add_sums(pulls, i, d, (sum_x, sum_y, sum_z), spill)


def follow_edges(
    graph: Csr,
    queries: np.ndarray,
    points: np.ndarray,
    pulls: np.ndarray | None,
    costs: np.ndarray | None,
    device: Device,
) -> None:
    edges = [a if len(a) >= _LANES else np.pad(a, (0, _LANES)) for a in graph[:2]]
    (m, d), inputs = queries.shape, [frozen(a) for a in (*edges, graph.indptr, queries, points)]
    if pulls is not None:
        pulls.fill(0)
    spans = split_rows(m, 20 + d * len(graph.data) / m)
    for_each(lambda i, j: _follow(_axes(d), *inputs, pulls, costs, _spill_for(d), i, j), spans)


@kernel
def _add_near(
    axes: Axes,
    cells: Cells,
    queries: np.ndarray,
    homes: np.ndarray,
    smooth: tuple[np.float32, ...],
    field: Field,
    spill: np.ndarray,
    start: int,
    stop: int,
) -> None:
    columns, is_own = cells.points, queries.shape[0] == 0  # Here they are transposed.
    d, n = _width(axes, columns.shape[0]), columns.shape[1]
    zero, freedom, (cutoff, a0, a1, a2, a3) = splat(0, columns), max(d - 1, 1), smooth
    slope = np.float32(2 * freedom / (freedom + 1))
    b, c = min(1, d - 1), min(2, d - 1)
    for place in range(start, stop):
        i, own = (cells.rows[place], place) if is_own else (place, -1)
        query = columns[:, place] if is_own else queries[i, :]
        qx, qy, qz = query[0], query[b], query[c]
        potential = sum_x = sum_y = sum_z = zero
        for run in range(cells.runs.shape[0]):
            end = cells.starts[homes[i] + cells.runs[run, 1]]
            for at in range(cells.starts[homes[i] + cells.runs[run, 0]], end, lanes_of(zero)):
                x, y = qx - load(columns, at, zero), qy - load(columns, b * n + at, zero)
                z = qz - load(columns, c * n + at, zero)
                spread = splat(freedom, zero)
                if len(axes) > 3:
                    for axis in range(d):
                        gap = query[axis] - load(columns, axis * n + at, zero)
                        spread = fma(gap, gap, spread)
                else:
                    spread = _squares(x, y, z, spread, d)
                closeness = freedom / spread
                similarity = closeness if freedom % 2 else closeness * sqrt(closeness)
                for _ in range((freedom - 1) // 2):
                    similarity = similarity * closeness
                push = similarity * closeness
                if cutoff:
                    v = (cutoff + np.float32(freedom)) - spread
                    similarity = similarity - fma(fma(fma(v, a3, a2), v, a1), v, a0)
                    push = push - fma(fma(v, 3 * a3 * slope, 2 * a2 * slope), v, a1 * slope)
                    similarity, push = select(v > 0, similarity, 0), select(v > 0, push, 0)
                if end - at < lanes_of(zero) or 0 <= own - at < lanes_of(zero):
                    counts = first_lanes(end - at, zero) & (lane_numbers(zero) != own - at)
                    similarity, push = select(counts, similarity, 0), select(counts, push, 0)
                potential = potential + similarity
                sum_x, sum_y = fma(push, x, sum_x), fma(push, y, sum_y)
                sum_z = fma(push, z, sum_z)
                for axis in range(3, d):
                    _add_to(spill, axis, push, query[axis] - load(columns, axis * n + at, zero))
        field.potentials[i] += total(potential)
        _add_sums(field.pushes, i, d, (sum_x, sum_y, sum_z), spill)


def add_near_field(
    field: Field,
    is_new: bool,
    cells: Cells,
    queries: np.ndarray | None,
    homes: np.ndarray,
    smooth: tuple[float, ...],
    device: Device,
) -> None:
    n, d = cells.points.shape
    for sums in field if is_new else ():
        sums.fill(0)
    padded = np.zeros((d, n + _LANES), np.float32)  # Whole vectors are loaded.
    padded[:, :n] = cells.points.T
    queries = frozen(_NOTHING if queries is None else queries)
    numbers = tuple(map(np.float32, smooth))
    inputs = _axes(d), cells._replace(points=padded), queries, homes, numbers
    pairs = n / 20 if smooth[0] else n
    spans = split_rows(len(homes), d * pairs / 2)
    for_each(lambda i, j: _add_near(*inputs, field, _spill_for(d), i, j), spans)


@kernel
def _step(
    points: np.ndarray,
    velocities: np.ndarray,
    gains: np.ndarray,
    pulls: np.ndarray,
    pushes: np.ndarray,
    pace: tuple[np.float32, ...],
) -> None:
    of_pull, of_push, momentum, learning_rate = pace
    for at in range(points.shape[0]):
        gradient = of_pull * pulls[at] - of_push * pushes[at]
        is_downhill = np.sign(velocities[at]) * gradient < 0
        shrunk = max(gains[at] * np.float32(0.8), np.float32(0.01))
        gains[at] = gains[at] + np.float32(0.2) if is_downhill else shrunk
        pulls[at] = gains[at] * gradient
        velocities[at] = momentum * velocities[at] - learning_rate * pulls[at]
        points[at] += velocities[at]


def step(
    motion: Motion, pulls: np.ndarray, field: Field, pace: Pace, is_joint: bool, device: Device
) -> None:
    factor = 2 + 2 / freedom_in(pulls.shape[1])
    totals = field.potentials.sum() if is_joint else field.potentials[:, None]
    pushes = field.pushes / np.maximum(totals, LEAST_NORMALIZER)
    numbers = tuple(map(np.float32, (factor * pace.exaggeration, factor, *pace[1:])))
    _step(*(a.reshape(-1) for a in (*motion, pulls, pushes)), numbers)
