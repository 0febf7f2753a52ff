"""The CPU bodies of the reported distances."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.blocks import ceil_div, row_blocks
from gpu_unsup._core.device import CPU
from gpu_unsup._core.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, helper, kernel
from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES
from gpu_unsup.kernels.cpu.metric import CHEBYSHEV, MANHATTAN, reported_distances
from gpu_unsup.kernels.cpu.panels import new_list, new_panels, new_vectors, pack, panel_lanes
from gpu_unsup.kernels.cpu.tiling import (
    TILE,
    chebyshev_tile,
    direct_tile,
    exact_sq_distance,
    expanded_tile,
    manhattan_tile,
    tile_points,
)
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    any_lane,
    item,
    lane,
    lane_numbers,
    lanes_of,
    load,
    minimum,
    put,
    scatter,
    store,
)
from gpu_unsup.kernels.rows import Rows

CANCELLED = 2.0**-6  # Of two squared norms. Below it, an expanded square is done again directly.
# Panels are packed in groups that stay in the second cache, unless so few would share each
# point's trip from memory. Then they stay in the third.
_GROUP_BYTES, _LEAST_PANELS = (2**17, 2**20), 12
_LEAST_SPAN = 8 * TILE  # Points that repay packing a group.
_WIDE_ENOUGH_TO_MIRROR = 48
_WIDE_ENOUGH_TO_SCATTER = 256


@kernel
def _to_assigned(
    X: np.ndarray, start: int, stop: int, centers: np.ndarray, labels: np.ndarray, out: np.ndarray
) -> None:
    for row in range(start, stop):
        out[row] = exact_sq_distance(X, row, centers, labels[row])


def sq_distances_to_assigned(rows: Rows, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    X, centers, labels = frozen(rows.values), frozen(centers), frozen(labels)
    out = np.empty(len(X))
    ranges = split_rows(len(X), 10 + X.shape[1])
    for_each(lambda start, stop: _to_assigned(X, start, stop, centers, labels, out), ranges)
    return out


@helper
def keep(tile: tuple[Vector, ...], out: np.ndarray) -> None:
    """Store a tile at once. Carried to where branches meet, its sums spill within their loop."""
    for j in range(TILE):
        store(out, j * lanes_of(out), tile[j])


class _Halves(NamedTuple):
    """Half the squared norms."""

    rows: np.ndarray
    points: np.ndarray


@helper
def _mend(
    tile: np.ndarray, X: np.ndarray, row: int, points: np.ndarray, first: int, halves: _Halves
) -> None:
    """Turn an expanded tile into squared distances."""
    lanes = lanes_of(tile)
    for j in range(TILE):
        found = load(tile, j * lanes, tile)
        least = (load(halves.rows, row, tile) + item(halves.points, first + j)) * CANCELLED
        store(tile, j * lanes, found * 2)
        for i in range(lanes if any_lane(found <= least) else 0):
            if lane(found, i) <= lane(least, i):
                put(tile, j * lanes + i, exact_sq_distance(X, row + i, points, first + j))


@kernel
def _to_all(
    X: np.ndarray,
    start: int,
    stop: int,
    points: np.ndarray,
    first: int,
    last: int,
    metric: int,
    halves: _Halves | None,
    panels: np.ndarray,
    listed: np.ndarray,
    tile: np.ndarray,
    by_row: np.ndarray,
    by_point: np.ndarray,
) -> None:
    """Fill `by_row[row, point]` and `by_point[point, row]`; either may be empty.

    The last panel and tile step back to be full. Where panels overlap, they write the same bits.
    """
    lanes, n_points = lanes_of(panels), max(by_row.shape[1], by_point.shape[0])
    last_panel = max(0, X.shape[0] - lanes)
    store(listed, 0, minimum(lane_numbers(panels), X.shape[0] - 1))
    while start < stop:
        n_panels = min(panels.shape[0], (stop - start + lanes - 1) // lanes)
        for p in range(n_panels):
            pack(X, min(start + p * lanes, last_panel), listed, 0, None, None, panels[p])
        for wanted in range(first, last, TILE):
            point = min(wanted, points.shape[0] - TILE)
            for p in range(n_panels):
                row = min(start + p * lanes, last_panel)
                if halves is not None:
                    terms = load(halves.rows, row, tile)
                    keep(
                        expanded_tile(
                            panels[p], points, point, X, row + lanes, terms, halves.points
                        ),
                        tile,
                    )
                    _mend(tile, X, row, points, point, halves)
                elif metric == MANHATTAN:
                    keep(manhattan_tile(panels[p], points, point, X, row + lanes), tile)
                elif metric == CHEBYSHEV:
                    keep(chebyshev_tile(panels[p], points, point, X, row + lanes), tile)
                else:
                    keep(direct_tile(panels[p], points, point, X, row + lanes), tile)
                for j in range(wanted - point, min(TILE, n_points)):
                    distances = reported_distances(load(tile, j * lanes, tile), metric)
                    if by_point.shape[0]:
                        store(by_point, (point + j) * X.shape[0] + row, distances)
                    if by_row.shape[0]:
                        offsets = load(listed, 0, tile) * n_points
                        scatter(by_row, row * n_points + point + j, offsets, distances)
        start += n_panels * lanes


def _half_sq_norms(X: np.ndarray) -> np.ndarray:
    origin, labels = np.zeros((1, X.shape[1])), np.zeros(len(X), np.int32)
    return sq_distances_to_assigned(Rows(X, CPU, 0.0), origin, labels) / 2


def distances_to_all(
    rows: Rows, centers: np.ndarray, metric: int, *, expands: bool = False
) -> np.ndarray:
    """Only float64 `expands`, with at least a panel on each side."""
    X, (n, d), k, dtype = rows.values, rows.shape, len(centers), rows.dtype
    out, nothing, lanes = np.empty((n, k), dtype), np.empty((0, 0), dtype), panel_lanes(dtype)
    # Lanes along the centres store whole vectors. Along the rows they must scatter, but few centres
    # leave none of them idle, and the rows are read only once.
    scatters = k < 3 * lanes or (k < n and d >= _WIDE_ENOUGH_TO_SCATTER and not expands)
    mirrors = centers is X and d >= _WIDE_ENOUGH_TO_MIRROR and not scatters
    centers = centers.astype(dtype, copy=False)
    packed, points = (X, centers) if scatters else (centers, X)
    packed = frozen(packed)
    points = frozen(points if len(points) >= TILE else tile_points(points, dtype))
    halves = _Halves(_half_sq_norms(packed), _half_sq_norms(points)) if expands else None
    fitting = [ceil_div(size, d * PANEL_BYTES) for size in _GROUP_BYTES]
    n_panels = (
        1 if scatters else min(ceil_div(k, lanes), max(fitting[0], min(_LEAST_PANELS, fitting[1])))
    )
    scratch = per_thread(
        lambda: (new_panels(n_panels, d, dtype), new_list(lanes), new_vectors(TILE, dtype))
    )

    def fill(start: int, stop: int, first: int, last: int) -> None:
        by_row = out if scatters or (mirrors and first < start) else nothing
        outputs = by_row, nothing if scatters else out
        _to_all(packed, start, stop, points, first, last, metric, halves, *scratch(), *outputs)

    cycles_per_pair, tasks = 1 + d / lanes, []
    if scatters:
        tasks = [(*span, 0, k) for span in split_rows(n, 2 * k * cycles_per_pair, lanes)]
    else:
        groups = row_blocks(k, size := min(k, n_panels * lanes))
        span = split_rows(n * ceil_div(len(groups), 4), size * cycles_per_pair, _LEAST_SPAN)[0][1]
        for start, stop in groups:
            spans = row_blocks(start if mirrors else n, span)
            if mirrors:  # The square on the diagonal is measured whole.
                spans.append((start, stop))
            tasks += [(start, stop, *span) for span in spans]
    for_each(fill, tasks)
    return out
