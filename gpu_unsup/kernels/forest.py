"""Serial work on trees, in linear time. It runs on the host for every device."""

import numpy as np

from gpu_unsup._core.device import CPU
from gpu_unsup.kernels.bodies import bodies_for


def follow_links(reached: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join each component c to `reached[c]`, which is int32.

    Returns which links to keep so that there is no cycle, and each component's new int32 number.
    """
    return bodies_for(CPU, "forest").follow_links(reached)


def linkage_matrix(firsts: np.ndarray, seconds: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """SciPy's matrix for the merges of the clusters that hold these pairs of rows.

    They must join n rows in n - 1 merges, and are made by height; equal ones in the order given.
    """
    return bodies_for(CPU, "forest").linkage_matrix(firsts, seconds, heights)


def stable_order(heights: np.ndarray) -> np.ndarray:
    """As `np.argsort(heights, stable=True)`, several times faster."""
    return bodies_for(CPU, "forest").stable_order(heights)
