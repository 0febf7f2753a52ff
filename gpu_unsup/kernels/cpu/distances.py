"""The CPU bodies of the reported distances."""

import numpy as np

from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks
from gpu_unsup.kernels.cpu.compiling import frozen, inlined, kernel
from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES
from gpu_unsup.kernels.cpu.metric import MANHATTAN, reported_distances
from gpu_unsup.kernels.cpu.panels import lanes_for, new_list, new_panels, pack
from gpu_unsup.kernels.cpu.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.cpu.tiling import (
    TILE,
    direct_tile,
    exact_sq_distance,
    manhattan_tile,
    tile_points,
)
from gpu_unsup.kernels.cpu.vectors import Vector, lane_numbers, lanes_of, minimum, scatter, store
from gpu_unsup.kernels.rows import Rows

_GROUP_BYTES = 2**17  # Of the panels that are packed together, and stay in the second cache.
_LEAST_SPAN = 8 * TILE  # Points that repay packing a group.
_WIDE_ENOUGH_TO_MIRROR = 48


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


@inlined
def _panel_rows(X: np.ndarray, start: int, panels: np.ndarray) -> tuple[int, Vector]:
    """A panel's first row and its lanes' offsets. The last one steps back, so as to be full."""
    start = max(0, min(start, X.shape[0] - lanes_of(panels)))
    return start, minimum(lane_numbers(panels), X.shape[0] - 1)


@kernel
def _to_all(
    X: np.ndarray,
    start: int,
    stop: int,
    points: np.ndarray,
    first: int,
    last: int,
    metric: int,
    panels: np.ndarray,
    listed: np.ndarray,
    by_row: np.ndarray,
    by_point: np.ndarray,
) -> None:
    """Fill `by_row[row, point]` and `by_point[point, row]`; either may be empty.

    Panels and tiles that step back at an edge write the same bits as their neighbours.
    """
    lanes, n_points = lanes_of(panels), max(by_row.shape[1], by_point.shape[0])
    while start < stop:
        n_panels = min(panels.shape[0], (stop - start + lanes - 1) // lanes)
        for p in range(n_panels):
            row, offsets = _panel_rows(X, start + p * lanes, panels)
            store(listed, 0, offsets)
            pack(X, row, listed, 0, None, None, panels[p])
        for wanted in range(first, last, TILE):
            point = min(wanted, points.shape[0] - TILE)
            for p in range(n_panels):
                row, offsets = _panel_rows(X, start + p * lanes, panels)
                if metric == MANHATTAN:
                    tile = manhattan_tile(panels[p], points, point, X, row + lanes)
                else:
                    tile = direct_tile(panels[p], points, point, X, row + lanes)
                for j in range(min(TILE, n_points)):
                    distances = reported_distances(tile[j], metric)
                    if by_point.shape[0]:
                        store(by_point, (point + j) * X.shape[0] + row, distances)
                    if by_row.shape[0]:
                        scatter(by_row, row * n_points + point + j, offsets * n_points, distances)
        start += n_panels * lanes


def distances_to_all(rows: Rows, centers: np.ndarray, metric: int) -> np.ndarray:
    X, (n, d), k, dtype = rows.values, rows.shape, len(centers), rows.dtype
    out, nothing, lanes = np.empty((n, k), dtype), np.empty((0, 0), dtype), lanes_for(dtype)
    # Lanes along the output's rows store whole vectors, but few centres would leave them idle.
    scatters = k < lanes or round_up(k, TILE) * (d + lanes) < round_up(k, lanes) * d
    mirrors = centers is X and d >= _WIDE_ENOUGH_TO_MIRROR and not scatters
    centers = centers.astype(dtype, copy=False)
    packed, points = (X, centers) if scatters else (centers, X)
    packed = frozen(packed)
    points = frozen(points if len(points) >= TILE else tile_points(points, dtype))
    n_panels = 1 if scatters else min(ceil_div(k, lanes), ceil_div(_GROUP_BYTES, d * PANEL_BYTES))
    scratch = per_thread(lambda: (new_panels(n_panels, d, dtype), new_list(lanes)))

    def fill(start: int, stop: int, first: int, last: int) -> None:
        by_row = out if scatters or (mirrors and first < start) else nothing
        outputs = by_row, nothing if scatters else out
        _to_all(packed, start, stop, points, first, last, metric, *scratch(), *outputs)

    cycles_per_pair, tasks = 1 + d / lanes, []
    if scatters:
        tasks = [(*span, 0, k) for span in split_rows(n, 2 * k * cycles_per_pair, lanes)]
    else:
        for start, stop in row_blocks(k, n_panels * lanes):
            spans = split_rows(
                start if mirrors else n, (stop - start) * cycles_per_pair, _LEAST_SPAN
            )
            tasks += [(start, stop, *span) for span in [*spans, *[(start, stop)] * mirrors]]
    for_each(fill, tasks)
    return out
