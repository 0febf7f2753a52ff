"""How far the centres moved between two passes, and so how far bounds must give way."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gpu_unsup.kernels.cpu.argmin import OUTWARDS, SMALLEST_BOUND
from gpu_unsup.kernels.cpu.compiling import kernel
from gpu_unsup.kernels.cpu.screen import Screen
from gpu_unsup.kernels.cpu.tiling import exact_sq_distance
from gpu_unsup.kernels.cpu.vectors import item, put

_N_NEIGHBORS = 6
# With fewer, finding the neighbours costs more than it saves.
_ROWS_PER_CENTER_PAIR, _LEAST_ROWS_FOR_NEIGHBORS = 16, 16_384

# A centre's figures: how far it moved, the most that any of its few nearest centres moved, and its
# distance to the nearest of all the rest. The last two help a single lower bound, which would
# otherwise give way to the fastest centre anywhere; zeros there mean that it has no neighbours.
OWN, NEIGHBORS, CLEARANCE = range(3)
N_FIGURES = 4  # Whole 16 bytes, which `pack` looks up quickest.


class Drift(NamedTuple):
    """Float32 arrays in the screen's units, rounded to the safe side."""

    by_center: np.ndarray  # (k, N_FIGURES)
    by_group: np.ndarray  # The most that any centre of the group moved


NO_DRIFT = Drift(np.empty((0, N_FIGURES), np.float32), np.empty(0, np.float32))


@kernel
def _note_moves(
    centers: np.ndarray, before: np.ndarray, scale: float, group_of: np.ndarray, drift: Drift
) -> None:
    center = 0
    while center < before.shape[0]:
        moved = math.sqrt(exact_sq_distance(centers, center, before, center))
        moved = moved * scale * (1 + OUTWARDS) + SMALLEST_BOUND
        put(drift.by_center, center * N_FIGURES + OWN, moved)
        if moved > item(drift.by_group, item(group_of, center)):
            put(drift.by_group, item(group_of, center), moved)
        center += 1


def measure_drift(screen: Screen, before: np.ndarray, n_groups: int, n_rows: int) -> Drift:
    k = len(before)
    figures = np.zeros((k, N_FIGURES), np.float32)
    drift = Drift(figures, np.zeros(n_groups, np.float32))
    _note_moves(screen.centers, before, screen.scale, screen.group_of, drift)
    is_large = n_rows >= max(_ROWS_PER_CENTER_PAIR * k * k, _LEAST_ROWS_FOR_NEIGHBORS)
    if n_groups == 1 and k > 2 * _N_NEIGHBORS and is_large:
        apart = cdist(screen.centers, screen.centers)
        np.fill_diagonal(apart, np.inf)
        nearest = np.argpartition(apart, _N_NEIGHBORS)
        clearance = apart[np.arange(k), nearest[:, _N_NEIGHBORS]]
        figures[:, CLEARANCE] = clearance * (screen.scale * (1 - OUTWARDS)) - SMALLEST_BOUND
        figures[:, NEIGHBORS] = figures[nearest[:, :_N_NEIGHBORS], OWN].max(axis=1)
    return drift
