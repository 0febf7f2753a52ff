"""What swaps of medoids gain and pay. Candidates lie along the lanes, and sweep the clusters."""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.blocks import ceil_div, round_up, row_blocks
from gpu_unsup._core.device import Device
from gpu_unsup._core.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.cpu.compiling import frozen, helper, kernel
from gpu_unsup.kernels.cpu.distances import keep
from gpu_unsup.kernels.cpu.emitter import PANEL_BYTES
from gpu_unsup.kernels.cpu.metric import COSINE, EUCLIDEAN, HAVERSINE, MANHATTAN, reported_distances
from gpu_unsup.kernels.cpu.panels import new_panels, new_vectors, pack, panel_lanes
from gpu_unsup.kernels.cpu.tiling import TILE, direct_tile, expanded_tile, manhattan_tile
from gpu_unsup.kernels.cpu.vectors import (
    Vector,
    any_lane,
    as_float64,
    fma,
    gather,
    item,
    lane_numbers,
    lanes_of,
    load,
    maximum,
    minimum,
    prefetch,
    splat,
    store,
)
from gpu_unsup.kernels.rows import Rows
from gpu_unsup.kernels.swaps import Clusters

_STRETCH = 16 * TILE  # Rows that stay in cache, and whose sums are kept in the tiles' dtype.
_GIVEN_STRETCH = 8  # Rows of a matrix that are read side by side.
_GROUP_BYTES, _MOST_PANELS = 2**17, 8
_FEWEST_ROWS_TO_SKIP = 3 * TILE  # Finding out costs a tile.
_REACH_MARGIN = 1.01
_FEWEST_COLUMNS_TO_EXPAND, _MOST_LOOSENESS = 12, 2e-3


class _Swept(NamedTuple):
    points: np.ndarray  # In the order of their clusters, and padded by a tile, as are the medoids.
    half_sq_norms: np.ndarray  # Empty if the square is not expanded.
    medoids: np.ndarray
    reaches: np.ndarray  # A candidate this far from a medoid is no row's first or second choice.
    removals: np.ndarray  # What the cluster then pays.


class _Sums(NamedTuple):
    gained: np.ndarray  # Negative.
    paid: np.ndarray  # By the current cluster.
    least_paid: np.ndarray


@helper
def _add_row(
    distances: Vector, terms: np.ndarray, at: int, gained: Vector, paid: Vector
) -> tuple[Vector, Vector]:
    gap, weight = distances - item(terms, 3 * at), item(terms, 3 * at + 2)
    extra = minimum(maximum(gap, 0), item(terms, 3 * at + 1))
    return fma(minimum(gap, 0), weight, gained), fma(extra, weight, paid)


@helper
def _carry(sums: _Sums, first: int, gained: Vector, paid: Vector) -> None:
    store(sums.gained, first, load(sums.gained, first, paid) + as_float64(gained))
    store(sums.paid, first, load(sums.paid, first, paid) + as_float64(paid))


@helper
def _finish_cluster(sums: _Sums) -> None:
    for i in range(sums.paid.shape[0]):
        sums.least_paid[i] = min(sums.least_paid[i], sums.paid[i])
        sums.paid[i] = 0


@helper
def _measure(
    panel: np.ndarray, points: np.ndarray, first: int, metric: int, tile: np.ndarray
) -> None:
    if metric == MANHATTAN:
        keep(manhattan_tile(panel, points, first, points, 0), tile)
    else:
        keep(direct_tile(panel, points, first, points, 0), tile)


@helper
def _expand(panel: np.ndarray, norms: Vector, swept: _Swept, first: int, tile: np.ndarray) -> None:
    halves = expanded_tile(panel, swept.points, first, swept.points, 0, norms, swept.half_sq_norms)
    for j in range(TILE):
        store(tile, j * lanes_of(tile), maximum(halves[j] * 2, 0))


@kernel
def _sweep(
    X: np.ndarray,
    candidates: np.ndarray,
    own_norms: np.ndarray,
    swept: _Swept,
    clusters: Clusters,
    metric: int,
    panels: np.ndarray,
    in_reach: np.ndarray,
    tile: np.ndarray,
    sums: _Sums,
) -> None:
    """Take one group of candidates, a whole number of panels, through every cluster."""
    lanes, zeros = lanes_of(panels), splat(0, panels)
    n_panels, expands = candidates.shape[0] // lanes, own_norms.shape[0] > 0
    for p in range(n_panels):
        pack(X, 0, candidates, p * lanes, None, None, panels[p])
    for cluster in range(clusters.offsets.shape[0] - 1):
        begin, end = clusters.offsets[cluster], clusters.offsets[cluster + 1]
        for p in range(n_panels):
            in_reach[p] = True
            if end - begin >= _FEWEST_ROWS_TO_SKIP and swept.reaches[cluster] < np.inf:
                _measure(panels[p], swept.medoids, cluster, metric, tile)
                in_reach[p] = any_lane(load(tile, 0, tile) <= swept.reaches[cluster])
                if not in_reach[p]:
                    store(sums.paid, p * lanes, as_float64(zeros) + swept.removals[cluster])
        for start in range(begin, end, _STRETCH):
            stop = min(start + _STRETCH, end)
            for p in range(n_panels):
                if in_reach[p]:
                    gained = paid = zeros
                    for first in range(start, stop, TILE):
                        if expands:
                            _expand(
                                panels[p], load(own_norms, p * lanes, zeros), swept, first, tile
                            )
                        else:
                            _measure(panels[p], swept.points, first, metric, tile)
                        for j in range(min(TILE, stop - first)):
                            found = reported_distances(load(tile, j * lanes, tile), metric)
                            gained, paid = _add_row(found, clusters.terms, first + j, gained, paid)
                    _carry(sums, p * lanes, gained, paid)
        _finish_cluster(sums)


@kernel
def _summarise(clusters: Clusters, metric: int, swept: _Swept) -> None:
    """Fill in the removals, and the reaches as reduced distances, by the triangle inequality."""
    for cluster in range(swept.reaches.shape[0]):
        reach = removal = 0.0
        for at in range(clusters.offsets[cluster], clusters.offsets[cluster + 1]):
            near, room = np.float64(clusters.terms[at, 0]), np.float64(clusters.terms[at, 1])
            removal += room * clusters.terms[at, 2]
            if metric in (EUCLIDEAN, HAVERSINE, MANHATTAN):  # No chord is longer than its arc.
                reach = max(reach, 2 * near + room)
            else:
                reach = max(reach, np.sqrt(near) + np.sqrt(near + room))
        reach *= _REACH_MARGIN * (np.sqrt(2) if metric == COSINE else 1)
        swept.reaches[cluster] = reach if metric == MANHATTAN else reach * reach
        swept.removals[cluster] = removal


def _padded_rows(X: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return X.take(np.concatenate([chosen, np.zeros(TILE, np.int64)]), axis=0)


def _short_norms(X: np.ndarray, metric: int, terms: np.ndarray) -> np.ndarray:
    """Half the squared norms, so short that the expanded square is never too long.

    There are none where that would leave it loose beside the rows' distances to their medoids.
    """
    d = X.shape[1]
    if metric == MANHATTAN or d < _FEWEST_COLUMNS_TO_EXPAND:
        return np.empty(0, X.dtype)
    sq_norms, error = np.einsum("ij,ij->i", X, X), (3 * d + 8) * float(np.finfo(X.dtype).eps) / 2
    sq_near = terms[:, 0] ** 2 if metric == EUCLIDEAN else terms[:, 0]
    is_close = np.mean(error * sq_norms <= _MOST_LOOSENESS * sq_near) >= 0.5
    return sq_norms * ((1 - error) / 2) if is_close else np.empty(0, X.dtype)


def _in_panels(numbers: np.ndarray, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray]:
    """`numbers` as int32, repeating the last to fill a panel, and the three sums for each."""
    padded = np.full(round_up(len(numbers), panel_lanes(dtype)), numbers[-1], np.int32)
    padded[: len(numbers)] = numbers
    sums = np.zeros((3, len(padded)))
    sums[2] = np.inf
    return padded, sums


def balances(
    points: Rows,
    metric: int,
    candidates: np.ndarray,
    clusters: Clusters,
    medoids: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    X, (n, d), dtype = frozen(points.values), points.shape, points.dtype
    k, lanes = len(clusters.offsets) - 1, panel_lanes(dtype)
    centers = X[:0].copy() if medoids is None else _padded_rows(X, medoids)
    norms = _short_norms(X, metric, clusters.terms)
    rows, row_norms = (_padded_rows(a, clusters.order) if len(a) else a for a in (X, norms))
    swept = _Swept(rows, row_norms, centers, np.full(k, np.inf), np.empty(k))
    if medoids is not None:
        _summarise(clusters, metric, swept)
    together = np.argsort(clusters.nearest[candidates], kind="stable")  # A panel skips as one.
    listed, sums = _in_panels(candidates[together], dtype)
    own_norms = norms[listed] if len(norms) else norms
    n_panels = min(_MOST_PANELS, ceil_div(_GROUP_BYTES, d * PANEL_BYTES))
    scratch = per_thread(
        lambda: (new_panels(n_panels, d, dtype), np.empty(n_panels, bool), new_vectors(TILE, dtype))
    )

    def sweep(start: int, stop: int) -> None:
        for first, last in row_blocks(stop - start, n_panels * lanes):
            group = slice(start + first, start + last)
            chosen, out = (listed[group], own_norms[group]), _Sums(*sums[:, group])
            _sweep(X, *chosen, swept, clusters, metric, *scratch(), out)

    for_each(sweep, split_rows(len(listed), n * (d + 8) / lanes, lanes))
    gained, _, least_paid = sums[:, np.argsort(together)]
    return -gained, least_paid


@kernel
def _sweep_given(
    distances: np.ndarray, columns: np.ndarray, clusters: Clusters, sums: _Sums
) -> None:
    (n, width), lanes, zeros = distances.shape, lanes_of(distances), splat(0, distances)
    order = clusters.order
    for cluster in range(clusters.offsets.shape[0] - 1):
        begin, end = clusters.offsets[cluster], clusters.offsets[cluster + 1]
        for start in range(begin, end, _GIVEN_STRETCH):
            for first in range(0, columns.shape[0], lanes):
                chosen, left = load(columns, first, zeros), item(columns, first)
                is_run = not any_lane(chosen != lane_numbers(zeros) + left)
                gained = paid = zeros
                for at in range(start, min(start + _GIVEN_STRETCH, end)):
                    prefetch(distances, item(order, min(at + _GIVEN_STRETCH, n - 1)) * width + left)
                    if is_run:
                        found = load(distances, item(order, at) * width + left, zeros)
                    else:
                        found = gather(distances, item(order, at) * width, chosen)
                    gained, paid = _add_row(found, clusters.terms, at, gained, paid)
                _carry(sums, first, gained, paid)
        _finish_cluster(sums)


def given_balances(
    distances: np.ndarray, columns: np.ndarray, clusters: Clusters, device: Device
) -> tuple[np.ndarray, np.ndarray]:
    distances, lanes = frozen(distances), panel_lanes(distances.dtype)
    listed, sums = _in_panels(columns, distances.dtype)
    for_each(
        lambda i, j: _sweep_given(distances, listed[i:j], clusters, _Sums(*sums[:, i:j])),
        split_rows(len(listed), len(distances), 8 * lanes),
    )
    return -sums[0, : len(columns)], sums[2, : len(columns)]
