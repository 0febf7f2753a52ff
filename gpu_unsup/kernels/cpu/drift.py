"""How far the centres moved between two passes, and so how far bounds must give way."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gpu_unsup.kernels.cpu.argmin import OUTWARDS, SMALLEST_BOUND
from gpu_unsup.kernels.cpu.screen import Groups

_NEIGHBORS = 6
_ROWS_PER_CENTER_PAIR = 16  # With fewer, finding the neighbours costs more than it saves.


class Drift(NamedTuple):
    """Float32 arrays in the screen's units, rounded to the safe side.

    The last two are by centre, and may be empty. They help a single lower bound, which would
    otherwise give way to the fastest centre anywhere.
    """

    of_center: np.ndarray
    of_group: np.ndarray
    of_neighbors: np.ndarray  # The most that any of a centre's few nearest centres moved
    clearance: np.ndarray  # The distance from that centre to the nearest of all the rest


NO_DRIFT = Drift(*[np.empty(0, np.float32)] * 4)


def measure_drift(
    centers: np.ndarray, before: np.ndarray, groups: Groups, scale: float, n_rows: int
) -> Drift:
    k, step = len(centers), centers - before
    lengths = np.sqrt(np.einsum("ij,ij->i", step, step))
    of_center = (lengths * (scale * (1 + OUTWARDS)) + SMALLEST_BOUND).astype(np.float32)
    of_group = np.maximum.reduceat(of_center[groups.center_in[:k]], np.arange(0, k, groups.size))
    if groups.n_groups > 1 or k <= 2 * _NEIGHBORS or n_rows < _ROWS_PER_CENTER_PAIR * k * k:
        return NO_DRIFT._replace(of_center=of_center, of_group=of_group)

    apart = cdist(centers, centers)
    np.fill_diagonal(apart, np.inf)
    nearest = np.argpartition(apart, _NEIGHBORS)
    clearance = apart[np.arange(k), nearest[:, _NEIGHBORS]] * (scale * (1 - OUTWARDS))
    of_neighbors = of_center[nearest[:, :_NEIGHBORS]].max(axis=1)
    return Drift(of_center, of_group, of_neighbors, (clearance - SMALLEST_BOUND).astype(np.float32))
