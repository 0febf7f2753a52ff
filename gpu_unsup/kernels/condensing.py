"""HDBSCAN's serial passes over a tree of merges, in linear time, on the host for every device.

A *height* is a distance, and its *density* is 1 / height: infinite at 0, and 0 at infinity.
"""

from typing import NamedTuple

import numpy as np

from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.bodies import bodies_for


class Condensed(NamedTuple):
    """Cluster 0 is the root, and its own parent. The others follow, breadth first by merges."""

    parents: np.ndarray  # int32
    sizes: np.ndarray  # int32: the rows that it starts with
    births: np.ndarray  # It exists below this height.
    ends: np.ndarray  # The height at which it splits or vanishes
    stabilities: np.ndarray  # The range of densities that each row spends in it, summed
    peaks: np.ndarray  # The least positive height at which it or a descendant loses rows
    owners: np.ndarray  # int32, for each row: the last cluster that holds it
    exits: np.ndarray  # For each row, the height at which it leaves that one


def condense(children: np.ndarray, heights: np.ndarray, sizes: np.ndarray, least: int) -> Condensed:
    """Undo the merges from the top, all those of one height at once.

    Parts with fewer than `least` rows, which is from 2 to n, drop out. If one part is left, the
    cluster goes on; if several are, each starts a new one. The arguments are the columns of SciPy's
    matrix: int64 `children`, ascending `heights` and int32 `sizes`.
    """
    return bodies_for(CPU, "condensing").condense(children, heights, sizes, least)


def most_stable(tree: Condensed, eligible: np.ndarray) -> np.ndarray:
    """Which `eligible` clusters are as stable, rounding aside, as any choice of descendants."""
    return bodies_for(CPU, "condensing").most_stable(tree, eligible)


def highest_marked(parents: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """For each cluster, the highest `marked` one among itself and its ancestors, or -1; int32."""
    return bodies_for(CPU, "condensing").highest_marked(parents, marked)
