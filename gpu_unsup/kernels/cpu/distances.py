"""The CPU bodies of the reported distances."""

import numpy as np

from gpu_unsup.kernels.cpu.compiling import frozen, kernel
from gpu_unsup.kernels.cpu.panels import lanes_for, new_list, new_vectors, pack
from gpu_unsup.kernels.cpu.pool import for_each, per_thread, split_rows
from gpu_unsup.kernels.cpu.tiling import TILE, direct_tile, exact_sq_distance, tile_points
from gpu_unsup.kernels.cpu.vectors import lane_numbers, lanes_of, minimum, scatter, sqrt, store
from gpu_unsup.kernels.rows import Rows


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


@kernel
def _to_all(
    X: np.ndarray,
    start: int,
    stop: int,
    points: np.ndarray,
    panel: np.ndarray,
    listed: np.ndarray,
    out: np.ndarray,
) -> None:
    n_points = out.shape[1]
    while start < stop:
        rows = minimum(lane_numbers(panel), min(stop - start, lanes_of(panel)) - 1)
        store(listed, 0, rows)
        pack(X, start, listed, 0, None, None, panel)
        first = 0
        while first < n_points:
            tile = direct_tile(panel, points, first, X, start + lanes_of(panel))
            for j in range(TILE):
                if first + j < n_points:
                    scatter(out, start * n_points + first + j, rows * n_points, sqrt(tile[j]))
            first += TILE
        start += lanes_of(panel)


def distances_to_all(rows: Rows, centers: np.ndarray) -> np.ndarray:
    X, (k, d) = frozen(rows.values), centers.shape
    points, out = tile_points(centers, X.dtype), np.empty((len(X), k), X.dtype)
    lanes = lanes_for(X.dtype)
    scratch = per_thread(lambda: (new_vectors(d, X.dtype), new_list(lanes)))
    ranges = split_rows(len(X), len(points) * (2 + d / lanes), lanes)
    for_each(lambda start, stop: _to_all(X, start, stop, points, *scratch(), out), ranges)
    return out
