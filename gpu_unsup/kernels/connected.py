"""Connected components of given edges.

Both functions return how many there are, and each vertex's int32 component, numbered in the order
of their lowest vertices. The host waits.
"""

from gpu_unsup._core.device import Array, Device
from gpu_unsup._core.matrix import Csr
from gpu_unsup.kernels.bodies import bodies_for


def components_of(graph: Csr, device: Device) -> tuple[int, Array]:
    """The graph is symmetric and stores no zeros. A line's columns may come in any order."""
    return bodies_for(device, "connected").components_of(graph, device)


def joined_by_first_links(
    sources: Array, targets: Array, n: int, device: Device
) -> tuple[int, Array]:
    """Of the int32 links among n vertices, only the first with each source counts."""
    return bodies_for(device, "connected").joined_by_first_links(sources, targets, n, device)
