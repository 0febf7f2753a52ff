"""The CPU bodies of `kernels/connected.py`."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gpu_unsup._core.device import Device
from gpu_unsup._core.matrix import Csr


def components_of(graph: Csr, device: Device) -> tuple[int, np.ndarray]:
    # In a symmetric graph the strong components are all there are, and need no transpose. SciPy
    # would sort the lines to convert weights that are not float64.
    ones = np.broadcast_to(1.0, graph.data.shape)
    return connected_components(csr_array((ones, *graph[1:3]), graph.shape), connection="strong")


def joined_by_first_links(
    sources: np.ndarray, targets: np.ndarray, n: int, device: Device
) -> tuple[int, np.ndarray]:
    first_link, lines = np.full(n, len(sources) - 1), np.arange(n + 1)
    np.minimum.at(first_link, sources, np.arange(len(sources)))
    partners = np.where(sources[first_link] == lines[:-1], targets[first_link], lines[:-1])
    return connected_components(csr_array((np.ones(n), partners, lines), (n, n)), directed=False)
