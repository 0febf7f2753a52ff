"""The CPU bodies of the silhouette's mean distances.

A group of panels sweeps cluster after cluster. For large input, both sides are centred on the swept
cluster's mean. No row is farther from that mean than its mean distance to the cluster, so rounding
the centred values to float32 costs only a rounding of the result.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gpu_unsup._core.blocks import blocks_within_budget, ceil_div
from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, helper, inlined, kernel
from gpu_unsup.kernels.cpu.distances import keep
from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES
from gpu_unsup.kernels.cpu.metric import EUCLIDEAN, HAVERSINE, MANHATTAN, reported_distances
from gpu_unsup.kernels.cpu.panels import new_list, new_panels, new_vectors, pack, panel_lanes
from gpu_unsup.kernels.cpu.tiling import TILE, direct_tile, expanded_tile, manhattan_tile
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    any_lane,
    as_float64,
    item,
    lane_numbers,
    lanes_of,
    load,
    minimum,
    splat,
    sqrt,
    store,
)
from gpu_unsup.kernels.means import cluster_means
from gpu_unsup.kernels.rows import FLOAT32_RANGE, Rows
from gpu_unsup.kernels.silhouette import Members

_CANCELLED = 2.0**-6  # Below this share of the row's squared norm, a tile is done again directly.
_STRETCH = 16 * TILE  # Points that stay in cache, and whose sum is kept in the tiles' dtype.
_GROUP_BYTES, _MOST_PANELS = 2**17, 8
_FEWEST_STEPS_TO_CENTRE = 2**29
_FEWEST_ROWS_TO_CENTRE = 24  # In the average cluster: panels are packed again for each.
_FEWEST_COLUMNS_TO_EXPAND = 12
_MOST_COLUMNS_IN_FLOAT32 = 1024  # In longer sums of equal terms, the roundings reach 1e-5.
_LEAST_MEAN_IN_FLOAT32 = 1e-15  # Below it, squares that count may have underflowed.


class _Swept(NamedTuple):
    points: np.ndarray  # Shifted, in the order of their clusters, and padded by a tile.
    half_sq_norms: np.ndarray  # Empty if the square is not expanded.
    shifts: np.ndarray  # A row for each cluster, or one of zeros for all.
    offsets: np.ndarray


class _Scratch(NamedTuple):
    panels: np.ndarray
    half_sq_norms: np.ndarray
    sums: np.ndarray
    listed: np.ndarray
    tile: np.ndarray


@inlined
def _sum_stretch(
    panel: np.ndarray,
    row_terms: Vector,
    swept: _Swept,
    start: int,
    stop: int,
    metric: int,
    tile: np.ndarray,
) -> Vector:
    points, point_terms, sums = swept.points, swept.half_sq_norms, splat(0, panel)
    for first in range(start, stop, TILE):
        if point_terms.shape[0] and first + TILE <= stop:
            t = expanded_tile(panel, points, first, points, stop, row_terms, point_terms)
            least = minimum(minimum(minimum(t[0], t[1]), minimum(t[2], t[3])), minimum(t[4], t[5]))
            if not any_lane(least <= row_terms * _CANCELLED):
                roots = (sqrt(t[0]) + sqrt(t[1]) + sqrt(t[2])) + (
                    sqrt(t[3]) + sqrt(t[4]) + sqrt(t[5])
                )
                sums = sums + roots * math.sqrt(2)
                continue
        if metric == MANHATTAN:
            keep(manhattan_tile(panel, points, first, points, stop), tile)
        else:
            keep(direct_tile(panel, points, first, points, stop), tile)
        part = splat(0, panel)
        for j in range(min(TILE, stop - first)):
            part = part + reported_distances(load(tile, j * lanes_of(tile), tile), metric)
        sums = sums + part
    return sums


@helper
def _note(mean: float, is_own: bool, row: int, own: np.ndarray, other: np.ndarray) -> None:
    if is_own:
        own[row] = mean
    else:
        other[row] = min(other[row], mean)


@kernel
def _sweep(
    X: np.ndarray,
    codes: np.ndarray,
    swept: _Swept,
    metric: int,
    scratch: _Scratch,
    own: np.ndarray,
    other: np.ndarray,
) -> None:
    """Take one group of rows through every cluster."""
    panels, half_sq_norms, sums, listed, tile = scratch
    n, lanes, like = X.shape[0], lanes_of(panels), splat(0, panels)
    for cluster in range(swept.offsets.shape[0] - 1):
        begin, end = swept.offsets[cluster], swept.offsets[cluster + 1]
        for row in range(0, n, lanes):
            store(sums, row, as_float64(like))
            if cluster < swept.shifts.shape[0]:
                store(listed, 0, minimum(lane_numbers(panels), n - row - 1))
                sq_norms = pack(X, row, listed, 0, 1, swept.shifts[cluster], panels[row // lanes])
                store(half_sq_norms, row, sq_norms * 0.5)
        for start in range(begin, end, _STRETCH):
            for row in range(0, n, lanes):
                terms, stop = load(half_sq_norms, row, like), min(start + _STRETCH, end)
                part = _sum_stretch(panels[row // lanes], terms, swept, start, stop, metric, tile)
                store(sums, row, load(sums, row, like) + as_float64(part))
        share = 1 / (end - begin)
        for row in range(n):
            _note(sums[row] * share, codes[row] == cluster, row, own, other)


def _prepare(rows: Rows, metric: int, members: Members, wide: bool) -> tuple[np.ndarray, _Swept]:
    """The rows that panels are packed from, and the points that they sweep."""
    X, (n, d), k = rows.values, rows.shape, len(members.offsets) - 1
    centres = (
        n * n * (d + 8) >= _FEWEST_STEPS_TO_CENTRE
        and n >= k * _FEWEST_ROWS_TO_CENTRE
        and metric != HAVERSINE  # Near the antipodes, float32 chords have half their digits.
    )
    expands = centres and metric == EUCLIDEAN and d >= _FEWEST_COLUMNS_TO_EXPAND
    dtype: Any = X.dtype
    if wide:
        X, dtype = X.astype(np.float64, copy=False), np.float64
    elif centres and FLOAT32_RANGE[0] <= rows.magnitude <= FLOAT32_RANGE[1]:
        dtype = np.float32
    shifts = np.zeros((1, d), X.dtype)
    if centres:
        shifts = -cluster_means(rows, k).update(members.codes)[0].astype(X.dtype)

    points = np.zeros((n + TILE, d), dtype)
    for start, stop in blocks_within_budget(n, 24 * d, 2**22):
        chosen = members.order[start:stop]
        points[start:stop] = X[chosen] + shifts[members.codes[chosen]] if centres else X[chosen]
    sq_norms = np.einsum("ij,ij->i", points, points, dtype=np.float64) if expands else np.empty(0)
    return frozen(X), _Swept(points, (sq_norms / 2).astype(dtype), shifts, members.offsets)


def mean_distances(rows: Rows, metric: int, members: Members) -> tuple[np.ndarray, np.ndarray]:
    wide = rows.shape[1] > _MOST_COLUMNS_IN_FLOAT32
    own, other = _swept_means(rows, metric, members, wide)
    if not wide and np.maximum(own, other).min() < _LEAST_MEAN_IN_FLOAT32:
        return _swept_means(rows, metric, members, True)
    return own, other


def _swept_means(
    rows: Rows, metric: int, members: Members, wide: bool
) -> tuple[np.ndarray, np.ndarray]:
    (n, d), (X, swept) = rows.shape, _prepare(rows, metric, members, wide)
    dtype, codes = swept.points.dtype, frozen(members.codes)
    n_panels, lanes = min(_MOST_PANELS, ceil_div(_GROUP_BYTES, d * PANEL_BYTES)), panel_lanes(dtype)
    own, other, size = np.empty(n), np.full(n, np.inf), n_panels * lanes
    scratch = per_thread(
        lambda: _Scratch(
            new_panels(n_panels, d, dtype),
            new_vectors(n_panels, dtype),
            np.empty(size),
            new_list(lanes),
            new_vectors(TILE, dtype),
        )
    )

    def sweep(start: int, stop: int) -> None:
        for group in (slice(first, first + size) for first in range(start, stop, size)):
            _sweep(X[group], codes[group], swept, metric, scratch(), own[group], other[group])

    for_each(sweep, split_rows(n, n * (d + 8) / lanes, size))
    return own, other


@kernel
def _average(
    distances: np.ndarray, codes: np.ndarray, members: Members, own: np.ndarray, other: np.ndarray
) -> None:
    for row in range(distances.shape[0]):
        line = distances[row]
        for cluster in range(members.offsets.shape[0] - 1):
            begin, end, total = members.offsets[cluster], members.offsets[cluster + 1], 0.0
            for at in range(begin, end):
                total += item(line, item(members.order, at))
            _note(total / (end - begin), codes[row] == cluster, row, own, other)


def mean_given_distances(
    distances: np.ndarray, start: int, members: Members, device: Device
) -> tuple[np.ndarray, np.ndarray]:
    (m, n), distances = distances.shape, frozen(distances)
    own, other, codes = np.empty(m), np.full(m, np.inf), members.codes[start:]
    for_each(
        lambda i, j: _average(distances[i:j], codes[i:j], members, own[i:j], other[i:j]),
        split_rows(m, 4 * n),
    )
    return own, other
