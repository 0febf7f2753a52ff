"""How far the centres moved between two passes, and so how far bounds must give way."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gpu_unsup.kernels.cpu.argmin import OUTWARDS, SMALLEST_BOUND
from gpu_unsup.kernels.cpu.screen import Groups

_N_NEIGHBORS = 6
_ROWS_PER_CENTER_PAIR = 16  # With fewer, finding the neighbours costs more than it saves.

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


def measure_drift(
    centers: np.ndarray, before: np.ndarray, groups: Groups, scale: float, n_rows: int
) -> Drift:
    k, step = len(centers), centers - before
    figures = np.zeros((k, N_FIGURES), np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", step, step))
    figures[:, OWN] = lengths * (scale * (1 + OUTWARDS)) + SMALLEST_BOUND
    moved = figures[:, OWN]
    if groups.n_groups == 1 and k > 2 * _N_NEIGHBORS and n_rows >= _ROWS_PER_CENTER_PAIR * k * k:
        apart = cdist(centers, centers)
        np.fill_diagonal(apart, np.inf)
        nearest = np.argpartition(apart, _N_NEIGHBORS)
        clearance = apart[np.arange(k), nearest[:, _N_NEIGHBORS]]
        figures[:, CLEARANCE] = clearance * (scale * (1 - OUTWARDS)) - SMALLEST_BOUND
        figures[:, NEIGHBORS] = moved[nearest[:, :_N_NEIGHBORS]].max(axis=1)
    by_group = np.maximum.reduceat(moved[groups.center_in[:k]], np.arange(0, k, groups.size))
    return Drift(figures, by_group)
